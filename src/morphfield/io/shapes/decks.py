"""Abaqus and CalculiX input decks. Only nodes and elements are understood, and only coordinates are ever changed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.geometry.similarity import Similarity
from morphfield.io.limits import MOST_MESH_BYTES

MOST_INCLUDED = 20
# These make or move nodes in ways that new coordinates would not follow.
_UNFOLLOWED = {"NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "SYSTEM", "IMPORT"}
_SOLID = re.compile(r"(?:[A-Z]*3D|SC|CSS)(\d+)")
_SHEET = re.compile(r"(?:S|STRI|DS|[MR]3D|SFM3D|CP[SE]|CAX|DC2D)([34689])")
# meshio's names, by the number of nodes.
_SOLIDS = {4: "tetra", 5: "pyramid", 6: "wedge", 8: "hexahedron", 10: "tetra10", 15: "wedge15", 20: "hexahedron20"}
_SHEETS = {3: "triangle", 4: "quad", 6: "triangle6", 8: "quad8", 9: "quad9"}
_TYPES = {name: f"C3D{count}" for count, name in _SOLIDS.items()} | {
    name: f"S{count}" for count, name in _SHEETS.items()
}


@dataclass(frozen=True)
class _Card:
    """A keyword line and the rows of data under it."""

    keyword: str
    settings: dict[str, str]
    rows: list[tuple[int, list[str]]] = field(default_factory=list)  # each line's number and its cells

    @classmethod
    def of(cls, line: str) -> _Card:
        keyword, *settings = line.strip()[1:].split(",")
        pairs = (setting.partition("=") for setting in settings)
        return cls(
            keyword.replace(" ", "").upper(), {key.strip().upper(): value.strip().strip('"') for key, _, value in pairs}
        )


def _is_keyword(line: str) -> bool:
    return line.lstrip().startswith("*") and not line.lstrip().startswith("**")


def _expanded_lines(path: Path, folder: Path, sizes: list[int], depth: int = 0) -> Iterator[str]:
    """Yields a deck's lines with every included file in its place, so that each sample is one file.

    `sizes` collects the size of every file that is read, to limit their sum.
    """
    if depth > MOST_INCLUDED or not path.is_file():
        problem = "includes itself" if path.is_file() else "is not beside it"
        raise InputError(f"it includes {path.name}, which {problem}; correct that")
    sizes.append(path.stat().st_size + 4096)
    if sum(sizes) > MOST_MESH_BYTES:
        raise InputError(f"with what it includes it has over {MOST_MESH_BYTES // 2**20:,} MB; reduce it")
    for line in map(partial(bytes.decode, encoding="latin-1"), path.read_bytes().splitlines(keepends=True)):
        if not line.endswith(("\n", "\r")):
            line += "\n"
        if not _is_keyword(line):
            yield line
            continue
        card = _Card.of(line)
        name = card.settings.get("INPUT")
        if not name:
            yield line
            continue
        if card.keyword != "INCLUDE":
            yield re.sub(r"(?i),\s*input\s*=[^,\r\n]*", "", line)
        candidates = [parent / name.replace("\\", "/") for parent in (folder, path.parent)]
        yield from _expanded_lines(next(filter(Path.is_file, candidates), candidates[0]), folder, sizes, depth + 1)


def _cards(lines: Sequence[str]) -> list[_Card]:
    """Returns each keyword with its rows of data. Rows before any keyword go to a card with no name."""
    cards = [_Card("", {})]
    for number, line in enumerate(lines):
        if _is_keyword(line):
            cards.append(_Card.of(line))
        elif line.strip() and not line.lstrip().startswith("**"):
            cards[-1].rows.append((number, [cell.strip() for cell in line.strip().rstrip(",").split(",")]))
    return cards


def _number(cell: str) -> float:
    """Returns the number in a cell, which may have Fortran's exponent d. An empty cell is zero."""
    return float(cell.lower().replace("d", "e") or 0)


def _instance_move(card: _Card) -> Similarity:
    """Returns the move that places an instance: a shift, and then a turn about the line through two points."""
    from scipy.spatial.transform import Rotation

    move = Similarity.identity(3)
    for row in (np.array(list(map(_number, cells))) for _, cells in card.rows):
        if len(row) == 7:
            turn = Rotation.from_rotvec(np.radians(row[6]) * unit(row[3:6] - row[:3])).as_matrix()
            move = move.then(Similarity(turn, 1.0, row[:3] - turn @ row[:3]))
        else:
            move = move.then(Similarity(np.eye(3), 1.0, np.pad(row, (0, 3 - len(row)))))
    return move


@dataclass
class Deck:
    """The lines of a deck, and the nodes, elements and sets that they define."""

    lines: list[str]
    node_lines: list[int] = field(default_factory=list)
    places: list[list[float]] = field(default_factory=list)  # in each one's own part
    owners: list[str] = field(default_factory=list)  # the part of each, or nothing
    placings: dict[str, Similarity] = field(default_factory=dict)  # of the parts, in the assembly
    cells: list[tuple[str, IntArray]] = field(default_factory=list)
    element_sets: dict[str, list[int]] = field(default_factory=dict)  # the numbers of whole blocks of cells
    node_sets: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Deck:
        deck = cls(list(_expanded_lines(path, path.parent, [])))
        owned, owner = [], ""
        for card in _cards(deck.lines):
            if card.keyword in _UNFOLLOWED or (
                card.keyword == "NODE" and card.settings.get("SYSTEM", "R").upper() != "R"
            ):
                raise InputError(
                    f"its *{card.keyword} makes nodes that cannot be rewritten; export it with every node listed"
                )
            if card.keyword in {"PART", "INSTANCE", "ENDPART", "ENDINSTANCE"}:
                owner = card.settings.get("PART" if card.keyword == "INSTANCE" else "NAME", "").upper()
            owned.append((owner, card))
        try:
            deck._add_cards(owned)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            raise InputError(
                f"its nodes or elements are damaged, or an element's node is missing ({error}); export it again"
            ) from None
        return deck

    def _add_cards(self, cards: Sequence[tuple[str, _Card]]) -> None:
        """Adds the nodes, elements and sets of these cards, each of which comes with the name of its part."""
        rows: dict[tuple[str, int], int] = {}
        for owner, card in cards:
            if card.keyword == "INSTANCE":
                if owner in self.placings:
                    raise InputError(
                        f"the part {owner} has several instances, which cannot each be deformed; flatten the deck"
                    )
                self.placings[owner] = _instance_move(card)
            if card.keyword == "NODE":
                for number, cells in card.rows:
                    rows[owner, int(cells[0])] = len(self.places)
                    self.node_lines.append(number)
                    self.places.append([*map(_number, cells[1:4]), 0.0, 0.0, 0.0][:3])
                    self.owners.append(owner)
        for owner, card in cards:
            if card.keyword == "NSET" and "GENERATE" not in card.settings:
                named = (rows.get((owner, int(cell))) for _, cells in card.rows for cell in cells if cell.isdecimal())
                self.node_sets.setdefault(card.settings["NSET"], []).extend(k for k in named if k is not None)
            kind = card.settings.get("TYPE", "").upper() if card.keyword == "ELEMENT" else ""
            if match := _SHEET.match(kind):
                names = _SHEETS
            else:
                match, names = _SOLID.match(kind), _SOLIDS
            # Beams, springs and connectors have no inside, and simply follow their nodes.
            if match and int(match[1]) in names and card.rows:
                numbers = np.array([cell for _, cells in card.rows for cell in cells], dtype=np.int64)
                nodes = numbers.reshape(-1, int(match[1]) + 1)[:, 1:]
                self.element_sets.setdefault(card.settings.get("ELSET", "ALL"), []).append(len(self.cells))
                self.cells.append(
                    (names[int(match[1])], np.reshape([rows[owner, k] for k in nodes.ravel().tolist()], nodes.shape))
                )

    def _moved(self, points: FloatArray, back: bool) -> FloatArray:
        """Returns the nodes moved from their parts into the assembly, or `back`."""
        points, owners = np.array(points, dtype=float).reshape(-1, 3), np.array(self.owners)
        for owner, move in self.placings.items():
            points[owners == owner] = (move.inverse() if back else move)(points[owners == owner])
        return points

    @property
    def points(self) -> FloatArray:
        """Returns where the nodes lie in the assembly, (nodes, 3)."""
        return self._moved(np.array(self.places), back=False)

    def with_points(self, points: FloatArray) -> bytes:
        """Returns the deck's text with its nodes at these places in the assembly."""
        lines = list(self.lines)
        for number, place in zip(self.node_lines, self._moved(points, back=True).tolist(), strict=True):
            text = lines[number].rstrip("\r\n")
            node, *cells = text.split(",")
            width = max(sum(bool(cell.strip()) for cell in cells[:3]), 3 if place[2] else 2)
            # CalculiX reads 20 characters of a number.
            lines[number] = (
                ",".join([node, *(f" {x:.12g}" for x in place[:width]), *cells[width:]]) + lines[number][len(text) :]
            )
        return "".join(lines).encode("latin-1")


def deck_text(mesh: Any) -> str:
    """Returns a deck of the nodes, elements and sets of a meshio mesh.

    Beside solid elements, those that only mark their faces are left out.
    """

    def listing(rows: Iterable[Any]) -> list[str]:
        # No line may hold more than 16 numbers.
        return [",\n".join(", ".join(map(str, row[k : k + 16])) for k in range(0, len(row), 16)) for row in rows]

    def set_lines(kind: str, name: str, numbers: IntArray) -> list[str]:
        rows = np.split(numbers, range(16, len(numbers), 16))
        return [f"*{kind}, {kind}={re.sub(r'[^A-Za-z0-9_-]', '_', name)}", *listing(rows)] if len(numbers) else []

    lines = [
        "*NODE, NSET=NALL",
        *(f"{k}, " + ", ".join(f"{x:.12g}" for x in row) for k, row in enumerate(mesh.points.tolist(), 1)),
    ]
    dim = max(block.dim for block in mesh.cells)
    starts = {}
    count = 1
    for k, block in enumerate(mesh.cells):
        if block.dim == dim:
            if block.type not in _TYPES:
                raise InputError(f"its {block.type} elements cannot be written as .inp; choose another `format`")
            starts[k], count = count, count + len(block.data)
            rows = np.column_stack([np.arange(starts[k], count), block.data + 1]).tolist()
            lines += [f"*ELEMENT, TYPE={_TYPES[block.type]}, ELSET=EALL", *listing(rows)]
    for name, nodes in mesh.point_sets.items():
        lines += set_lines("NSET", name, np.asarray(nodes) + 1)
    for name, blocks in mesh.cell_sets.items():
        lines += set_lines(
            "ELSET", name, np.concatenate([np.asarray(blocks[k], dtype=int) + start for k, start in starts.items()])
        )
    return "\n".join(lines) + "\n"
