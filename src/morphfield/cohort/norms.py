"""Making a subject like the rest of its cohort, or like a study's template."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, even_subset
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings, is_porous
from morphfield.grooming.hollows import fullness, with_fullness
from morphfield.grooming.meshes import with_lids
from morphfield.grooming.outlines import has_gap, with_ends
from morphfield.grooming.pieces import with_pieces
from morphfield.grooming.sheets import CLOSED, UsualSide
from morphfield.grooming.subject import Subject
from morphfield.grooming.tracings import (
    in_order_of,
    usual_configuration,
    with_curves_forward,
    with_estimates,
    with_even_curves,
)
from morphfield.grooming.tunnels import commonest_genus, with_genus
from morphfield.medial.skin import Skin
from morphfield.medial.tree import FigureTree
from morphfield.regions.ends import BoundaryWithEnds
from morphfield.wording import counted

NEARLY_ALL = 0.9
# As a share of the area.
CUT_END = 0.01
CLOSED_AMONG_OPEN = "the surface is closed, and the others have a border; cut it as they are"


@dataclass(frozen=True)
class Norm:
    """What one object has to be like on every subject."""

    dim: int
    bordered: bool
    pieces: int
    genus: int
    fullness: float
    points: int  # this and the rest are for given points
    joins: Hashable | None  # None where any will do
    configuration: FloatArray | None  # from which missing landmarks are estimated
    names: tuple[str, ...] = ()
    faces: IntArray | None = None
    side: UsualSide | None = None  # for open surfaces
    awaits_region: bool = False  # the cohort may yet be cut, which would open a closed subject

    @classmethod
    def of_template(cls, template: Shape) -> Norm:
        """Returns the norm that a study's template sets for new subjects."""
        count, dim = template.points.shape
        template_fullness = fullness(Groomed.of(template))
        if not isinstance(template, Mesh):
            return cls(
                dim,
                isinstance(template, Outline) and not template.closed,
                1,
                0,
                template_fullness,
                count,
                None,
                template.points,
            )
        topology = template.topology
        return cls(
            dim,
            bool(len(topology.border)),
            topology.piece_count,
            topology.genus,
            template_fullness,
            count,
            None,
            template.points,
            (),
            template.faces,
            UsualSide.of([template]) if len(topology.border) else None,
        )

    @classmethod
    def of_cohort(cls, subjects: Sequence[Groomed], as_given: bool) -> Norm:
        """Returns what is usual among these subjects.

        Surfaces are open by design if most of them are, and outlines if nearly all have their ends far apart.
        """
        bordered = 2 * sum(subject.openings > 0 for subject in subjects) > len(subjects)
        if bordered and any(
            not subject.openings and any(finding.share > CUT_END for finding in subject.findings)
            for subject in subjects
        ):
            # Open shafts are cut, and a long one's end has been taken for a hole.
            bordered = not all(
                _has_flat_openings(subject)
                for subject in even_subset([subject for subject in subjects if subject.openings], 5)
            )
        if isinstance(subjects[0].shape, Outline):
            bordered = bool(
                np.mean([subject.tracing is not None and has_gap(subject.tracing) for subject in subjects])
                >= NEARLY_ALL
            )
        usual_fullness = float(np.median([fullness(subject) for subject in even_subset(subjects, 25)]))
        pieces = median_low(subject.pieces for subject in subjects)
        norm = cls(
            subjects[0].shape.points.shape[1],
            bordered,
            pieces,
            commonest_genus(subjects),
            usual_fullness,
            0,
            None,
            None,
        )
        if not as_given:
            opened = [subject.shape for subject in subjects if subject.openings and isinstance(subject.shape, Mesh)]
            return replace(norm, side=UsualSide.of(even_subset(opened, 25)) if opened else None, awaits_region=True)
        usual_labels = Counter(map(_labels_of, subjects)).most_common(1)[0][0]
        names = Counter(subject.names for subject in subjects if _labels_of(subject) == usual_labels).most_common(1)[0][
            0
        ]
        meshes = [subject.shape for subject in subjects if isinstance(subject.shape, Mesh)]
        joinings = list(map(_connectivity_key, meshes))
        counts = Counter(joinings)
        # Vertices that coincide are one in an STL file, so of equally common meshes the fullest is taken.
        ranks = [(counts[joining], len(mesh.points)) for joining, mesh in zip(joinings, meshes, strict=True)]
        faces = meshes[ranks.index(max(ranks))].faces if meshes else None
        norm = replace(norm, names=names, faces=faces)
        subjects = [
            norm._in_order(subject, ())
            for subject in subjects
            if not (_labels_of(subject) & usual_labels and _labels_of(subject) - usual_labels)
        ]
        (points, joins), count = Counter(
            (len(subject.shape.points), _connectivity_key(subject.shape)) for subject in subjects
        ).most_common(1)[0]
        if count <= len(subjects) / 2 and len(subjects) > 2:
            raise InputError(
                "`method='given'` needs the same points, joined in the same way, on every subject, and these differ; "
                "leave it out to find the correspondence"
            )
        alike = [subject.shape.points for subject in subjects if len(subject.shape.points) == points]
        usual = usual_configuration(alike) if np.isnan(alike).any() or subjects[0].resampled else None
        return replace(norm, points=points, joins=joins, configuration=usual)

    def _in_order(self, subject: Groomed, names: tuple[str, ...]) -> Groomed:
        """Returns the subject with its given points in the cohort's order.

        STL has no numbers for its vertices, so a mesh is numbered by its triangles where those agree.
        """
        mesh = subject.shape
        if isinstance(mesh, Mesh) and self.faces is not None and mesh.faces.shape == self.faces.shape:
            points = np.zeros((self.faces.max() + 1, 3))
            points[self.faces] = mesh.points[mesh.faces]
            if len(points) >= len(mesh.points) and np.array_equal(points[self.faces], mesh.points[mesh.faces]):
                return replace(subject, shape=Mesh.of(points, self.faces))
        return in_order_of(self.names or names, subject)

    def applied(self, subject: Groomed, settings: GroomingSettings) -> Groomed:
        """Returns the subject made like the norm. Raises InputError, with the cause, if it cannot be."""
        if settings.curve_points and not (settings.fragment or subject.resampled):
            subject = with_even_curves(settings.curve_points, subject)
        subject = self._in_order(subject, settings.names) if settings.as_given else subject
        count, dim = subject.shape.points.shape
        if dim != self.dim:
            raise InputError(f"it is {dim}D and the study is {self.dim}D; give shapes of the same kind")
        if settings.fragment:
            return subject
        if not settings.as_given:
            if isinstance(subject.shape, Points):
                raise InputError(
                    "it has landmarks and several curves, unlike the others; trace it as they are, or choose a "
                    "curve with `label`"
                )
            subject = with_fullness(self.fullness, subject)
            if isinstance(subject.shape, Outline):
                return replace(with_ends(self.bordered, subject), mask=None)
            subject = subject if is_porous(self.genus) else with_pieces(self.pieces, subject)
            subject = (self.side or CLOSED).applied(subject)
            if not self.bordered and _has_flat_openings(subject):
                assert isinstance(subject.shape, Mesh)
                capped = (*subject.findings, Finding("closed its flat end"))
                subject = Groomed.of(with_lids(subject.shape), capped, subject.genus)
            if subject.openings and not self.bordered:
                raise InputError(
                    "the surface is open, and the others are closed; check that the file is whole, or close it"
                )
            if self.bordered and not (subject.openings or self.awaits_region):
                raise InputError(CLOSED_AMONG_OPEN)
            return with_genus(self.genus, subject)
        if count != self.points or self.joins not in (None, _connectivity_key(subject.shape)):
            difference = (
                "other triangles"
                if count == self.points
                else f"{counted(count, 'point')} where the others have {self.points}"
            )
            if isinstance(subject.figures, FigureTree):
                grids = (f"{figure.rows}×{figure.columns}" for figure in subject.figures.figures)
                difference = f"a {' and a '.join(grids)} grid, unlike the others"
            raise InputError(f"it has {difference}; export it like the rest, or build without `method='given'`")
        if self.configuration is None:
            return subject
        subject = with_estimates(self.configuration, subject)
        return with_curves_forward(self.configuration, subject) if subject.resampled else subject


def _labels_of(subject: Groomed) -> frozenset[str]:
    return frozenset(map(str.casefold, subject.names))


def _has_flat_openings(subject: Groomed) -> bool:
    """Returns whether the surface is open, and has at least as many flat ends as openings."""
    return subject.openings > 0 and subject.openings <= len(BoundaryWithEnds.of(subject, True).ends)


def _connectivity_key(shape: Shape) -> Hashable:
    """Returns a key that is equal for shapes whose points are joined in the same way."""
    return (
        np.unique(np.sort(shape.faces, axis=1), axis=0).tobytes() if isinstance(shape, Mesh) else type(shape).__name__
    )


def with_one_skin(subjects: Sequence[Subject]) -> list[Subject]:
    """Returns the subjects, with like trees of figures blended alike. Only then have they the same vertices."""
    skins: dict[Hashable, Skin | None] = {}

    def blended(name: str, groomed: Groomed) -> Groomed:
        if not isinstance(tree := groomed.figures, FigureTree) or not tree.joints:
            return groomed
        tree = replace(tree, skin=skins.setdefault((name, tree.joints, tuple(tree.atom_names)), tree.skin))
        return replace(Groomed.of(tree.boundary.mesh), figures=tree)

    return [subject.changed(blended) for subject in subjects]
