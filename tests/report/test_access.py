"""Reading a study's report: on paper, by keyboard, on a phone, and with objects hidden."""

import re
import zlib
from io import BytesIO

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from support import beans, by_id, may_skip_without

import morphfield
from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.report.drawn import light_shapes

needs_browser = pytest.mark.skipif(may_skip_without("chromium"), reason="needs chromium on the PATH")
BROKEN_WORDS = """() => [...document.querySelectorAll('td, th')].flatMap((cell) => [...cell.childNodes])
  .filter((node) => node.data).flatMap((node) => [...node.data.matchAll(/\\w+/g)].filter((word) => {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }))"""


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """The folder of a study of complexes, each a bean and a smaller one beside it."""
    folder = tmp_path_factory.mktemp("pairs")
    cohort = by_id({"_large": bean, "<small>": bean.moved(0.5 * bean.points + [0, 30, 0])} for bean in beans(4))
    morphfield.build(cohort, points=100, method="equal", jobs=1, output=folder)
    return folder


def picture_of(page, plot):
    chart = page.locator(f"#{plot}")
    chart.scroll_into_view_if_needed()
    page.wait_for_function("chart => chart._fullLayout && !waiting.has(chart)", arg=chart.element_handle())
    return np.array(Image.open(BytesIO(chart.screenshot())).convert("RGB")).astype(int)


def coloured(pixels):
    return int((np.ptp(pixels, axis=-1) > 40).sum())


def printed_views(pdf, height):
    """The opacity of each picture of this height in a PDF of chromium's."""
    header = rb"/Subtype /Image\s+/Width \d+\s+/Height (\d+)\s+/ColorSpace /DeviceGray[^>]*/Length (\d+)>> stream\n"
    streams = [pdf[at.end() : at.end() + int(at[2])] for at in re.finditer(header, pdf) if int(at[1]) == height]
    return [np.frombuffer(zlib.decompress(stream), np.uint8).reshape(height, -1) for stream in streams]


@needs_browser
def test_a_study_is_recoloured_thinned_out_worked_by_keyboard_and_printed(opened, pairs):
    page = opened(pairs, whole=False)
    before = picture_of(page, "subject-plot")
    for colouring, is_same in (("gap", False), ("place", True)):
        page.select_option("#subject-colour", colouring)
        assert (np.abs(picture_of(page, "subject-plot") - before).mean() < 0.3) == is_same
    assert not page.locator(".modebar-btn[data-title*='Download']").count()

    page.uncheck("#subjects .shown-objects input[value='0']")
    assert 0 < coloured(picture_of(page, "subject-plot")) < 0.5 * coloured(before)
    page.click("#subjects .shown-objects input[value='1']")
    assert page.locator(".shown-objects input[value='1']:checked").count() == 4
    page.check("#objects .shown-objects input[value='0']")
    picture_of(page, "complex-plot")
    assert page.locator("#complex-plot .legendtext").all_text_contents() == ["_large", "<small>"]

    picture_of(page, "score-plot")
    page.focus("#score-colour")
    page.keyboard.press("Tab")
    for id_ in morphfield.load(pairs).subjects.sort_values("mode_1").index:
        page.keyboard.press("ArrowRight")
        assert page.inner_text(".key-status").startswith(id_)
        page.keyboard.press("Enter")
        assert page.inner_text("#subject-name") == id_

    # The subject and the objects have been on screen, and the mode has not.
    views = printed_views(page.pdf(), 2 * 320)
    assert len(views) == 4 and all(0.01 < (view > 0).mean() < 0.9 for view in views)
    assert not page.locator(".printed-view, .on-paper").count()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375 and not page.evaluate(BROKEN_WORDS)


def test_the_figure_of_a_complex_has_a_key_and_hides_objects(pairs):
    def pixels_and_key(**options):
        figure = morphfield.plot.objects(pairs, views=["front"], **options)
        pyplot.close(figure)
        return figure.axes[0].images[0].get_array().astype(int), [text.get_text() for text in figure.legends[0].texts]

    (both, key), (small, small_key) = pixels_and_key(), pixels_and_key(hide="_large")
    assert key == ["_large", "<small>"] and small_key == ["<small>"]
    assert (both[..., 2] > both[..., 0]).any() and not (small[..., 2] > small[..., 0]).any() and small.any()
    with pytest.raises(InputError, match="leave at least one"):
        pixels_and_key(hide=key)


def test_a_light_copy_keeps_the_sides_of_a_thin_wall_apart():
    (bean,) = beans(1)
    centred = bean.points - bean.points.mean(axis=0)
    wall = Mesh.of(np.vstack([centred, 0.98 * centred]), np.vstack([bean.faces, bean.faces[:, ::-1] + len(centred)]))
    (light,) = light_shapes([wall], len(centred) // 2)
    assert len(light.points) < len(centred) and light.topology.piece_count == 2
