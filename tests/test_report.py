import base64
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from support import beans, fins, mirror

import morphfield


@pytest.fixture(scope="module")
def medial_study(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("report"), pd.DataFrame({"id": list("0123"), "group": list("abab")})
    morphfield.build(beans(4), table=table, points=200, medial=True, output=folder)
    return folder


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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("study", ["fin_study", "medial_study"])
def test_the_page_draws_its_figures_in_a_browser(request, tmp_path, study):
    from playwright.sync_api import sync_playwright

    folder, errors = request.getfixturevalue(study), []
    morphfield.sample(folder, output=tmp_path)
    has_ink = "canvas => canvas.getContext('2d').getImageData(0, 0, 480, 360).data.some(Boolean)"
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)

        page.goto((folder / "report.html").as_uri())
        page.select_option("#mode-choice", "1")
        page.fill("#mode-score", "-3")
        shown = page.evaluate("document.getElementById('mode-plot').data.at(-1).x")
        np.testing.assert_allclose(shown, morphfield.load(folder).model.instance([0, -3])[:, 0], atol=0.01)
        page.select_option("#score-colour", label="group")
        assert page.locator("#score-plot .legend .traces").count() == 2
        page.click("figure[data-subject='2']")
        assert page.inner_text("#subject-name") == page_data(folder)["drawn"][2]["id"]
        page.wait_for_function(has_ink, arg=page.query_selector("figure[data-subject='2'] canvas"))

        assert page.locator("#medial .js-plotly-plot").count() == (3 if study == "medial_study" else 0)

        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_function(has_ink, arg=page.query_selector("canvas"))
    assert not errors
