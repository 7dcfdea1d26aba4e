"""What a kind of shape supplies, and what it learns of one object. Shapes here are centred and of unit radius."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.imaging.features import ImageFeatures
from morphfield.registration.pose import PoseOptions
from morphfield.work import Map

Sight: TypeAlias = Callable[[FloatArray], FloatArray]
"""A posed subject's image features (points, features) at these points."""


@dataclass(frozen=True)
class ImageEffect:
    features: ImageFeatures
    seen: BoolArray  # (subjects,): whose image showed anything
    shape_only: FloatArray  # (subjects, points, dim): the points before the images had their say


@dataclass(frozen=True)
class Correspondence:
    """Of one object, on the posed subjects."""

    points: FloatArray  # (subjects, points, dim)
    baseline: FloatArray  # what the `equal` method gives
    choice: PoseChoice[Any]
    template: Shape  # what a later subject is matched to
    reference: Reference
    costs: dict[str, float]
    anchors: tuple[int, ...] = ()  # the point that each landmark pins
    images: ImageEffect | None = None


class Matcher(Protocol):
    """Its fields are its schedule and weights, which are stored with the atlas.

    `learn` and `register` take the same steps: `poses`, and then the matcher's own `initialise` and `refine`.
    """

    kind: ClassVar[str]

    def poses(self, template: Shape, subject: Shape) -> PoseOptions[Any]: ...

    def learn(self, subjects: Sequence[Groomed], guides: Guides, cut: float, map_: Map) -> Correspondence: ...

    def register(
        self, template: Shape, reference: Reference, subject: Shape, pose: Any, sight: Sight | None
    ) -> FloatArray:
        """The corresponding points of a subject that is not in the reference, once it has this pose."""
