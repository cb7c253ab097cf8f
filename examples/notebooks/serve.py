"""Builds a JupyterLite site with tenvoy and the notebooks, and serves it. `make notebooks`.

The site is plain files and needs no CDN, so any static host will do. With the two headers that are
sent here, tenvoy also uses all the machine's cores.
"""

import argparse
import functools
import json
import shutil
import subprocess
import sys
import tempfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import local_pyodide

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.append(str(ROOT / "wasm" / "backend"))

# These isolate the page from other origins, which a browser demands before it allows threads.
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


class IsolatedFiles(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        for header in ISOLATION.items():
            self.send_header(*header)
        super().end_headers()


def add_data(folder: Path) -> None:
    import numpy as np
    from huggingface_hub import hf_hub_download
    from sklearn.datasets import load_digits

    folder.mkdir()
    for name in ("onnx/model_quantized.onnx", "vocab.txt"):
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), folder / Path(name).name)
    images, labels = load_digits(return_X_y=True)
    np.savez_compressed(folder / "digits.npz", images=images.astype(np.uint8), labels=labels)
    # The tests' script runs onnxruntime-genai's builder once, and prints where the model is.
    builder = [sys.executable, "-m", "support.models", "smollm2_4bit"]
    built = subprocess.check_output(builder, cwd=ROOT / "tests", text=True).splitlines()[-1]
    shutil.copy(built, folder / "smollm2_4bit.onnx")
    tokenizer = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    shutil.copy(tokenizer, folder / "smollm2_tokenizer.json")


def build(site: Path) -> None:
    from tenvoy_build import pack_pure_wheel

    shutil.rmtree(site, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        lite = Path(temporary)
        for folder in ("files", "pypi"):
            (lite / folder).mkdir()
        for notebook in HERE.glob("*.ipynb"):
            shutil.copy(notebook, lite / "files")
        pack_pure_wheel(lite / "pypi")
        # The kernel needs this, and would otherwise ask PyPI for it at each start.
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "comm==0.2.3"]
        subprocess.run(download, cwd=lite / "pypi", check=True)
        local_pyodide.assemble(lite / "static/pyodide", ["numpy", "micropip", "ipython", "jedi"])
        settings = {"jupyter-config-data": {"appName": "tenvoy", "exposeAppInBrowser": True}}
        (lite / "jupyter-lite.json").write_text(json.dumps(settings))
        command = [sys.executable, "-m", "jupyterlite_core", "build", "--output-dir", str(site)]
        command += ["--apps", "lab", "--no-sourcemaps", "--no-unused-shared-packages"]
        subprocess.run(command, cwd=lite, check=True, stdout=subprocess.DEVNULL)
    # Netlify and Cloudflare Pages send the headers that this file lists.
    lines = [f"  {name}: {value}" for name, value in ISOLATION.items()]
    (site / "_headers").write_text("\n".join(["/*", *lines, ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    site = ROOT / "build" / "site"
    handler = functools.partial(IsolatedFiles, directory=str(site))
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        build(site)
        add_data(site / "data")
        print(f"The site is in {site}. Open http://127.0.0.1:{server.server_port}/lab/")
        server.serve_forever()


if __name__ == "__main__":
    main()
