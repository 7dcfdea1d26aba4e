"""Pablo's .m3d: nested `name { }` blocks of `key = value;`, in any order."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.io.limits import MOST_MODEL_BYTES, MOST_NESTING, check_file
from morphfield.medial.atoms import Atoms, nearest_atom
from morphfield.medial.cage import check_grid
from morphfield.medial.figure import Figure
from morphfield.medial.tree import MOST_FIGURES, FigureTree, Joint

# A comment, a name and its value (plain, quoted or an array) or its block, a block's end, or anything else.
_STATEMENT = re.compile(
    r"""\s*+(?P<start>)(?:
        (?:\#|//).*
      | (?P<name>[\w.]++(?:\s*+\[\s*+\w++\s*+\])*+)\s*+(?:
            =\s*+(?P<value>"[^"\n]*+"|\{[^{}]*+\}|[^{};=\n]*+)\s*+; | (?P<open>\{)
        )
      | (?P<close>\}) | ; | (?P<other>\S) | \Z
    )""",
    re.VERBOSE,
)
# Far beyond any unit of length, and small enough for products of three.
_LARGEST = 1e30
PROTRUSION, INDENTATION = 1, 2


@dataclass
class _Block:
    name: str
    line: int
    values: dict[str, tuple[str, int]] = field(default_factory=dict)
    blocks: dict[str, _Block] = field(default_factory=dict)

    def block(self, name: str) -> _Block:
        if name not in self.blocks:
            raise InputError(f"line {self.line}: {self.name} has no {name}; export the model again")
        return self.blocks[name]

    def number(self, key: str, default: float | None = None, positive: bool = False) -> float:
        if key not in self.values:
            if default is None:
                raise InputError(f"line {self.line}: {self.name} has no {key}; export the model again")
            return default
        text, line = self.values[key]
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) < _LARGEST or (positive and value <= 0):
            expected = "positive number" if positive else "number"
            raise InputError(f"line {line}: {key} is '{text[:40]}', not a {expected}; correct it")
        return value

    def vector(self, *keys: str) -> FloatArray:
        return np.array([self.number(key) for key in keys])


def _parse(text: str) -> _Block:
    """Returns the whole file as a block, with the line of every value and inner block."""
    stack = [_Block("the file", 1)]
    line = 1
    counted = 0  # the position up to which lines have been counted
    for statement in _STATEMENT.finditer(text):
        line += text.count("\n", counted, statement.start("start"))
        counted = statement.start("start")
        name, block = "".join((statement["name"] or "").split()), stack[-1]
        if statement["other"] or (statement["close"] and len(stack) == 1):
            raise InputError(f"line {line}: expected 'key = value;', 'name {{' or a matching '}}'; correct it")
        if name in block.values or name in block.blocks:
            raise InputError(f"line {line}: {block.name} has {name} twice; keep one")
        if statement["open"]:
            if len(stack) > MOST_NESTING:
                raise InputError(f"line {line}: blocks are nested more than {MOST_NESTING} deep; this is not a model")
            block.blocks[name] = _Block(name, line)
            stack.append(block.blocks[name])
        elif statement["close"]:
            stack.pop()
        elif name:
            block.values[name] = statement["value"].strip(), line
    if len(stack) > 1:
        raise InputError(f"line {stack[-1].line}: {stack[-1].name} is never closed; the file may be cut short")
    return stack[0]


def read_m3d(path: Path) -> FigureTree:
    """Returns the one object that the file holds. An s-rep's atoms become the nearest m-rep atoms."""
    check_file(path, MOST_MODEL_BYTES)
    model = _parse(path.read_text(encoding="utf-8-sig", errors="replace")).block("model")
    count = model.number("figureCount", 1)
    if count == 1:
        return FigureTree((_figure(model.block("figure[0]")),))
    trees = model.block("figureTrees")
    nodes: list[tuple[_Block, _Block | None]] = [(trees.block("tree[0]"), None)]
    for node, _ in nodes:
        nodes += [(node.block(f"child[{k}]"), node) for k in range(int(node.number("childCount", 0)))]
    ids = [int(node.number("figureId")) for node, _ in nodes]
    if trees.number("count", 1) != 1 or sorted(ids) != list(range(len(ids))) or not len(ids) == count <= MOST_FIGURES:
        raise InputError(
            f"line {trees.line}: a model must be one tree that holds each of its figures, {MOST_FIGURES} at most; "
            "save each object apart"
        )
    # Figures keep their numbers if every parent comes before its children.
    parents = [None if parent is None else int(parent.number("figureId")) for _, parent in nodes]
    order = (
        sorted(ids)
        if all(parent is None or parent < figure_id for parent, figure_id in zip(parents, ids, strict=True))
        else ids
    )
    figures = [_figure(model.block(f"figure[{number}]")) for number in order]
    joints = [
        _joint(nodes[ids.index(figure_id)][0], order.index(parents[ids.index(figure_id)] or 0), figure)
        for figure_id, figure in zip(order[1:], figures[1:], strict=True)
    ]
    return FigureTree(tuple(figures), tuple(joints)).with_own_skin()


def _joint(node: _Block, parent: int, figure: Figure) -> Joint:
    """Returns how a subfigure is attached to its parent, from its node of the file's tree."""
    hinge = tuple(int(node.block(f"link[{k}]").number("primitiveId")) for k in range(int(node.number("linkCount"))))
    mode = node.number("attachmentMode")
    if mode not in {PROTRUSION, INDENTATION} or len(set(hinge)) < 2 or set(hinge) - set(range(len(figure.atoms.radii))):
        raise InputError(
            f"line {node.line}: a subfigure needs attachmentMode 1 or 2, and links for two or more of its own atoms; "
            "attach it again"
        )
    return Joint(parent, hinge, mode == INDENTATION)


def _figure(figure: _Block) -> Figure:
    """Returns the figure that a block of the file describes."""
    rows, columns = (int(figure.number(key)) for key in ("numRows", "numColumns"))
    try:
        check_grid(rows, columns)
    except InputError as error:
        raise InputError(f"line {figure.line}: {error}") from None
    if figure.values.get("type", ("QuadFigure",))[0] != "QuadFigure":
        raise InputError(
            f"line {figure.values['type'][1]}: only a QuadFigure is read; fit a slab with `medial=True` instead"
        )
    if (count := sum(name.startswith("primitive[") for name in figure.blocks)) > rows * columns:
        raise InputError(f"line {figure.line}: there are {count} atoms for a {rows}×{columns} grid; correct its size")
    atoms = [
        _atom(figure.block(f"primitive[{row}][{column}]"), row in {0, rows - 1} or column in {0, columns - 1})
        for row in range(rows)
        for column in range(columns)
    ]
    return Figure(rows, columns, Atoms.stack(atoms))


def _atom(block: _Block, on_border: bool) -> Atoms:
    """Returns the m-rep atom of a primitive's block, or the nearest one if the block lists an s-rep's spokes."""
    hub = block.vector("x", "y", "z")
    if "r[0]" in block.values:
        sides = range(3 if on_border else 2)
        directions = np.array([block.vector(f"ux[{k}]", f"uy[{k}]", f"uz[{k}]") for k in sides])
        try:
            return nearest_atom(hub, directions, np.array([block.number(f"r[{k}]", positive=True) for k in sides]))
        except InputError as error:
            raise InputError(str(error) if str(error).startswith("line") else f"line {block.line}: {error}") from None
    quaternion = block.vector("qx", "qy", "qz", "qw")
    if not np.linalg.norm(quaternion) > 0:
        raise InputError(f"line {block.line}: {block.name} has a zero quaternion; correct it")
    radius, angle = block.number("r", positive=True), np.radians(block.number("theta"))
    elongation = block.number("elongation", 1.0, positive=True) if on_border else 1.0
    frame = Rotation.from_quat(quaternion).as_matrix()
    if not 0 < angle < np.pi:
        raise InputError(f"line {block.values['theta'][1]}: theta must lie between 0 and 180 degrees; correct it")
    if angle > np.pi / 2 + 1e-9 and not on_border:
        # The same spokes, with b towards the narrowing as everywhere else.
        frame, angle = frame * [-1, 1, -1], np.pi - angle
    return Atoms(hub, frame, *map(np.array, (radius, angle, elongation)))


def _block_text(name: str, entries: dict[str, object], *inner: str) -> str:
    body = "".join(f"{key} = {value};\n" for key, value in entries.items()) + "".join(inner)
    return f"{name} {{\n" + "".join(f"   {line}\n" for line in body.splitlines()) + "}\n"


def write_m3d(path: Path, tree: FigureTree) -> None:
    """Writes the tree as m-rep atoms, in its own coordinates."""
    text = _block_text(
        "model",
        {"figureCount": len(tree.figures), "name": "morphfield"},
        _block_text("figureTrees", {"count": 1}, _node_text("tree[0]", tree, 0)),
        *(_figure_text(f"figure[{number}]", figure) for number, figure in enumerate(tree.figures)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _node_text(name: str, tree: FigureTree, number: int) -> str:
    """Returns the block that says how figure `number` is attached, with its children's blocks inside."""
    children = [child for child, joint in enumerate(tree.joints, start=1) if joint.parent == number]
    mode, links = 0, []
    if number:
        joint = tree.joints[number - 1]
        mode = INDENTATION if joint.indentation else PROTRUSION
        links = [
            _block_text(f"link[{k}]", {"primitiveId": atom, **dict(zip("uvt", place.tolist(), strict=True))})
            for k, (atom, place) in enumerate(zip(joint.hinge, tree.links[number - 1], strict=True))
        ]
    entries = {"attachmentMode": mode, "blendAmount": 0, "blendExtent": 0, "childCount": len(children)}
    inner = [_node_text(f"child[{k}]", tree, child) for k, child in enumerate(children)]
    return _block_text(name, {**entries, "figureId": number, "linkCount": len(links)}, *links, *inner)


def _figure_text(name: str, figure: Figure) -> str:
    atoms, primitives = figure.atoms, []
    for number, quaternion in enumerate(Rotation.from_matrix(atoms.frames).as_quat()):
        on_border = number in figure.cage.border
        numbers = [*atoms.hubs[number], atoms.radii[number], *quaternion, np.degrees(atoms.angles[number])]
        entries: dict[str, object] = {"selected": 1, "type": "EndPrimitive" if on_border else "StandardPrimitive"}
        entries |= zip(("x", "y", "z", "r", "qx", "qy", "qz", "qw", "theta"), map(float, numbers), strict=True)
        if on_border:
            entries["elongation"] = float(atoms.elongations[number])
        primitives.append(_block_text("primitive[{}][{}]".format(*divmod(number, figure.columns)), entries))
    grid = {"numRows": figure.rows, "numColumns": figure.columns, "numLandmarks": 0, "type": "QuadFigure"}
    return _block_text(name, {**grid, "positivePolarity": 1, "positiveSpace": 1, "smoothness": 50}, *primitives)
