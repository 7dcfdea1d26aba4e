import base64
import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from support import fins, mirror

import morphfield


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
