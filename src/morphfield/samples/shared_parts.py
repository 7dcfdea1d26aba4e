"""The parts of a study as a shared model holds them, with whatever was of one subject replaced or left out."""

from dataclasses import replace

import numpy as np

from morphfield.analysis.membership import Exposure
from morphfield.correspondence.atlas import ObjectAtlas
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.gaussian.markov import ModalField
from morphfield.geometry.arrays import FloatArray, IntArray, centred, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity, best_rotation
from morphfield.medial.reference import MedialReference
from morphfield.models.medial_model import MedialModel
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.placing import FEWEST_ALIKE
from morphfield.models.point_model import PointModel
from morphfield.models.posture import Posture
from morphfield.options.groups import Settings
from morphfield.reconstruction.appearance import Appearance
from morphfield.study.parts import StudyObject
from morphfield.study.shared import FEWEST_INDIVIDUALS
from morphfield.study.study import Study
from morphfield.wording import log

# Those that say how a new subject is read and matched.
SETTINGS = (
    *("scale", "piece", "open", "keep_slices", "kind", "method", "slide", "appearance", "points", "pose", "keep_size"),
    *("curvature", "compactness", "invariants", "image_scales", "optimiser", "medial", "grid", "figures", "atom_field"),
    *("posture", "wireframe"),
)


def rounded(value: float) -> float:
    """Returns the value to two significant digits, since a median or an extreme is one subject's own."""
    return float(f"{value:.2g}")


def shared_settings(study: Study) -> Settings:
    """Returns the settings less the column of individuals, and less any rule for mirrors that quotes the table."""
    mirror = study.settings.mirror
    is_plain = mirror == "never" or (study.is_paired and mirror in {"side=left", "side=right"})
    return Settings(
        **{name: getattr(study.settings, name) for name in SETTINGS},
        mirror=mirror if is_plain else "auto",
        person="subject" if study.is_paired else None,
    )


def shared_neighbours(neighbours: Neighbours) -> Neighbours:
    return Neighbours(neighbours.pairs, np.array(list(map(rounded, neighbours.gaps))), neighbours.overlaps)


def shared_posture(study: Study) -> Posture | None:
    """Returns the posture with the model's mean at rest, since a second mean could tell of its subjects."""
    if (posture := study.posture) is None:
        return None
    spreads, distortions = (np.vectorize(rounded)(values) for values in (posture.spreads, posture.distortions))
    return Posture(
        study.model.mean, posture.counts, posture.joints, posture.turning, posture.centres, spreads, distortions
    )


def shared_object(item: StudyObject, modes: int, is_updated: bool, rows_each: float) -> StudyObject:
    """Returns the object with this many `modes` and no subjects. An individual has `rows_each` subjects on average.

    Two means of nearly the same subjects give away those who are in only one. So if the study `is_updated`, the
    means that were learned earlier are replaced by the model's.
    """
    model = item.model.truncate(modes)
    mean, sliding, medial, limit = item.shape(model.mean), item.semilandmarks, item.medial, item.grooming.jump_limit
    if sliding and is_updated:
        sliding = replace(sliding, reference=_laid_on(model.mean, sliding.reference))
    if medial:
        reference = medial.reference
        if is_updated:
            to_unit = Similarity.scaling(model.mean.shape[1], 1 / float(rms_radius(model.mean)))
            assert isinstance(mean, Mesh | Outline)
            reference = MedialReference.of(medial.mean_tree.transformed(to_unit), mean.transformed(to_unit))
            reference = replace(reference, holds_frames=medial.reference.holds_frames)
        medial = MedialModel(medial.mean_tree, medial.atoms[:0], medial.displacements[:0], reference)
    return StudyObject(
        model=model,
        points=item.points[:0],
        atlas=_shared_atlas(item.atlas, model, FEWEST_INDIVIDUALS * rows_each),
        grooming=replace(item.grooming, jump_limit=limit and rounded(limit)),
        medial=medial,
        region=item.region and item.region.on_mean(mean),
        semilandmarks=sliding,
    )


def _laid_on(points: FloatArray, target: FloatArray) -> FloatArray:
    """Returns the points with the target's centre, radius and orientation."""
    turned = centred(points) @ Similarity.between(points, target, None).rotation.T
    return target.mean(axis=0) + turned * rms_radius(target) / rms_radius(points)


def _shared_atlas(atlas: ObjectAtlas, model: PointModel, fewest_rows: float) -> ObjectAtlas:
    """Returns the atlas with the model's mean and no modes, which would give the members back."""
    reference, template = atlas.reference, atlas.template
    # A surface's template is a mean of rough first matches, and other points would be found from any other.
    if not isinstance(atlas.matcher, SurfaceMatcher) or reference.count < fewest_rows:
        template = template.moved(_laid_on(model.mean, template.points))
    mean = _laid_on(model.mean, reference.mean).ravel()
    shapes = LowRankGaussian(mean, np.zeros((0, mean.size)), np.zeros(0))
    objective, node_mean = reference.objective, reference.node_mean
    if isinstance(atlas.matcher, SurfaceMatcher):
        # Both of these are mean shapes, and a new subject needs only their difference.
        objective, node_mean = (
            replace(objective, node_target=np.zeros_like(node_mean)),
            node_mean - objective.node_target,
        )
    # The mean of a few subjects' images is nearly one image.
    is_common = reference.feature_counts >= min(fewest_rows, reference.count)
    return ObjectAtlas(
        atlas.matcher,
        template.bare(),
        Reference(
            objective,
            reference.count,
            shapes,
            node_mean,
            reference.feature_mean * is_common,
            reference.feature_counts * is_common,
        ),
        atlas.features,
        atlas.anchors,
        atlas.shared_pose,
        atlas.pairing,
        atlas.neighbourhood,
    )


def shared_multiscale(study: Study, persons: IntArray) -> MultiscaleModel:
    """Returns the multi-scale model with only as many modes in each field as hide a member."""
    model, residues = study.multiscale, study.residues.values()

    def hiding(field: ModalField, rows: FloatArray) -> FloatArray:
        """Returns the modes that are kept. They were found in the field's metric, and so are judged in it."""
        if not len(field.modes):
            return field.modes
        spans, vectors = np.linalg.eigh(rows @ field.markov.precision @ rows.T)
        return field.modes[: Exposure.of(vectors * np.sqrt(np.maximum(spans, 0)), persons).hiding_modes]

    fields = {}
    for key, node_field in model.fields.items():
        rows = node_field.level.flat(np.array([subject[key] for subject in residues]))
        field = node_field.field
        fields[key] = replace(
            node_field, field=ModalField(field.markov, hiding(field, rows), field.unseen, field.holds)
        )
    boundaries = {}
    for name, boundary in model.boundaries.items():
        rows = np.array([subject["boundary", name][:, 0] for subject in residues])
        field = boundary.on(model.hierarchy.parents[name].tree.boundary)
        boundaries[name] = replace(boundary, mode_vectors=hiding(field, rows))
    return MultiscaleModel(model.hierarchy, shared_neighbours(model.neighbours), fields, boundaries)


def shared_appearance(study: Study, rows_each: float) -> Appearance | None:
    """Returns the appearance with coarse poses where few lie alike, or None if it is of too few images."""
    if (appearance := study.appearance) is None:
        return None
    images = (study.provenance.appearance or {}).get("images", len(study.ids))
    if images < FEWEST_INDIVIDUALS * rows_each:
        log.warning("the appearance is of only %d images, and is left out; segment needs `probabilities`", images)
        return None
    localiser = appearance.localiser
    is_rare = np.exp(-localiser.rarities) * images < FEWEST_ALIKE * rows_each - 0.5
    turns, places = localiser.turns.copy(), localiser.places.copy()
    for k in np.flatnonzero(is_rare):
        turns[k] = best_rotation(np.eye(study.dim), np.round(turns[k], 1).T, bool(np.linalg.det(turns[k]) < 0))
        places[k] = np.round(places[k], 1)
    ranking = appearance.ranking
    return replace(
        appearance,
        usual_correlation=rounded(appearance.usual_correlation),
        ranking=replace(ranking, true_floor=rounded(ranking.true_floor), decoy_ceiling=rounded(ranking.decoy_ceiling)),
        localiser=replace(
            localiser, turns=turns, places=places, scale=rounded(localiser.scale), breadth=rounded(localiser.breadth)
        ),
    )
