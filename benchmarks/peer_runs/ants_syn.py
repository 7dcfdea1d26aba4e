"""SyN from a template to each mask, which carries the template's mesh there. Runs in ANTs' own environment.

python ants_syn.py PREPARED OUTPUT
"""

import sys
from pathlib import Path

import ants
import numpy as np
import pandas as pd

prepared, output = map(Path, sys.argv[1:])
template = ants.image_read(str(prepared / "template.nii.gz"))
points = pd.DataFrame(np.load(prepared / "template.npy"), columns=["x", "y", "z"])
for path in sorted((prepared / "masks").iterdir()):
    name = path.name.removesuffix(".nii.gz")
    found = ants.registration(template, ants.image_read(str(path)), "SyN", outprefix=str(prepared / f"syn-{name}-"))
    # The transforms that bring an image to the template take points the other way.
    np.save(output / name, ants.apply_transforms_to_points(3, points, found["fwdtransforms"]).to_numpy())
