import base64
import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from support import beans, by_id, fins, mirror

import morphfield
from morphfield.analysis.quality import FLOATING
from morphfield.geometry.arrays import lengths


def page_data(folder):
    def unpack(entry):
        if "packed" not in entry:
            return entry
        return np.frombuffer(base64.b64decode(entry["base64"]), entry["packed"].lower()) * entry["step"]

    page = (folder / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1], object_hook=unpack)


def tags_of(folder):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((folder / "report.html").read_text(encoding="utf-8"))
    return tags


def test_the_report_holds_the_model_the_covariates_and_both_sets_of_curves(fin_study):
    study, data = morphfield.load(fin_study), page_data(fin_study)
    np.testing.assert_allclose(data["mean"] + 3 * data["modes"][1], study.model.instance([0, 3]).ravel(), atol=0.01)
    assert [(column["name"], column["continuous"]) for column in data["columns"][:2]] == [
        ("group", False),
        ("age", True),
    ]
    assert data["quality"]["generalisation"] == study.quality.generalisation.tolist()
    assert data["qualityOfEqual"] != data["quality"] and len(data["drawn"]) == 10


def test_the_report_loads_nothing_from_elsewhere(fin_study):
    links = [
        value for _, attributes in tags_of(fin_study) for name, value in attributes.items() if name in {"src", "href"}
    ]
    assert links and all(link.startswith(("#", "data:")) for link in links)


def test_a_flipped_subject_comes_first_and_names_stay_text(tmp_path):
    name = "</script><img src=x>"
    subjects = {f"s{k}": outline for k, outline in enumerate(fins(6))} | {name: mirror(fins(1)[0])}
    table = pd.DataFrame({"id": list(subjects), name: name})
    morphfield.build(subjects, table=table, mirror="never", output=tmp_path)
    assert page_data(tmp_path)["drawn"][0]["id"] == name
    assert "img" not in {tag for tag, _ in tags_of(tmp_path)}


def test_a_mirrored_subject_is_drawn_mirrored_back_and_each_card_says_why_it_is_there(tmp_path):
    morphfield.build(by_id([*fins(6), mirror(fins(7)[6])]), output=tmp_path)
    turns = np.array([each["toOwn"] for each in page_data(tmp_path)["drawn"]])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<i>drawn mirrored back") == 1 and np.allclose(np.linalg.det(turns), 1)
    assert page.count("(the limit is 1)") == 7


def test_what_a_fit_misses_is_marked_on_the_input(tmp_path):
    spiked = fins(1)[0].resampled(400)
    spiked = spiked.moved(spiked.points + 8 * (np.arange(400) == 100)[:, None] * spiked.vertex_normals)
    morphfield.build(by_id([*fins(5), spiked]), points=40, method="equal", output=tmp_path)
    drawn = {each["id"]: each for each in page_data(tmp_path)["drawn"]}
    missed = drawn["s05"]["gaps"] > drawn["s05"]["missed"]
    assert 0 < missed.mean() < 0.1


def test_points_that_bridge_a_pit_get_a_note_and_are_marked(tmp_path):
    *sound, pitted = beans(5)
    top = pitted.points[pitted.points[:, 2].argmax()]
    pitted = pitted.moved(pitted.points - np.exp(-((lengths(pitted.points - top) / 3) ** 4))[:, None] * [0, 0, 12])
    study = morphfield.build(by_id([*sound, pitted]), points=600, method="equal", jobs=1, output=tmp_path)
    assert [FLOATING in note for note in study.subjects.note] == [False] * 4 + [True]
    first, *others = page_data(tmp_path)["drawn"]
    assert first["id"] == "s04" and first["floating"] and not any(other["floating"] for other in others)
    assert lengths(study.points["s04"][first["floating"]] - top).max() < 12
    assert "Some points float far off s04" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_medial_modes_run_the_way_of_the_point_modes(medial_study):
    data = page_data(medial_study)
    low, _, high = (np.ptp(each.reshape(-1, 3), axis=0) for each in data["medial"][0]["geodesics"][0])
    first, last = (np.ptp((data["mean"] + score * data["modes"][0]).reshape(-1, 3), axis=0) for score in (-2, 2))
    assert (high - low) @ (last - first) > 0
