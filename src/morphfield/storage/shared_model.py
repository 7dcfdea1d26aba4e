"""A shared model, as entries of model.h5. Only what `SHARED` names is written."""

import json
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from morphfield.analysis.typicality import Ranks
from morphfield.grooming.subject import Coordinates
from morphfield.io.hdf5 import Entries, numbered
from morphfield.models.neighbours import Neighbours
from morphfield.models.placing import OtherSide, Poses
from morphfield.models.remainder import Remainder
from morphfield.options.groups import Settings
from morphfield.storage.annotations import annotation_entries, stored_annotations
from morphfield.storage.appearance import appearance_entries, appearance_model
from morphfield.storage.atlas import model_entries, point_model
from morphfield.storage.medial import multiscale_entries, multiscale_model
from morphfield.storage.norms import norms_entries, stored_norms
from morphfield.storage.objects import object_entries, study_object
from morphfield.storage.posture import posture_entries, stored_posture
from morphfield.storage.values import stored_values, value_entries
from morphfield.study.parts import Complex, Provenance
from morphfield.study.shared import Aggregates
from morphfield.study.study import Study

# For each group, the entries that may be in it. A star is any number or level. To share something new, such as places
# on the template, give it to the model in samples/sharing.py and name it here.
SHARED = {
    "": "summary",
    "aggregates": "subjects individuals membership_auc variance_kept pixel_length levels",
    "aggregates/remainder": "across along gains unevenness",
    "aggregates/poses": "rotations spreads shares",
    "aggregates/other_side": "rotation shift spreads correlations",
    "aggregates/ranks/*": "scores above tail",
    "values/*": "recipe norm",
    "norms": "described",
    "norms/fitted/*": "middle inverse mean slopes spread freedom log_variance squares site_means site_counts "
    "site_shares",
    "norms/ranks/*": "scores above tail",
    "annotations": "landmarks recipes",
    "annotations/regions/*": "name cells shares is_tube heights",
    "annotations/arrays/*": "name values",
    "objects/*": "name cells shared_pose",
    "objects/*/model": "mean modes variances pole",
    "objects/*/model/size": "log_mean slopes spread",
    "objects/*/reference": "mean modes variances matcher template count cut node_weight node_target node_mean "
    "curvature_weights image_weights feature_mean feature_counts pairing anchors grooming",
    "objects/*/reference/neighbourhood": "labels centres is_round",
    "objects/*/reference/images": "scales relative knees",
    "objects/*/semilandmarks": "curves surface rule reference",
    "objects/*/region": "points normals planes painted kept at_border is_mean",
    "objects/*/medial": "grid kinds mean_displacements",
    "objects/*/medial/mean": "hubs frames radii angles elongations",
    "objects/*/medial/reference": "hubs frames radii angles elongations",
    "objects/*/medial/probes": "points weights starts offsets",
    "objects/*/medial/subfigures/*": "grid parent hinge indentation",
    "objects/*/medial/skin": "points faces figure_points owners coordinates",
    "objects/*/medial/skin/carrier": "points weights starts",
    "complex": "cells shared_pose",
    "complex/model": "mean modes variances pole",
    "complex/model/size": "log_mean slopes spread",
    "complex/neighbours": "pairs gaps overlaps",
    "complex/posture": "rest counts joints turning centres spreads distortions",
    "multiscale/fields/*": "key exact edges present mean precisions modes holds unseen",
    "multiscale/boundaries/*": "edges sections parameters whole modes",
    "appearance": "voxel profiles usual_likeness ranking balances",
    "appearance/layers/*": "weights biases",
    "appearance/finder": "template axes origin turns places scatters rarities lengths",
}


def allowed(entries: Entries, group: str = "") -> Entries:
    """Returns those of a group's entries that `SHARED` names."""
    kept = {}
    for name, value in entries.items():
        if isinstance(value, dict):
            if inner := allowed(value, f"{group}/{'*' if name.isdigit() else name}".lstrip("/")):
                kept[name] = inner
        elif value is not None and name in SHARED.get(group, "").split():
            kept[name] = value
    return kept


def shared_entries(study: Study) -> Entries:
    """Returns the entries of a shared model."""
    assert study.shared
    objects = {}
    for number, (name, item) in enumerate(study.objects.items()):
        objects[str(number)] = entries = object_entries(name, item)
        entries["shared_pose"] = item.atlas.shared_pose
        if item.medial:
            entries["medial"]["mean_displacements"] = study.hierarchy.parents[name].displacements
    ranks = {str(number): asdict(level) for number, level in enumerate(study.shared.ranks.values())}
    whole = study.complex
    return allowed(
        {
            "summary": json.dumps(study.summary),
            "norms": study.shared.norms and norms_entries(study.shared.norms),
            "aggregates": asdict(replace(study.shared, norms=None))
            | {"ranks": ranks, "levels": json.dumps(list(study.shared.ranks))},
            "objects": objects,
            "values": value_entries(study),
            "annotations": annotation_entries(study.annotations),
            "complex": whole
            and model_entries(whole.model)
            | posture_entries(whole.posture)
            | {"neighbours": asdict(whole.neighbours), "shared_pose": whole.shared_pose},
            "appearance": study.appearance and appearance_entries(study.appearance),
            "multiscale": study.stored_multiscale and multiscale_entries(study.stored_multiscale),
        }
    )


def stored_shared_model(entries: Entries) -> Study:
    """Returns the shared model that `shared_entries` stored."""
    summary, whole = json.loads(entries["summary"]), entries.get("complex")
    objects, displacements = {}, {}
    for stored in numbered(entries["objects"]):
        name = json.loads(stored["name"])
        if medial := stored.get("medial"):
            displacements[name] = medial["mean_displacements"]
            medial["subjects"] = {part: values[None][:0] for part, values in medial["mean"].items()}
            medial["displacements"] = displacements[name][None][:0]
        stored["points"] = np.zeros((0, *stored["model"]["pole"].shape))
        objects[name] = study_object(stored, bool(stored["shared_pose"]))
    settings = summary["settings"]
    study = Study(
        Coordinates(summary["unit"], summary["space"], y_down=summary["y_down"]),
        Settings(**{field.name: settings[field.name] for field in fields(Settings) if field.name in settings}),
        objects,
        whole
        and Complex(
            model=point_model(whole),
            neighbours=Neighbours(**whole["neighbours"]),
            posture=stored_posture(whole),
            shared_pose=bool(whole["shared_pose"]),
        ),
        settings["pair"],
        appearance=appearance_model(entries["appearance"]) if "appearance" in entries else None,
        annotations=stored_annotations(entries.get("annotations")),
        provenance=Provenance(summary["versions"]),
        stored_values=stored_values(entries.get("values"), []),
        shared=replace(
            _aggregates(entries["aggregates"]), norms=stored_norms(entries["norms"]) if "norms" in entries else None
        ),
    )
    if "multiscale" not in entries:
        return study
    hierarchy = study.hierarchy_with(displacements)
    return replace(study, stored_multiscale=multiscale_model(entries["multiscale"], hierarchy, study.neighbours))


def _aggregates(entries: dict[str, Any]) -> Aggregates:
    ranks = [Ranks(**level) for level in numbered(entries["ranks"])]
    return Aggregates(
        int(entries["subjects"]),
        int(entries["individuals"]),
        float(entries["membership_auc"]),
        float(entries["variance_kept"]),
        float(entries["pixel_length"]),
        Remainder(**entries["remainder"]),
        Poses(**entries["poses"]),
        OtherSide(**entries["other_side"]) if "other_side" in entries else None,
        dict(zip(json.loads(entries["levels"]), ranks, strict=True)),
    )
