"""Headless Chromium, and a plain static server on loopback."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import ROOT, unavailable

QUIET_START = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUIET_START += ["--no-first-run", "--disable-component-update", "--disable-sync"]
# Nothing but the test's own server can be reached.
QUIET_START += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class SilentFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


# Playwright keeps an event loop running, which other tests' `asyncio.run` must not meet.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        unavailable("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_START)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The notebook site's folder and address."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples" / "notebooks")
        import serve

        serve.build(folder)
    handler = functools.partial(SilentFiles, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(180_000)
        yield context.new_page()
