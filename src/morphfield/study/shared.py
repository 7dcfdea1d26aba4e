"""What a shared model holds in place of its subjects."""

from dataclasses import dataclass, field

from morphfield.analysis.typicality import Ranks
from morphfield.covariates.norms import Norms
from morphfield.models.placing import OtherSide, Poses
from morphfield.models.remainder import Remainder

FEWEST_INDIVIDUALS = 10


@dataclass(frozen=True)
class Aggregates:
    """Aggregates describe a cohort as a whole. None of them is of one individual."""

    subjects: int
    individuals: int
    membership_auc: float  # of telling a member from another individual by the residual, as estimated at export
    variance_kept: float  # the share that the modes hold
    pixel_length: float  # what the coordinates of a file were usually multiplied by
    remainder: Remainder
    poses: Poses
    other_side: OtherSide | None = None  # in a study of pairs
    ranks: dict[str, Ranks] = field(default_factory=dict)  # of held-out individuals' scores, by level
    norms: Norms | None = None  # if it was exported with covariates or sites
