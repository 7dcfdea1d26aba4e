"""From what the user pointed at to a list of subjects with ids."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from morphfield.errors import InputError
from morphfield.grooming.foreground import MOST_MERGED
from morphfield.io.folder import SUMMARY, read_summary
from morphfield.io.foreign import CELLPOSE_OUTLINES, foreign_kind
from morphfield.io.formats import EXTENSIONS, MANY_SPECIMENS, extension_of, read_specimens, without_extension
from morphfield.io.ids import bids_entities, id_key, subjects_named
from morphfield.io.landmarks.point_tables import may_hold_many
from morphfield.io.limits import check_subjects
from morphfield.io.medial.srep import SREP_HEADER
from morphfield.io.shapes import pictures, polygons
from morphfield.io.specimens import CLASS, Specimen
from morphfield.io.tables.table import TABLE_EXTENSIONS, Table, read_table
from morphfield.wording import listed, log

T = TypeVar("T")
NamedSubjects: TypeAlias = list[tuple[str, Path | Specimen]]
"""Subjects by their ids."""

# These hold the voxels of a header file beside them, or what it leaves out.
_COMPANIONS = (".raw", ".zraw", ".raw.gz", ".img", ".img.gz", ".mat", ".json")
# Pictures beside these were traced, and are not masks.
_TRACINGS = (".tps", ".asf", ".pts", ".roi", ".svg")


@dataclass(frozen=True)
class Found:
    """The subjects that the inputs hold, and what came with them."""

    files: dict[str, Any]  # by id: a path, a specimen of a file that holds many, or a path for each object
    passed_over: list[Path] = field(default_factory=list)  # in a folder, and of no kind that is read
    manifest: Table | None = None  # the table that listed the files, less its path column
    images: dict[str, Path] | None = None  # from its image column
    objects: tuple[str, ...] = ()  # from its columns of paths, if there are several


def find_subjects(
    inputs: Sequence[Path],
    match: str | None = None,
    table: Table | None = None,
    names: Sequence[str] = (),
    whole: bool = False,
) -> Found:
    """Returns the subjects in these files and folders, or in one table.

    `table` only helps to tell which field of a many-specimen file holds the ids. `names` choose among the structures,
    if each subject has a folder of them, or among the classes of annotations. With `whole`, a file of many
    instances is not opened, and counts as one.
    """
    is_one_folder = len(inputs) == 1 and inputs[0].is_dir()
    if is_one_folder and not match and (in_folders := _from_folders(inputs[0], names)):
        return in_folders
    if len(inputs) == 1 and inputs[0].is_file() and inputs[0].suffix.lower() in TABLE_EXTENSIONS:
        return _from_table(inputs[0], table)
    files, passed_over = [], []
    for path in inputs:
        if path.is_dir():
            entries = matching(path, match) if match else _entries(path)
            readable = (_cellpose_results(entries) if whole else []) or _subjects_among(entries)
            if not readable:
                raise InputError(_no_subjects_message(path, entries, match))
            files += readable
            known = {*(entries if whole and _cellpose_results(entries) else readable), path / SUMMARY}
            passed_over += [
                entry
                for entry in entries
                if entry not in known and entry.is_file() and not entry.name.lower().endswith(_COMPANIONS)
            ]
        elif path.exists():
            files.append(path)
        else:
            raise InputError(f"{path} does not exist; check the path")
    files = list({os.path.abspath(file): file for file in files}.values())  # noqa: PTH100 - a link keeps its own name
    check_subjects(len(files))
    if whole:
        ids = ids_of(files, match)
        return _as_found(list(zip(ids, files, strict=True)), passed_over, _sessions(inputs, ids))
    by_file = {file: _subjects_in_file(id_, file, table) for id_, file in zip(ids_of(files, match), files, strict=True)}
    # Among shapes, a table of several subjects' landmarks is for `landmarks`.
    tables = [
        file
        for file, file_subjects in by_file.items()
        if file.suffix.lower() == ".csv" and _are_landmarks(file_subjects)
    ]
    if len(files) - len(tables) >= 3:
        for file in tables:
            log.warning("passed over %s: it is a table of landmarks; it is not an outline", file)
            del by_file[file]
    if crowded := [file.name for file, held in by_file.items() if _are_instances(file, held)]:
        log.warning(
            "%s: many polygons are taken as independent subjects; if they are instances in an image, as cells are, "
            "use `label='each'`",
            listed(crowded, 3),
        )
    subjects = _of_classes([subject for file_subjects in by_file.values() for subject in file_subjects], names)
    return _as_found(subjects, passed_over, _sessions(inputs, [id_ for id_, _ in subjects]))


def _cellpose_results(entries: Sequence[Path]) -> list[Path]:
    """Returns Cellpose's masks among the entries, or for an image that has none, its outlines."""
    masks = [entry for entry in entries if without_extension(entry.name).lower().endswith("_cp_masks")]
    covered = {mask.with_name(without_extension(mask.name)[: -len("_cp_masks")] + CELLPOSE_OUTLINES) for mask in masks}
    return masks + [
        entry for entry in entries if entry.name.lower().endswith(CELLPOSE_OUTLINES) and entry not in covered
    ]


def _are_instances(file: Path, subjects: NamedSubjects) -> bool:
    """Returns whether a file has several polygons on one picture."""
    if extension_of(file.name) not in {".json", ".geojson", ".zip"}:
        return False
    traced = [item for _, item in subjects if isinstance(item, Specimen) and (item.mask or item.tracing.curves)]
    return max(Counter(item.names.get("file_name") for item in traced).values(), default=0) > MOST_MERGED


def _as_found(subjects: NamedSubjects, passed_over: list[Path], sessions: Table | None = None) -> Found:
    """Returns the subjects as `Found`. Without `sessions`, any columns that specimens came with become covariates."""
    check_subjects(len(subjects))
    files = with_unique_ids(subjects)
    rows = pd.DataFrame([item.columns if isinstance(item, Specimen) else {} for item in files.values()], dtype=object)
    rows = rows.fillna("").loc[:, lambda cells: (cells != "").any()]
    covariates = Table("the specimens' file", rows.assign(id=list(files))) if rows.size else None
    return Found(files, passed_over, sessions or covariates)


def _are_landmarks(subjects: NamedSubjects) -> bool:
    """Returns whether these are several specimens whose points are stated to be landmarks."""
    return len(subjects) > 1 and any(isinstance(item, Specimen) and item.tracing.is_stated for _, item in subjects)


def _of_classes(subjects: NamedSubjects, labels: Sequence[str]) -> NamedSubjects:
    """Returns the subjects of the classes that the labels name, and logs which are passed over."""
    classes = [
        item.columns.get(CLASS) if isinstance(item, Specimen) and item.is_annotation else None for _, item in subjects
    ]
    counts = Counter(name for name in classes if name is not None)
    wanted = {id_key(part) for text in labels for part in (text, *text.split(","))}
    others = {name: count for name, count in counts.items() if id_key(name) not in wanted}
    description = listed(
        [f"{count} of '{name}'" if name else f"{count} with no class" for name, count in others.items()], 20
    )
    if len(others) == len(counts):
        if any(not part.isdigit() and part != "all" for part in wanted) and any(counts):
            raise InputError(f"`label` names no class of these annotations, which are {description}; use one of those")
        if len(set(counts) - {""}) > 1 and not wanted:
            log.warning("the annotations are %s; all are subjects, and `label` chooses a class", description)
        return subjects
    if others:
        log.info("`label` passes over %s", description)
    return [subject for subject, name in zip(subjects, classes, strict=True) if name not in others]


def _from_table(path: Path, covariates: Table | None) -> Found:
    """Returns the subjects of a table that lists files, or else holds points."""
    fault = None
    try:
        table = read_table(path)
    except InputError as error:
        # Bare numbers have no header, and a table needs one.
        fault = error
    if not fault and (columns := _path_columns(table)):
        return _from_manifest(table, columns, path.parent)
    try:
        specimens = read_specimens(path)
    except InputError as error:
        raise fault or InputError(f"{path}: {error}") from None
    stated_id = specimens[0].names.get("id") if specimens[0].tracing.is_stated else ""
    return _as_found(_with_ids(stated_id or path.stem, path, specimens, covariates), [])


def _from_folders(folder: Path, names: Sequence[str]) -> Found | None:
    """Returns the subjects of a folder that has a subfolder for each, or None if it is not laid out so.

    Each subfolder has a file for each structure, as TotalSegmentator leaves them.
    """
    entries = _entries(folder)
    subfolders = [entry for entry in entries if entry.is_dir() and not read_summary(entry)]
    if len(subfolders) < 3 or _subjects_among(entries):
        return None
    files = {
        subfolder.name: {without_extension(path.name): path for path in _subjects_among(_entries(subfolder))}
        for subfolder in subfolders
    }
    counts = Counter(name for structures in files.values() for name in structures)
    shared = sorted(name for name, count in counts.items() if count > len(subfolders) / 2)
    chosen = [name for name in shared if id_key(name) in set(map(id_key, names))]
    if not shared:
        return None
    if not chosen and len(shared) > 1:
        raise InputError(
            f"each folder in {folder} holds several structures ({listed(shared, 30)}); choose with `label` or `match`"
        )
    chosen = chosen or shared
    rows = {
        id_: {name: structures[name] for name in chosen if name in structures}
        for id_, structures in files.items()
        if structures
    }
    return Found(rows, objects=tuple(chosen))


def _sessions(inputs: Sequence[Path], ids: Sequence[str]) -> Table | None:
    """Returns the rows of a BIDS tree's sessions.tsv files by the ids of their scans, or None if it has none."""
    rows = {}
    paths = (path for folder in inputs if folder.is_dir() for path in sorted(folder.glob("sub-*/sub-*_sessions.tsv")))
    for path in paths:
        table = read_table(path)
        for session, row in table.cells.set_index(table.required_column("session_id")).iterrows():
            rows[path.parent.name.removeprefix("sub-"), session.removeprefix("ses-")] = row.to_dict()
    if not rows:
        return None
    scans = [rows.get((entities.get("sub", ""), entities.get("ses", "")), {}) for entities in map(bids_entities, ids)]
    return Table("sessions.tsv", pd.DataFrame(scans, dtype=object).fillna("").assign(id=list(ids)), "\t")


def _visible(path: Path) -> bool:
    return not any(part.startswith((".", "~$")) or part == "__MACOSX" for part in path.parts)


def matching(folder: Path, pattern: str) -> list[Path]:
    """Returns the visible paths in a folder that match. A pattern with no slash is looked for at any depth."""
    pattern = pattern.replace("\\", "/").removeprefix("./")
    try:
        paths = list(folder.glob(pattern) if "/" in pattern else folder.rglob(pattern))
    except (ValueError, NotImplementedError):
        raise InputError(f"'{pattern}' is not a pattern within {folder}; use one such as '*/mri/aseg.mgz'") from None
    paths = sorted(path for path in paths if _visible(path.relative_to(folder)))
    # Earlier results hold files like the inputs, and count only where nothing else matches.
    results = {
        parent
        for parent in {ancestor for path in paths for ancestor in path.parents}
        if folder in parent.parents and read_summary(parent)
    }
    return [path for path in paths if not results.intersection(path.parents)] or paths


def _entries(folder: Path) -> list[Path]:
    """Returns what is directly in a folder or, for a BIDS tree, its segmentations."""
    entries = sorted(entry for entry in folder.iterdir() if _visible(Path(entry.name)))
    if not any(entry.is_dir() and entry.name.startswith("sub-") for entry in entries):
        return entries
    segmentations = _subjects_among(
        [path for end in ("dseg", "mask") for path in matching(folder, f"sub-*/**/*_{end}.*")]
    )
    scans = [tuple(bids_entities(without_extension(path.name)).items()) for path in segmentations]
    if len(set(scans)) < len(scans):
        repeated = [path.name for path, scan in zip(segmentations, scans, strict=True) if scans.count(scan) > 1]
        raise InputError(f"{folder} has several segmentations of one scan ({listed(repeated, 3)}); choose with `match`")
    return segmentations or entries


def _subjects_among(entries: list[Path]) -> list[Path]:
    """Returns the files among these entries that hold shapes, and the headers of any s-rep folders."""
    files = {entry: extension_of(entry.name) for entry in entries if not entry.is_dir()}
    kinds = Counter(files.values())
    picture_count = sum(kinds[extension] for extension in pictures.EXTENSIONS)
    other_count = (
        sum(kinds.values())
        - picture_count
        - sum(kinds[extension] for extension in ("", ".txt", ".zip", ".json", ".dcm"))
    )
    # Beside shapes of another kind, pictures are textures, photographs or screenshots.
    traced = (
        any(kinds[extension] for extension in _TRACINGS)
        or (other_count >= max(picture_count / 4, 3) and other_count > kinds[".csv"])
        or other_count >= max(picture_count, 3)
    )

    def is_shape(path: Path, extension: str) -> bool:
        if extension == ".json":
            with path.open("rb") as file:
                start = file.read(4096)
            return any(key in start for key in (b'"markups"', *polygons.KEYS)) and b'"morphfield"' not in start[:80]
        if path.name.endswith("_world.particles"):
            return path.with_name(path.name.replace("_world.", "_local.")) not in files
        if extension == ".dcm":
            return not other_count and not picture_count
        return bool(extension) and extension not in pictures.EXTENSIONS

    shapes = {path for path, extension in files.items() if is_shape(path, extension)}
    traced = traced or any(files[path] in {".json", ".geojson"} for path in shapes)
    # A JPEG counts only where no other file has its name, so the lossless pictures come first.
    passes = () if traced else (False, True)
    for is_lossy in passes:
        stems = {path.with_name(without_extension(path.name)) for path in shapes if files[path] != ".txt"}
        shapes |= {
            path
            for path, extension in files.items()
            if extension in pictures.EXTENSIONS
            and extension.startswith(".jp") == is_lossy
            and path.with_suffix("") not in stems
        }
    return sorted(shapes) + [
        entry / SREP_HEADER for entry in entries if entry.is_dir() and (entry / SREP_HEADER).is_file()
    ]


def _no_subjects_message(folder: Path, entries: list[Path], match: str | None) -> str:
    """Returns the message for a folder in which no subject was found."""
    if match:
        return f"nothing that can be read in {folder} matches '{match}'; the pattern starts inside that folder"
    if subfolders := [entry.name for entry in entries if entry.is_dir()]:
        return (
            f"{folder} has no shapes directly inside it; name one of its folders ({listed(subfolders)}), "
            "or say which files with `match`, such as '*/mri/aseg.mgz'"
        )
    if foreign := next((entry for entry in entries if foreign_kind(entry.name)), None):
        return f"{foreign}: {foreign_kind(foreign.name)}"
    return f"{folder} has no files that can be read; the kinds are {', '.join(EXTENSIONS)}"


def ids_of(files: Sequence[Path], match: str | None = None) -> list[str]:
    """Returns each file's id: its name, or where names repeat across folders, the part of the path that differs."""
    names = [re.sub(r"_(local|world)\.particles$", ".particles", file.name) for file in files]
    names = [without_extension(name) or file.absolute().parent.name for name, file in zip(names, files, strict=True)]
    if len(files) == 1 and match and "/" in match and "*" not in match.rpartition("/")[2]:
        wildcard_parts = [
            part for part, pattern in zip(files[0].parts[::-1], match.split("/")[::-1], strict=False) if "*" in pattern
        ]
        return ["_".join(wildcard_parts[::-1]) or names[0]]
    if len(set(map(id_key, names))) == len(names):
        return names
    paths = [[*file.absolute().parent.parts, name] for file, name in zip(files, names, strict=True)]
    for end in (0, -1):
        while all(len(parts) > 1 and parts[end] == paths[0][end] for parts in paths):
            for parts in paths:
                del parts[end]
    return ["_".join(parts) for parts in paths]


def _subjects_in_file(id_: str, path: Path, table: Table | None) -> NamedSubjects:
    """Returns the subjects in a file. One that cannot be read stays one subject, later left out with the cause."""
    try:
        extension = extension_of(path.name)
        specimens = (
            read_specimens(path) if extension in MANY_SPECIMENS or (extension == ".csv" and may_hold_many(path)) else []
        )
    except (InputError, OSError):
        specimens = []
    if len(specimens) > 1 or any(
        specimen.tracing.is_stated or any(specimen.columns.values()) for specimen in specimens
    ):
        return _with_ids(id_, path, specimens, table)
    return [(id_, path)]


def _with_ids(id_: str, path: Path, specimens: Sequence[Specimen], table: Table | None) -> NamedSubjects:
    """Returns the specimens of a file with their ids. A lone one has the file's."""
    if len(specimens) == 1:
        return [(id_, replace(specimens[0], path=path))]
    fields = {key: [specimen.names[key].strip() for specimen in specimens] for key in specimens[0].names}
    fields = {key: names for key, names in fields.items() if all(names) and len(set(map(id_key, names))) == len(names)}

    def merit(key: str) -> tuple[int, bool]:
        """Ranks a field as the source of ids. Running numbers say less than names, and match a table by chance."""
        columns = [] if table is None else [list(cells) for _, cells in table.cells.items()]
        matches = max((len(set(subjects_named(cells, fields[key])) - {None}) for cells in columns), default=0)
        is_count = 2 * sum(map(str.isdigit, fields[key])) > len(specimens)
        return (matches // 2 if is_count else matches), not is_count

    names = [f"{id_}_{number:0{len(str(len(specimens)))}}" for number in range(1, len(specimens) + 1)]
    if fields:
        best = max(fields, key=merit)
        names = fields[best]
        if len(specimens[0].names) > 1:
            log.info("%s: ids are in the field %s", path, best)
    return [(name, replace(specimen, path=path)) for name, specimen in zip(names, specimens, strict=True)]


def with_unique_ids(subjects: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Returns the subjects by id. Two whose ids are alike by `id_key` are refused."""
    groups = defaultdict(list)
    for id_, item in subjects:
        groups[id_key(id_)].append((id_, item))
    for group in groups.values():
        if len(group) > 1:
            first, second = (item.path if isinstance(item, Specimen) else item for _, item in group[:2])
            raise InputError(f"{first} and {second} both have the id '{group[0][0]}'; rename or remove one")
    return dict(group[0] for group in groups.values())


def _path_columns(table: Table) -> list[str]:
    """Returns the column `path`, or else each column that names files of shapes, for an object of its own."""
    if column := table.column("path"):
        return [column]
    return [
        name
        for name, cells in table.cells.items()
        if name.casefold() not in {"id", "image"} and 2 * sum(map(bool, map(extension_of, cells))) > len(cells)
    ]


def _from_manifest(table: Table, columns: list[str], folder: Path) -> Found:
    """Returns the subjects that a table lists in these columns, whose paths start at `folder`."""
    cells = table.cells
    id_column, image_column = table.column("id"), table.column("image")

    def files_in(column: str) -> list[Path | None]:
        return [folder / cell.replace("\\", "/") if cell else None for cell in cells[column]]

    names = [re.sub(r"(?i)^(path|file)[_ .-]|[_ .-](path|file)$", "", column) for column in columns]
    if len(set(map(id_key, names))) < len(names):
        raise InputError(f"{table.name} has two columns of paths for one object ({listed(columns)}); rename one")
    rows = [
        {name: file for name, file in zip(names, files, strict=True) if file}
        for files in zip(*map(files_in, columns), strict=True)
    ]
    if not all(rows) or (id_column and (cells[id_column] == "").any()):
        raise InputError(f"{table.name} has a row with no id or no path; complete or remove it")
    first_files = [next(iter(row.values())) for row in rows]
    ids = list(cells[id_column]) if id_column else ids_of(first_files)
    first_by_id = with_unique_ids(zip(ids, first_files, strict=True))
    images = (
        {id_: file.absolute() for id_, file in zip(ids, files_in(image_column), strict=True) if file}
        if image_column
        else {}
    )
    covariates = cells.drop(columns=[used for used in (*columns, id_column, image_column) if used]).assign(id=ids)
    found = Found({**first_by_id}, [], replace(table, cells=covariates), images or None)
    return replace(found, files=dict(zip(ids, rows, strict=True)), objects=tuple(names)) if len(names) > 1 else found
