"""SlicerSALT's s-reps: a header.xml that names three .vtp files of hubs, with spoke directions and lengths."""

from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, lengths
from morphfield.io.limits import MOST_MODEL_BYTES, check_file
from morphfield.io.shapes.meshes import read_dataset
from morphfield.medial.atoms import Atoms, nearest_atom
from morphfield.medial.cage import BOTTOM, CREST, TOP, check_grid
from morphfield.medial.cages import cage_of
from morphfield.medial.figure import Figure

# Spoke 0 of an atom, which an m-rep has on the side of −n, is the format's "up".
_SIDES = {"up": BOTTOM, "down": TOP, "crest": CREST}

SREP_HEADER = "header.xml"


def read_srep(path: Path) -> Figure:
    """Returns the m-rep that is nearest to the s-rep whose header is at `path`."""
    check_file(path, MOST_MODEL_BYTES)
    try:
        header = ElementTree.parse(path).getroot()
        rows, columns = (int(header.findtext(name, "")) for name in ("nRows", "nCols"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"it is not an s-rep header with nRows and nCols ({error}); export it again") from None
    check_grid(rows, columns)
    cage = cage_of(rows, columns)
    # Headers often keep the paths of the computer that wrote them.
    names = [PureWindowsPath(header.findtext(f"{side}Spoke", "").strip()).name or f"{side}.vtp" for side in _SIDES]
    counts = [int((cage.spoke_sides == side).sum()) for side in _SIDES.values()]
    sides = [_read_spokes(path.parent / name, count) for name, count in zip(names, counts, strict=True)]
    hubs, directions, spans = map(np.concatenate, zip(*sides, strict=True))
    up, down, crest = (cage.spoke_sides == side for side in _SIDES.values())
    if not np.allclose(hubs[up], hubs[down], rtol=0, atol=0.25 * np.abs(spans).mean()):
        raise InputError(f"{names[0]} and {names[1]} lie on different sheets; check that both are this subject's")
    # Crest spokes may start outside the sheet's border. Their ends are kept.
    reaches = hubs[crest] + spans[crest, None] * directions[crest] - hubs[up][cage.border]
    directions[crest], spans[crest] = reaches, lengths(reaches)
    spokes_of_atoms = [cage.spoke_atoms == atom for atom in range(rows * columns)]
    return Figure(
        rows,
        columns,
        Atoms.stack([nearest_atom(hubs[spokes][0], directions[spokes], spans[spokes]) for spokes in spokes_of_atoms]),
    )


def _read_spokes(path: Path, count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Returns the hubs, directions and lengths of the `count` spokes in a .vtp file."""
    try:
        data = read_dataset(path, ".vtp")
        hubs, directions, spans = (
            np.array(values, float) for values in (data.points, data["spokeDirection"], data["spokeLength"])
        )
    except (OSError, KeyError, InputError):
        raise InputError(f"{path.name} is missing or damaged, or holds no spokes; export the s-rep again") from None
    if (hubs.shape, directions.shape, spans.shape) != ((count, 3), (count, 3), (count,)):
        raise InputError(f"{path.name} has {len(hubs)} spokes where the header's grid needs {count}; export it again")
    return hubs, directions, spans


def write_srep(folder: Path, figure: Figure) -> None:
    import pyvista as pv

    folder.mkdir(parents=True, exist_ok=True)
    cage, header = figure.cage, ElementTree.Element("s-rep")
    entries = {"nRows": figure.rows, "nCols": figure.columns, "meshType": "Quad", "isMean": False, "meanStatPath": ""}
    for name, value in (entries | {f"{side}Spoke": f"{side}.vtp" for side in _SIDES}).items():
        ElementTree.SubElement(header, name).text = str(value)
    colour = ElementTree.SubElement(header, "color")
    for name, level in (("red", "0"), ("green", "0.5"), ("blue", "0")):
        ElementTree.SubElement(colour, name).text = level
    ElementTree.indent(header)
    ElementTree.ElementTree(header).write(folder / SREP_HEADER, encoding="utf-8", xml_declaration=True)

    for name, side in _SIDES.items():
        on_side = cage.spoke_sides == side
        ring = np.arange(on_side.sum() + 1)[None] % on_side.sum()
        cells = {"lines": _vtk_cells(ring)} if side == CREST else {"faces": _vtk_cells(cage.sheet)}
        data = pv.PolyData(figure.spoke_hubs[on_side], **cells)
        data["spokeLength"], data["spokeDirection"] = lengths(figure.spokes[on_side]), figure.directions[on_side]
        data.set_active_vectors("spokeDirection")
        data.save(folder / f"{name}.vtp")


def _vtk_cells(cells: IntArray) -> IntArray:
    """Returns cells as VTK lists them: flat, with its number of points before each."""
    return np.insert(cells, 0, cells.shape[1], axis=1).ravel()
