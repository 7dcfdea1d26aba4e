"""Coherent point drift from a template to each posed subject. Runs in rustcpd's own environment.

python cpd_warp.py PREPARED OUTPUT ALPHA BETA POINTS ITERATIONS
"""

import sys
from pathlib import Path

import numpy as np
import rustcpd

prepared, output = map(Path, sys.argv[1:3])
alpha, beta, count, iterations = map(float, sys.argv[3:])
template, vertices = np.load(prepared / "samples.npy")[: int(count)], np.load(prepared / "template.npy")
for path in sorted((prepared / "clouds").iterdir()):
    found = rustcpd.register_deformable(
        np.load(path)[: int(count)],
        template,
        alpha=alpha,
        beta=beta,
        low_rank_method="pivoted_cholesky",
        max_iterations=int(iterations),
        tolerance=1e-6,
        parallel=False,
        single_precision=True,
    )
    np.save(output / path.name, found.transform(vertices))
