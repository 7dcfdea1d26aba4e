"""Landmark error with and without images, on ovals whose correspondence shows only in their texture.

python benchmarks/texture.py
"""

from __future__ import annotations

import numpy as np
from harness import against, print_header, print_row

import morphfield
from morphfield.synthetic.images import textured_ovals
from morphfield.synthetic.truth import transfer_errors


def main() -> None:
    print_header("Cohort", "Slip (radians)", "Error without images (% of radius)", "With", "Ratio (limit)")
    for name, dim, count in (("20 ellipses", 2, 20), ("12 ellipsoids", 3, 12)):
        for slip in (0.15, 0.3):
            subjects = textured_ovals(np.random.default_rng(0), count, dim, slip)
            shapes, images = (
                {f"{k:02}": getattr(s, part) for k, s in enumerate(subjects)} for part in ("shape", "image")
            )
            studies = morphfield.build(shapes), morphfield.build(shapes, images=images)
            truth = [subject.landmarks for subject in subjects]
            plain, guided = (100 * transfer_errors([s.shape(id_) for id_ in s.ids], truth).mean() for s in studies)
            print_row(name, slip, f"{plain:.1f}", f"{guided:.1f}", against(guided / plain, "≤ 0.333"))


if __name__ == "__main__":
    main()
