import os
import shutil

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="package")
def chromium():
    """Not for the whole session, since Playwright's event loop would trouble the other tests."""
    names = [os.environ.get("TEST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=90_000)
    with pytest.MonkeyPatch.context() as monkeypatch, sync_playwright() as playwright:
        # Playwright keeps an event loop on this thread, which Django would take for async code.
        monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=program, args=QUIET)
        connections.close_all()  # those opened under that loop are its own


@pytest.fixture
def browser(chromium):
    """A test's pages and cookies end with it."""
    yield chromium
    for context in chromium.contexts:
        context.close()
