"""An affine step and a warp by greedy, which carry the template's mesh to each mask. Runs in its own environment.

python greedy_warp.py PREPARED OUTPUT ITERATIONS

Images stay in memory between the steps, and only the points are written.
"""

import io
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from picsl_greedy import Greedy3D

# ITK's first two axes run the other way from those of greedy's matrices.
FLIP = np.array([-1.0, -1.0, 1.0])

prepared, output = map(Path, sys.argv[1:3])
common = f"-threads 1 -V 0 -i template mask -m SSD -n {sys.argv[3]}"
template, points = sitk.ReadImage(prepared / "template.nii.gz"), np.load(prepared / "template.npy")
for path in sorted((prepared / "masks").iterdir()):
    greedy, quiet = Greedy3D(), io.StringIO()
    images = {"template": template, "mask": sitk.ReadImage(path)}
    greedy.execute(f"{common} -a -dof 12 -ia-image-centers -o affine", out=quiet, affine=None, **images)
    greedy.execute(f"{common} -it affine -o warp", out=quiet, warp=None)
    warp = sitk.DisplacementFieldTransform(sitk.Cast(greedy["warp"], sitk.sitkVectorFloat64))
    warped, affine = np.array([warp.TransformPoint(point) for point in points]) * FLIP, np.array(greedy["affine"])
    np.save(output / path.name.removesuffix(".nii.gz"), (warped @ affine[:3, :3].T + affine[:3, 3]) * FLIP)
