"""What a build or a fit does otherwise when its subjects are instances."""

from collections.abc import Sequence
from dataclasses import replace

from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.source import Source
from morphfield.correspondence.learning import Learned
from morphfield.correspondence.outlines.matcher import OutlineMatcher
from morphfield.correspondence.outlines.places import AUTO_POINTS
from morphfield.covariates.persons import IMAGE
from morphfield.geometry.outline import Outline
from morphfield.grooming.subject import Subject
from morphfield.io.instances import Instance
from morphfield.options.commands import ModelOptions
from morphfield.options.groups import Settings
from morphfield.study.records import MANY_INSTANCES
from morphfield.study.study import Study
from morphfield.wording import log


def settings_for_many(
    settings: Settings, sources: Sequence[Source], sample: Sequence[Subject], options: ModelOptions
) -> Settings | None:
    """Returns the settings for closed outlines by the thousand, or None if the cohort is not of that kind."""
    count = sum(isinstance(source.item, Instance) and not source.item.fault for source in sources)
    shape = next(iter(sample[0].shapes.values()))
    is_guided = options.symmetry is not None or any(subject.image for subject in sample)
    if count <= MANY_INSTANCES or not (isinstance(shape, Outline) and shape.closed) or is_guided:
        return None
    log.info("there are over %d instances, so their points go at equal steps from the best start", MANY_INSTANCES)
    return replace(settings, method="equal", points=settings.points or AUTO_POINTS[0])


def quickened(learned: Learned) -> Learned:
    """Returns the correspondence with a matcher that takes later outlines at equal steps from their best start."""
    ((name, item),) = learned.objects.items()
    assert isinstance(item.atlas.matcher, OutlineMatcher)
    atlas = replace(item.atlas, matcher=replace(item.atlas.matcher, is_quick=True))
    return replace(learned, objects={name: replace(item, atlas=atlas)})


def as_enrolled(study: Study, enrolment: Enrolment) -> Study:
    """Returns the models for new subjects, which may be instances where the study's are not, or the reverse."""
    instances = enrolment.empty_images is not None
    objects = {
        name: replace(item, grooming=replace(item.grooming, instances=instances))
        for name, item in study.objects.items()
    }
    person = study.settings.person
    if instances and person not in enrolment.covariates:
        person = IMAGE
    return replace(study, objects=objects, settings=replace(study.settings, person=person))
