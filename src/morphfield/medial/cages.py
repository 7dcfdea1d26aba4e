"""The cage of each kind of figure."""

from functools import lru_cache

from morphfield.medial.cage import SLAB, Cage, Chain


@lru_cache(maxsize=16)
def cage_of(rows: int, columns: int, kind: str = SLAB) -> Cage:
    """Returns the cage of a grid, which is cached so that all figures on that grid share its matrices."""
    cages: dict[str, type[Cage]] = {
        SLAB: Chain if rows == 1 else Cage,
    }
    return cages[kind](rows, columns)
