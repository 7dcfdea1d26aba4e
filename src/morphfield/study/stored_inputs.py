"""A study's own subjects, read again by the intake that built it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from morphfield.cohort.instances import instances_in
from morphfield.cohort.prepare import Rules, prepare
from morphfield.cohort.source import SIDES, Source
from morphfield.cohort.sources import Sources
from morphfield.cohort.spaces import in_space
from morphfield.errors import InputError
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.instances import Instance
from morphfield.study.study import Study


def recorded_files(study: Study, id_: str) -> dict[str, Path]:
    """Returns by object the file that a subject came from, whether it is in the model or was left out.

    A relative path leads from the folder that the study was built in, or else from the present one.
    """
    if id_ in study.excluded:
        names = study.excluded[id_].file.split("; ")
        names = names if len(names) == len(study.objects) else [study.excluded[id_].file] * len(study.objects)
    else:
        number = study.row_numbers[id_]
        names = [item.records[number].file for item in study.objects.values()]
    folder = Path(study.provenance.working_folder or "")
    is_elsewhere = folder != Path.cwd() and all(name and (folder / name).exists() for name in names)
    return {key: folder / name if is_elsewhere else Path(name) for key, name in zip(study.objects, names, strict=True)}


def recorded_place(study: Study, id_: str) -> str:
    """Returns the files that a subject came from, for a message. It is empty if there were none."""
    if id_ not in study.transforms and id_ not in study.excluded:
        return ""
    return ", ".join(sorted({str(path) for path in recorded_files(study, id_).values() if path.name}))


def stored_source(study: Study, id_: str, item: Any = None) -> Source | None:
    """Returns the source of a subject: this `item`, or else its recorded files. None if those are gone."""
    side = SIDES.index(id_.rpartition("_")[2]) if study.is_paired else None
    if study.has_instances:
        return _stored_instance(study, id_, item)
    if item is not None:
        return Source(id_, Path(item) if isinstance(item, str) else item, side)
    files = recorded_files(study, id_)
    if not all(path.name and path.exists() for path in files.values()):
        return None
    if len(set(files.values())) > 1:
        return Source(id_, files, side)
    path = next(iter(files.values()))
    if path.is_file():
        with suppress(InputError):
            specimens = Sources.of(path).subjects
            matches = [specimen.item for specimen in specimens if specimen.id == id_ or len(specimens) == 1]
            return Source(id_, matches[0], side) if matches else None
    return Source(id_, path, side)


def _stored_instance(study: Study, id_: str, item: Any) -> Source | None:
    """Returns the source of an instance, from this `item` for its image or else from its recorded file."""
    image = str(study.covariates.at[id_, "image"])
    item = next(iter(recorded_files(study, id_).values())) if item is None else item
    if not isinstance(item, str | Path):
        found = _by_id(image, item)
    elif (path := Path(item)).name and path.exists():
        status = path.stat()
        # A COCO file holds many images, and names them itself.
        is_shared = path.suffix.lower() == ".json" and image not in path.stem
        stamp = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size)
        found = _in_file("", path, stamp) if is_shared else {}
        found = found if id_ in found else _in_file(image, path, stamp)
    else:
        return None
    return Source(id_, found[id_]) if id_ in found else None


def _by_id(image: str, item: Any) -> dict[str, Instance]:
    return {instance.id: instance for instance in instances_in(Source(image, item)).instances}


@lru_cache(maxsize=1024)
def _in_file(image: str, path: Path, stamp: tuple[int, ...]) -> dict[str, Instance]:
    """Returns a file's instances by id. It is read again only if its `stamp` has changed."""
    return _by_id(image, path)


def rules_of(study: Study) -> Rules:
    """Returns the rules that give each subject whole, and in the study's space."""
    is_completed = "uncertainty" in study.maps
    groomings = {
        name: replace(item.grooming, all_labels=True, fragment=is_completed) for name, item in study.objects.items()
    }
    return Rules(groomings, space=study.space.space)


def read_again(source: Source, rules: Rules, scale: float) -> Subject | Excluded:
    """Returns the subject with its file's own numbers times `scale`."""
    subject = prepare(source, rules)
    if isinstance(subject, Excluded):
        return subject
    factor = scale / subject.coordinates.scale
    return in_space(rules.space, subject).changed(lambda _, groomed: groomed.scaled(factor))
