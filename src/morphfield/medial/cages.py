"""The cage of each kind of figure."""

from functools import lru_cache

from morphfield.medial.cage import SLAB, Cage, Chain
from morphfield.medial.tube_cage import TUBE, Tube
from morphfield.medial.wall_cages import CUP, RING, Cup, Ring


@lru_cache(maxsize=16)
def cage_of(rows: int, columns: int, kind: str = SLAB) -> Cage:
    """Returns the cage of a grid, which is cached so that all figures on that grid share its matrices."""
    cages: dict[str, type[Cage]] = {
        SLAB: Chain if rows == 1 else Cage,
        TUBE: Tube,
        RING: Ring,
        CUP: Cup,
    }
    return cages[kind](rows, columns)
