"""Prints what becomes of awkward cohorts, of one cohort saved in other ways, and of files that claim too much.

python benchmarks/inputs.py DATA [cohorts|storage|claims]...
"""

from __future__ import annotations

import zipfile
from pathlib import Path

import numpy as np
from harness import against, print_row, run_cases, run_morphfield
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

import morphfield
from morphfield import Mesh, Volume
from morphfield.geometry.arrays import lengths
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.formats import read_subject, without_extension, write_shape
from morphfield.io.shapes.volumes import write_volume

COHORTS = {
    "flakes": ("2D-Upper-view.TPS", "Attributes data.csv"),
    "bottles": ("outlines", "subjects.csv"),
    "callosum": ("masks", "subjects.csv"),
    "kidneys": ("labels", "subjects.csv", "--label", "1", "--piece", "left"),
}


def cohorts(data: Path, work: Path) -> None:
    for name, (inputs, table, *options) in COHORTS.items():
        run_morphfield("build", data / name / inputs, "--table", data / name / table, *options, "-o", work / name)
        study = morphfield.load(work / name)
        joined, left_out = study.covariates.notna().any(axis=1).sum(), study.subjects.query("status == 'excluded'")
        print_row(
            " ".join([name, *options]),
            f"{len(study.ids)} of {len(study.subjects)} used, {joined} rows join, "
            f"{study.summary['mirrored']} mirrored, {'a' if study.summary['shared_pose'] else 'no'} shared pose"
            + "".join(f"; {id_}: {note}" for id_, note in left_out.note.items()),
        )


def reordered(volume: Volume, rng: np.random.Generator) -> Volume:
    order, signs = rng.permutation(3), rng.choice([1, -1], 3)
    values = volume.values[:: signs[0], :: signs[1], :: signs[2]].transpose(order)
    return Volume(
        values, (volume.axes * signs)[:, order], volume.to_world((signs < 0) * np.subtract(volume.values.shape, 1))
    )


def storage(data: Path, work: Path) -> None:
    """Thirty hippocampi, with voxels of 1 mm."""
    rng, turn = np.random.default_rng(0), Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix()
    folders = {kind: work / f"saved-{kind}" for kind in ("plain", "reordered", "oblique", "meshes", "steps")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    for file in sorted((data / "hippocampus/labels").iterdir())[:30]:
        volume = read_subject(file)[0]
        write_volume(folders["plain"] / file.name, volume)
        write_volume(folders["reordered"] / file.name, reordered(volume, rng))
        write_volume(folders["oblique"] / file.name, Volume(volume.values, turn @ volume.axes, turn @ volume.origin))
        write_shape(folders["meshes"], without_extension(file.name), groom(volume, GroomingSettings()).shape)
        corners, faces, _, _ = marching_cubes(np.pad(volume.values > 0, 1), 0.5)
        write_shape(folders["steps"], without_extension(file.name), Mesh.of(volume.to_world(corners - 1.0), faces))
    plain, other, oblique, meshes, steps = (morphfield.build(folder) for folder in folders.values())
    points = np.array(list(plain.points.values()))
    moved = lengths(np.array(list(other.points.values())) - points).mean()
    print_row("other axis orders and flips", f"the points move {against(moved, '≤ 0.2')} voxels")
    for name, study, rotation, limit in (
        ("an oblique direction", oblique, turn, "≤ 0.5"),
        ("as smooth meshes", meshes, np.eye(3), "≤ 0.25"),
        ("as meshes with their voxels' steps", steps, np.eye(3), "≤ 0.25"),
    ):
        theirs = np.array(list(study.points.values())) @ rotation
        carried = [
            np.delete([weights @ each for each in theirs] - points, k, axis=0)
            for k, id_ in enumerate(study.ids)
            for weights in [study.shape(id_).interpolation(points[k] @ rotation.T)]
        ]
        print_row(name, f"a carried place moves {against(lengths(np.array(carried)).mean(), limit)} voxels")


def claims(data: Path, work: Path) -> None:
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 10000 10000 10000\nencoding: raw\n\n"
    (work / "huge.nrrd").write_text(header + "0" * 100)
    (work / "deep.m3d").write_text("model {" * 10_000 + "}" * 10_000)
    with zipfile.ZipFile(work / "bomb.zip", "w") as archive:
        archive.writestr("a.roi", b"0")
        archive.filelist[0].file_size = 10**11
    for name, file in (("10¹² voxels", "huge.nrrd"), ("a zip of 100 GB", "bomb.zip"), ("10,000 deep", "deep.m3d")):
        usage = sorted((run_morphfield("check", work / file, status=2) for _ in range(3)), key=lambda u: u.seconds)[1]
        seconds, megabytes = against(round(usage.seconds, 1), "≤ 2"), against(round(usage.peak_megabytes), "≤ 500")
        print_row(name, f"refused in {seconds} seconds and {megabytes} MB")


if __name__ == "__main__":
    run_cases(__doc__, cohorts, storage, claims)
