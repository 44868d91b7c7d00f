"""A real Chromium for the tests of pages. A test module takes the fixtures with `from browser import browser, page`."""

import os
import shutil
from contextlib import contextmanager

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Chromium must not call its makers, and sound must play without a sound card.
_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--mute-audio"),
)


def executable():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium(*flags):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable(), args=[*_FLAGS, *flags])
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def browser():
    """Ends with its module, because Playwright's event loop would get in the way of other tests' own."""
    if not executable():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs one of {', '.join(_NAMES)} on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A fresh tab. The test fails if a script throws, a dialog opens, or the console shows an error.

    `page.problems` lists those, for a test that expects some to check and clear. `page.requested` lists every address.
    """
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.problems, tab.requested = [], []
    tab.on("pageerror", lambda error: tab.problems.append(str(error)))
    tab.on("console", lambda message: tab.problems.append(message.text) if message.type == "error" else None)
    tab.on("dialog", lambda dialog: (tab.problems.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
    tab.on("request", lambda request: tab.requested.append(request.url))
    yield tab
    tab.close()
    assert not tab.problems
