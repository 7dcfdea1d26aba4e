"""Sources that are the instances in images, and what is said of those that are left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from morphfield.cohort.reading import read_item
from morphfield.cohort.source import Source
from morphfield.cohort.sources import Sources
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.grooming.instances import CUT_BY_THE_EDGE
from morphfield.io.discovery import with_unique_ids
from morphfield.io.formats import needs_native_reader
from morphfield.io.instances import Instance, Instances, image_name, instances_of, read_instances
from morphfield.io.limits import check_subjects
from morphfield.options.groups import Progress
from morphfield.wording import counted, listed, log


def instances_in(source: Source) -> Instances:
    """Returns the instances of one image. One that cannot be read stays one subject, later left out with the cause."""
    try:
        if isinstance(source.item, Path):
            return read_instances(source.id, source.item)
        return instances_of(source.id, *read_item(source.item))
    except InputError as error:
        return _unread(source, str(error))


def _unread(source: Source, cause: str) -> Instances:
    return Instances([source.id], [Instance(source.id, "", fault=cause, path=next(iter(source.paths), None))])


def split(images: Sources, progress: Progress | None, may_be_empty: bool) -> tuple[Sources, list[str]]:
    """Returns a source for each instance in these images, and the names of all images, the empty ones too.

    Each image is read once.
    """
    if any(isinstance(source.item, Mapping) and len(source.item) > 1 for source in images.subjects):
        raise InputError("`label='each'` takes one file for each image, and these have several; choose with `match`")
    files = [
        Source(source.id, next(iter(source.item.values()))) if isinstance(source.item, Mapping) else source
        for source in images.subjects
    ]
    if images.manifest is None:
        files = [replace(source, id=image_name(source.id)) for source in files]
    with Runner(1, progress) as runner:
        outcomes = runner.guarded("Finding instances", instances_in, files, any(map(needs_native_reader, images.paths)))
    crashed = "it is damaged or too large, and crashed the process that had it; export it again"
    found = [outcome or _unread(source, crashed) for source, outcome in zip(files, outcomes, strict=True)]
    check_subjects(sum(len(held.instances) for held in found))
    rows = list(zip(files, found, strict=True))
    names = list(with_unique_ids((name, source.name) for source, held in rows for name in held.images))
    instances = [instance for held in found for instance in held.instances]
    with_unique_ids((instance.id, f"instance {instance.name} of {instance.image}") for instance in instances)
    if not (instances or may_be_empty):
        raise InputError(f"there is no instance in {listed(names)}; check the segmentation")
    _say_what_was_read(rows, instances, names)
    sources = [Source(instance.id, instance) for instance in sorted(instances, key=lambda instance: instance.id)]
    return replace(images, subjects=sources, objects=()), names


def _say_what_was_read(
    rows: Sequence[tuple[Source, Instances]], instances: Sequence[Instance], images: Sequence[str]
) -> None:
    empty = sorted(set(images) - {instance.image for instance in instances})
    count = counted(sum(bool(instance.name) for instance in instances), "instance")
    of_empty = f" ({len(empty)} empty: {listed(empty)})" if empty else ""
    log.info("found %s in %s%s", count, counted(len(images), "image"), of_empty)
    if 2 * (cut := sum(instance.fault == CUT_BY_THE_EDGE for instance in instances)) > len(instances):
        log.warning("an image's edge cuts %d of them, and large ones most often, so the rest may not be typical", cut)
    if others := sum(held.others for _, held in rows):
        log.info("passed over %s, such as a point, a crowd or a region around cells", counted(others, "annotation"))
    if unsized := [source.name for source, held in rows if not held.knows_edges]:
        log.warning(
            "%s: the image's size is unknown, so instances that its right or lower edge cuts are kept; put the image "
            "beside the file, under the same name",
            listed(unsized, 3),
        )
    if len(classes := Counter(instance.kind for instance in instances if instance.kind)) > 1:
        kinds = listed([f"{number} of '{name}'" for name, number in classes.items()], 20)
        log.warning("the instances are %s; all are subjects, and `where='class=NAME'` chooses a class", kinds)
