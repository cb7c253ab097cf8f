"""Headless Chromium, and a static server on loopback."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import ROOT
from support.in_browser import QUIET_CHROMIUM, chromium


# Playwright keeps an event loop running, which other tests' `asyncio.run` must not meet.
@pytest.fixture(scope="module")
def browser():
    program = chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The notebook site's folder and address."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples" / "notebooks")
        import serve

        serve.build(folder)

    class Files(serve.IsolatedFiles):
        """As `make notebooks` serves them, but for one page that stands for any static host."""

        def end_headers(self):
            plain = self.path == "/blank.html"
            (SimpleHTTPRequestHandler if plain else serve.IsolatedFiles).end_headers(self)

        def log_message(self, *_):
            pass

    handler = functools.partial(Files, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(180_000)
        yield context.new_page()
