"""A real browser, for the tests of pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

LAPTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, or the file page.html. It must raise no error and ask for nothing."""
    tabs, troubles = {}, []

    def new_tab(device):
        tab = browser.new_page(**device, offline=True)
        for event in ("pageerror", "console"):
            tab.on(
                event, lambda trouble: troubles.append(trouble)
            )  # older Playwrights take no built-in method
        tab.on("request", lambda request: request.url.endswith("page.html") or troubles.append(request.url))
        return tab

    def opened(page=None, *, on_phone=False):
        if page:
            page.save(tmp_path / "page.html")
        if on_phone not in tabs:
            tabs[on_phone] = new_tab(PHONE if on_phone else LAPTOP)
        tabs[on_phone].goto((tmp_path / "page.html").as_uri())
        return tabs[on_phone]

    yield opened
    for tab in tabs.values():
        tab.close()
    assert not troubles
