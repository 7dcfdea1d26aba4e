"""A study's objects, as entries of model.h5."""

import json
from dataclasses import asdict

from morphfield.correspondence.semilandmarks import Semilandmarks
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.hdf5 import Entries
from morphfield.storage.atlas import atlas_entries, model_entries, object_atlas, point_model
from morphfield.storage.medial import medial_entries, medial_model
from morphfield.storage.region import region_entries, stored_region
from morphfield.study.parts import StudyObject


def object_entries(name: str, item: StudyObject) -> Entries:
    grooming = {
        key: getattr(item.grooming, key)
        for key in (
            "labels",
            "piece",
            "instances",
            "open",
            "as_given",
            "as_landmarks",
            "names",
            "curve_points",
            "ends_at_edge",
            "jump_limit",
            "segment_name",
        )
    }
    return {
        "name": json.dumps(name),
        "points": item.points,
        **model_entries(item.model),
        "medial": item.medial and medial_entries(item.medial),
        "partners": item.partners,
        "semilandmarks": item.semilandmarks and asdict(item.semilandmarks),
        "region": item.region and region_entries(item.region),
        "reference": atlas_entries(item.atlas) | {"grooming": json.dumps(grooming)},
    }


def study_object(entries: Entries, shared_pose: bool) -> StudyObject:
    """Returns the object that `object_entries` stored, with no records or scores."""
    grooming, sliding = json.loads(entries["reference"]["grooming"]), entries.get("semilandmarks")
    return StudyObject(
        model=point_model(entries),
        points=entries["points"],
        atlas=object_atlas(entries["reference"], entries["cells"], shared_pose),
        grooming=GroomingSettings(
            **grooming | {key: tuple(grooming.get(key, ())) for key in ("labels", "names", "curve_points")}
        ),
        partners=entries.get("partners"),
        semilandmarks=sliding and Semilandmarks(**sliding | {"rule": sliding["rule"].decode()}),
        region=stored_region(entries["region"]) if "region" in entries else None,
        medial=medial_model(entries["medial"], entries["points"].shape[1]) if "medial" in entries else None,
    )
