import pytest
from browser import DESKTOP, Site, launch
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(chromium):
    """It fails on an error in the script, and on a request to anywhere else."""
    page, faults = chromium.new_page(viewport=DESKTOP, timezone_id="Asia/Tokyo", locale="en-GB"), []
    ours = ("http://127.0.0.1:", "blob:http://127.0.0.1:", "data:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda each: each.url.startswith(ours) or faults.append(each.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def site(terrace, tmp_path):
    (site := Site(terrace, tmp_path)).start()
    yield site
    site.close()
