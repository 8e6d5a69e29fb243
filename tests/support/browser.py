"""Real Chromium, for the tests that need it."""

from contextlib import contextmanager

import pytest

from course_tools.slides.command import find_browser

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def needs_chromium(test):
    reason = "needs Chromium or Chrome, on PATH or named in CHROMIUM"
    return pytest.mark.integration(pytest.mark.skipif(not find_browser(), reason=reason)(test))


@contextmanager
def chromium_page(offline=False):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=find_browser(), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=offline)
        page.set_default_timeout(120_000)
        yield page
