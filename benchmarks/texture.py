"""Landmark error on ovals whose correspondence shows only in their texture: without images, and by each way in.

python benchmarks/texture.py
"""

from unittest.mock import patch

import numpy as np
from harness import against, print_header, print_row

import morphfield
from morphfield.building import stages as building
from morphfield.synthetic.images import textured_ovals
from morphfield.synthetic.truth import transfer_errors


def main() -> None:
    print_header("Cohort", "Slip (radians)", "Error without images (% of radius)", "With", "Ratio", "fit", "Streamed")
    for name, dim, count in (("20 ellipses", 2, 20), ("12 ellipsoids", 3, 12)):
        for slip in (0.15, 0.3):
            subjects = textured_ovals(np.random.default_rng(0), count, dim, slip)
            shapes, images = (
                {f"{k:02}": getattr(s, part) for k, s in enumerate(subjects)} for part in ("shape", "image")
            )
            studies = [morphfield.build(shapes), morphfield.build(shapes, images=images)]
            studies.append(morphfield.fit(studies[1], shapes, images=images))
            with patch.object(building, "MOST_LEARNED", 2 * count // 3):
                studies.append(morphfield.build(shapes, images=images))
            truth = [subject.landmarks for subject in subjects]
            plain, guided, *later = (
                100 * transfer_errors([s.shape(id_) for id_ in s.ids], truth).mean() for s in studies
            )
            ratios = [f"{error:.1f}, {against(error / guided, '≤ 1.2')}" for error in later]
            print_row(name, slip, f"{plain:.1f}", f"{guided:.1f}", against(guided / plain, "≤ 0.333"), *ratios)


if __name__ == "__main__":
    main()
