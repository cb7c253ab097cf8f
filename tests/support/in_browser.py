"""Runs JavaScript, or Python in Pyodide, in a real browser.

No driver is needed: the browser is started on a page of a loopback server, and posts its result.
"""

import contextlib
import functools
import io
import json
import mimetypes
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import ROOT, unavailable
from support.in_pyodide import site_packages

BROWSERS = ("chromium", "firefox", "webkit")
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUIET_CHROMIUM += ["--no-first-run", "--disable-component-update", "--disable-sync"]
# Nothing but the test's own server can be reached.
QUIET_CHROMIUM += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# Firefox resolves no name at all, so it too reaches only the server.
QUIET_FIREFOX = 'user_pref("network.dns.disabled", true);'

PAGE = """<!doctype html><script type="module">
const post = (outcome) => fetch("/result", { method: "POST", body: JSON.stringify(outcome) });
const inWorker = () => new Promise((resolve, reject) => {
    const worker = new Worker("/worker.mjs", { type: "module" });
    worker.onmessage = ({ data }) => (data.error ? reject(data.error) : resolve(data.result));
    worker.onerror = (event) => reject(event.message);
});
(IN_WORKER ? inWorker() : import("/job.mjs").then((job) => job.default())).then(
    (result) => post({ result }), (error) => post({ error: `${error}` }));
</script>"""
WORKER = """import job from "/job.mjs";
job().then((result) => postMessage({ result }), (error) => postMessage({ error: `${error}` }));"""
PYTHON_JOB = """import { loadPyodide } from "/node_modules/pyodide/pyodide.mjs";
const bytes = async (name) => new Uint8Array(await (await fetch(name)).arrayBuffer());
export default async function () {
    const [pyodide, packages] = await Promise.all([loadPyodide(), bytes("/packages.zip")]);
    pyodide.unpackArchive(packages, "zip", { extractDir: pyodide.site_packages });
    for (const name of NAMES) pyodide.FS.writeFile(name, await bytes(name));
    return JSON.parse(await pyodide.runPythonAsync(PROGRAM));
}"""


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or unavailable(
        f"there is no {names[0]} on the PATH"
    )


def chromium():
    return _program("chromium", "chromium-browser", "google-chrome")


def _command(browser, profile):
    if browser == "chromium":
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)
        options = ["--headless", "--remote-debugging-port=0", f"--user-data-dir={profile}"]
        return [chromium(), *options, *QUIET_CHROMIUM, *as_root]
    if browser == "firefox":
        Path(profile, "user.js").write_text(QUIET_FIREFOX)
        return [_program("firefox", "firefox-esr"), "--headless", "--profile", profile]
    # WebKitGTK's own small browser is not on the PATH, and has no headless mode.
    found = map(str, Path("/usr/lib").glob("*/webkit*gtk-*/MiniBrowser"))
    return [_program("xvfb-run"), "--auto-servernum", _program("MiniBrowser", *found)]


def run_javascript(browser, job, files=None, *, isolated=False, in_worker=False, seconds=600):
    """Gives the awaited result of the default export of the module whose text is `job`.

    `files` maps names to the text, bytes or path that the server gives for them.
    """
    page = PAGE.replace("IN_WORKER", json.dumps(in_worker))
    served = {"index.html": page, "worker.mjs": WORKER, "job.mjs": job, **(files or {})}
    outcomes = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            body = served.get(name, ROOT / name if name.startswith("node_modules/") else None)
            if body is None or (isinstance(body, Path) and not body.is_file()):
                return self.send_error(404)
            body = body.read_bytes() if isinstance(body, Path) else body
            self.answer(body.encode() if isinstance(body, str) else body, name)

        def do_POST(self):
            outcomes.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer(b"", "")

        def answer(self, body, name):
            self.send_response(200)
            self.send_header("Content-Type", mimetypes.guess_type(name)[0] or "text/plain")
            self.send_header("Content-Length", str(len(body)))
            for header in ISOLATION.items() if isolated else ():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        command = [*_command(browser, profile), f"http://127.0.0.1:{server.server_port}/index.html"]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        env = os.environ | {"HOME": profile, "TMPDIR": profile}
        with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
            try:
                outcome = outcomes.get(timeout=seconds)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                server.shutdown()
    if "error" in outcome:
        raise RuntimeError(outcome["error"])
    return outcome.get("result")


@functools.cache
def _packages():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packages:
        for folder, package in [(site_packages(), "numpy"), (ROOT / "python", "tenvoy")]:
            for path in (folder / package).rglob("*"):
                unneeded = {"tests", "__pycache__", "_native.abi3.so"}
                if path.is_file() and unneeded.isdisjoint(path.relative_to(folder).parts):
                    packages.write(path, path.relative_to(folder))
    return archive.getvalue()


def run_python(browser, program, files=None, **options):
    """Runs `program` with NumPy and this checkout's tenvoy, and `files` in its folder.

    Its last expression is JSON text, whose value this gives.
    """
    files = files or {}
    job = PYTHON_JOB.replace("NAMES", json.dumps([*files])).replace("PROGRAM", json.dumps(program))
    return run_javascript(browser, job, {**files, "packages.zip": _packages()}, **options)
