"""summary.json, which is derived from a study's fields."""

from dataclasses import asdict
from typing import Any

from morphfield.analysis.quality import Quality
from morphfield.study.instances import instance_counts
from morphfield.study.parts import Modelled, StudyObject
from morphfield.study.postures import posture_summary


def study_summary(study: Any) -> dict[str, Any]:
    """Returns the contents of summary.json. `study` is a `Study`, whose module imports this one."""
    if study.shared:
        return _shared_summary(study)
    summary: dict[str, Any] = _common_entries(study, study.whole) | {
        "shared_pose": study.shared_pose,
        "cut": study.cut,
        "anchors": study.anchors or None,
        **study.verdicts,
        "outside_modes": list(study.outside_modes) or None,
        "fingerprint": study.fingerprint,
        "corrections": study.corrections.as_json() or None,
        **_annotation_entries(study),
    }
    summary |= {
        name: getattr(study.provenance, name)
        for name in ("multiscale", "appearance", "timings", "working_folder", "updates", "empty_images")
    }
    summary["instances"] = instance_counts(study)
    objects = {
        name: _common_entries(study, item) | _object_entries(study, name, item) for name, item in study.objects.items()
    }
    if study.complex is None:
        return _without_none(summary | next(iter(objects.values())))
    names = list(objects)
    labels = {name: list(item.grooming.labels) for name, item in study.objects.items()}
    summary["settings"] |= {"labels": labels, "object": None}
    summary["posture"] = posture_summary(study)
    summary["neighbours"] = [[names[first], names[second]] for first, second in study.neighbours.edges]
    return _without_none(
        summary
        | {
            "images": objects[names[0]].get("images"),
            "objects": {name: _without_none(entries) for name, entries in objects.items()},
        }
    )


def _shared_summary(study: Any) -> dict[str, Any]:
    """Returns the summary of a shared model, which has only what is named here."""
    common = _common_entries(study, study.whole)
    return {name: common[name] for name in ("versions", "settings", "dim", "unit", "space", "y_down")} | {
        "objects": list(study.objects),
        "subjects": {"used": study.shared.subjects},
        "individuals": study.shared.individuals,
        "modes": len(study.model.variances),
        "variance_kept": study.shared.variance_kept,
        "membership_auc": study.shared.membership_auc,
        **_without_none(_annotation_entries(study)),
    }


def _annotation_entries(study: Any) -> dict[str, Any]:
    """Returns the names of what is stored on the template, and each measure's recipe and leave-one-out error."""
    stored = study.annotations
    measures: dict[str, dict[str, Any]] = {}
    for name, recipe in stored.recipes.measures.items():
        errors = [abs(row[name]) for row in study.marked.errors.values() if name in row]
        measures[name] = {"recipe": str(recipe)}
        measures[name] |= {"error": sum(errors) / len(errors), "marked": len(errors)} if errors else {}
    return {
        "landmarks": list(stored.landmarks) or None,
        "regions": list(stored.regions) or None,
        "measures": measures or None,
    }


def _without_none(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in summary.items() if value is not None}


def _common_entries(study: Any, part: Modelled) -> dict[str, Any]:
    """Returns the entries that a complex and a single object both have."""
    settings = asdict(study.settings) | {"image_scales": list(study.settings.image_scales or ())}
    summary = {
        "versions": study.provenance.versions,
        "settings": settings | {"points": len(part.model.mean), "pair": study.is_paired},
        "dim": study.dim,
        "unit": study.space.unit,
        "space": study.space.space,
        "y_down": study.space.y_down,
        "subjects": study.counts | {"repaired": sum(record.status == "repaired" for record in part.records)},
        "mirrored": int(study.mirrored.sum()),
        "learned_on": study.provenance.learned_on,
        "variance_shares": part.model.variance_shares.tolist(),
    }
    if diagnostics := part.diagnostics:
        summary["costs"] = diagnostics.costs
        summary["quality_of_equal"] = (
            _quality_entries(diagnostics.quality_of_equal) if diagnostics.quality_of_equal else None
        )
        summary["quality"] = _quality_entries(diagnostics.quality) | {"mean_gap": float(part.column("mean_gap").mean())}
    return summary


def _quality_entries(quality: Quality) -> dict[str, Any]:
    curves = {name: values.tolist() for name, values in asdict(quality.curves).items()}
    return {"description_length": quality.description_length, "curves": curves}


def _object_entries(study: Any, name: str, item: StudyObject) -> dict[str, Any]:
    """Returns the entries that only a single object has."""
    atlas = item.atlas
    diagnostics = item.diagnostics
    settings = _common_entries(study, item)["settings"]
    summary = {
        "settings": settings | {"labels": list(item.grooming.labels), "object": name},
        "shared_pose": atlas.shared_pose,
        "cut": atlas.reference.objective.cut,
        "anchors": atlas.anchors or None,
    }
    if atlas.neighbourhood:
        summary["guiding_labels"] = list(atlas.neighbourhood.labels)
    if item.grooming.ends_at_edge:
        summary["ends_at_image_edge"] = True
    if item.semilandmarks:
        summary["semilandmarks"] = {
            "on_curves": len(item.semilandmarks.curves),
            "on_surfaces": len(item.semilandmarks.surface),
        }
    if atlas.pairing is not None:
        names = item.grooming.names or range(1, len(atlas.pairing) + 1)
        summary["symmetry"] = {"pairs": [[names[k], names[j]] for k, j in enumerate(atlas.pairing.tolist()) if k < j]}
    if item.region:
        summary["region"] = {"planes": len(item.region.planes), "kept": list(item.region.kept)}
    if diagnostics and atlas.features:
        scales = atlas.features.scales
        summary["images"] = {
            "used": diagnostics.images_used,
            "scales": list(scales.sigmas),
            "scales_are_shares_of_radius": scales.relative,
        }
    if diagnostics and item.medial:
        tree = item.medial.mean_tree
        summary["medial"] = _without_none(
            {
                "kind": tree.main.kind,
                "rows": tree.main.rows,
                "columns": tree.main.columns,
                "subfigures": [
                    {
                        "rows": figure.rows,
                        "columns": figure.columns,
                        "parent": joint.parent,
                        "indentation": joint.indentation,
                    }
                    for figure, joint in zip(tree.figures[1:], tree.joints, strict=True)
                ],
                "mean_error": float(item.column("medial_error").mean()),
                "tolerance": diagnostics.grid_tolerance,
                "grids_tried": [
                    {"rows": rows, "columns": columns, "error": error}
                    for (rows, columns), error in diagnostics.grid_errors.items()
                ],
                "note": diagnostics.medial_note or None,
            }
        )
    return summary
