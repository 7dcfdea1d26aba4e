"""What a kind of shape supplies, and what it learns of one object. Shapes here are centred and of unit radius."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.poses.search import PoseSearch
from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.imaging.features import ImageFeatures
from morphfield.registration.pins import Pins
from morphfield.work import Map

FeatureSampler: TypeAlias = Callable[[FloatArray], FloatArray]
"""A posed subject's image features (points, features) at these points."""


@dataclass(frozen=True)
class ImageEffect:
    features: ImageFeatures
    seen: BoolArray  # (subjects,): whose image showed anything
    shape_only: FloatArray  # (subjects, points, dim): the points before the images moved them


@dataclass(frozen=True)
class Correspondence:
    """The corresponding points of one object on the posed subjects, and what a later subject is matched to."""

    points: FloatArray  # (subjects, points, dim)
    baseline: FloatArray  # what the `equal` method gives
    template: Shape  # what a later subject is matched to
    reference: Reference
    costs: dict[str, float]
    anchors: tuple[int, ...] = ()  # the point that each landmark pins
    images: ImageEffect | None = None


class Matcher(Protocol):
    """Finds the correspondence of one kind of shape.

    Its fields are its schedule and weights, which are stored with the atlas.

    `learn` and `register` take the same steps: the matcher's own `initialise` and `refine`.
    """

    kind: ClassVar[str]  # the name under which it is stored
    takes_points_as_given: ClassVar[bool]  # so that no subject is posed first, and no point is moved
    may_confuse_parts: ClassVar[bool]  # so that each match has to be checked against the cohort's

    def pose_search(self, shapes: Sequence[Shape]) -> PoseSearch[Any, Any, Any]:
        """Returns the search for the poses of subjects whose objects are like these."""

    def learn(
        self, subjects: Sequence[Groomed], rotations: FloatArray, guides: Guides, cut: float, map_: Map
    ) -> Correspondence:
        """Returns the correspondence of the subjects, once the `rotations` (subjects, dim, dim) have posed them."""

    def register(
        self,
        template: Shape,
        reference: Reference,
        subject: Shape,
        rotation: FloatArray,
        sample_features: FeatureSampler | None,
        pins: Pins,
    ) -> FloatArray:
        """Returns the corresponding points of a subject that is not in the reference, once `rotation` has posed it.

        The `pins` are on the posed subject.
        """
