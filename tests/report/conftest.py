import shutil

import pytest

PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1024, "height": 700}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def opened(browser):
    """Opens a folder's report. Any error in the console fails the test, and so does a page wider than a phone."""
    page, errors = browser.new_page(offline=True, viewport=DESKTOP), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)

    def open_report(folder, whole=True):
        page.set_viewport_size(PHONE)
        page.goto((folder / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.set_viewport_size(DESKTOP)
        assert page.inner_text("#finding").strip().endswith(".")
        for chart in page.query_selector_all(".plot:visible") if whole else ():
            chart.scroll_into_view_if_needed()
            page.wait_for_function("chart => chart._fullLayout", arg=chart)
        assert page.evaluate("document.documentElement.scrollWidth") <= DESKTOP["width"]
        return page

    yield open_report
    page.close()
    assert not errors
