"""The elastic mean of closed curves, and each one's warp to it. Runs in fdasrsf's own environment.

python fdasrsf_mean.py PREPARED OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
from fdasrsf import curve_functions, fdacurve

prepared, output = map(Path, sys.argv[1:])
files = sorted((prepared / "curves").iterdir())
curves = np.stack([np.load(path).T for path in files], axis=2)
count = curves.shape[1]
cohort = fdacurve(curves, mode="C", N=count)
cohort.karcher_mean(cores=1)
for k, path in enumerate(files):
    velocities = cohort.q[:, :, k]
    _, rotation, warp = curve_functions.find_rotation_and_seed_unique(cohort.q_mean, velocities, closed=1)
    # The shift of the start point is not returned; it is the one that gives the rotation that is.
    misses = {
        shift: np.abs(
            curve_functions.find_best_rotation(cohort.q_mean, curve_functions.shift_f(velocities, shift))[1] - rotation
        ).sum()
        for shift in range(0, count + 1, 4)
    }
    start = curve_functions.shift_f(np.arange(count, dtype=float)[None], min(misses, key=misses.get))[0, 0]
    np.save(output / path.stem, (start / (count - 1) + warp[:-1]) % 1)
