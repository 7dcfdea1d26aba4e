"""A deterministic atlas of centred surfaces. Runs in Deformetrica's own environment.

python deformetrica_atlas.py PREPARED OUTPUT
"""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pyvista as pv
from scipy.optimize import minimize

# Its window and its GPU kernels are imported at once, and neither is used.
sys.modules |= {name: MagicMock() for name in ("pykeops", "pykeops.torch", "deformetrica.gui")}
import deformetrica  # noqa: E402
from deformetrica.core.estimators import scipy_optimize  # noqa: E402


def minimize_as_of_old(*arguments, **options):
    """SciPy's message was once bytes."""
    result = minimize(*arguments, **options)
    result.message = result.message.encode()
    return result


scipy_optimize.minimize = minimize_as_of_old

prepared, output = map(Path, sys.argv[1:])
files, kernel = sorted((prepared / "surfaces").iterdir()), {"kernel_type": "torch"}
template = {"deformable_object_type": "SurfaceMesh", "attachment_type": "varifold", "noise_std": 1.0}
deformetrica.Deformetrica(str(prepared / "atlas"), "WARNING").estimate_deterministic_atlas(
    {"shape": template | kernel | {"kernel_width": 4.0, "filename": str(prepared / "template.vtk")}},
    {"dataset_filenames": [[{"shape": str(path)}] for path in files], "subject_ids": [path.stem for path in files]},
    {"deformation_kernel_type": "torch", "deformation_kernel_width": 6.0, "dtype": "float32"},
    {"optimization_method_type": "ScipyLBFGS", "max_iterations": 25, "gpu_mode": deformetrica.GpuMode.NONE},
)
for path in files:
    fitted = pv.read(prepared / f"atlas/DeterministicAtlas__Reconstruction__shape__subject_{path.stem}.vtk")
    np.save(output / path.stem, fitted.points + np.load(prepared / f"centres/{path.stem}.npy"))
