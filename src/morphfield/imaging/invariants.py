"""Cartesian differential invariants: the combinations of a jet that no rotation changes.

In 2D they are the eight of Wang, Qi and Li (section 4, after Florack et al.). With w along the gradient and v along
the isophote, they are Lw², Lw²·Lww, Lw²·Lvv, Lw²·Lvw, Lw³·Lvvv, Lw³·Lvvw, Lw³·Lvww and Lw³·Lwww.

In 3D there is no one direction v. The five formulas that do not need one are kept, and four invariants of the Hessian
join them. None of the nine changes in a mirror.
"""

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.imaging.jets import Jet

NAMES = {
    2: ("I1", "I2", "I3", "I4", "I5", "I6", "I7", "I8"),
    3: ("I1", "I2", "I3", "I6", "I8", "Li Lij Ljk Lk", "Lii", "Lij Lij", "det Lij"),
}
SIGNS_IN_A_MIRROR = {2: np.array([1, 1, 1, -1, -1, 1, -1, 1]), 3: np.ones(9)}


def invariants_of(jet: Jet) -> FloatArray:
    """Returns the invariants, (n, 8) in 2D or (n, 9) in 3D, in the order of `NAMES`."""
    gradient = jet.first
    second_along = np.einsum("nij,nj->ni", jet.second, gradient)
    third_along = np.einsum("nijk,nj,nk->ni", jet.third, gradient, gradient)
    laplacian, laplacian_gradient = np.einsum("nii->n", jet.second), np.einsum("nijj->ni", jet.third)

    i1 = dots(gradient, gradient)
    i2 = dots(gradient, second_along)
    i3 = laplacian * i1 - i2
    i8 = dots(gradient, third_along)
    i6 = dots(gradient, laplacian_gradient) * i1 - i8
    if gradient.shape[1] == 3:
        hessian = (
            dots(second_along, second_along),
            laplacian,
            (jet.second**2).sum(axis=(1, 2)),
            np.linalg.det(jet.second),
        )
        return np.column_stack([i1, i2, i3, i6, i8, *hessian])

    # −εij Li, which lies along the isophote.
    across = np.column_stack([gradient[:, 1], -gradient[:, 0]])
    i4 = dots(across, second_along)
    i7 = dots(across, third_along)
    i5 = dots(across, laplacian_gradient) * i1 - i7
    return np.column_stack([i1, i2, i3, i4, i5, i6, i7, i8])
