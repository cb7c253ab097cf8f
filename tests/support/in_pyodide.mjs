// The Node side of in_pyodide.py. Arguments: the two pipes to CPython, then Python's own.
import fs from "node:fs";
import { loadPyodide } from "pyodide";

const [fromPython, toPython] = process.argv.slice(2, 4).map(Number);

function receive(size) {
  const bytes = new Uint8Array(size);
  for (let done = 0; done < size; ) {
    const count = fs.readSync(fromPython, bytes, done, size - done);
    if (count === 0) throw new Error("CPython has gone");
    done += count;
  }
  return bytes;
}

function exchange(request) {
  fs.writeFileSync(toPython, new Uint32Array([request.length]));
  fs.writeFileSync(toPython, request);
  return receive(new Uint32Array(receive(4).buffer)[0]);
}

const { PYTHONHOME, HOME, ...env } = process.env;
const pyodide = await loadPyodide({ env });
const pyodidesOwn = ["dev", "lib", "proc", "sys"];
for (const entry of fs.readdirSync("/", { withFileTypes: true })) {
  if (entry.isDirectory() && !pyodidesOwn.includes(entry.name)) {
    pyodide.FS.mkdirTree(`/${entry.name}`);
    pyodide.FS.mount(pyodide.FS.filesystems.NODEFS, { root: `/${entry.name}` }, `/${entry.name}`);
  }
}
pyodide.FS.chdir(process.cwd());
pyodide.registerJsModule("launcher", { exchange, home: HOME, argv: process.argv.slice(4) });

process.exit(
  pyodide.runPython(`
import importlib, os, runpy, sys, traceback
import launcher

os.environ["HOME"] = launcher.home
sys.dont_write_bytecode = False
sys.path_importer_cache.clear()
importlib.invalidate_caches()
sys.argv = list(launcher.argv)
status = 0
try:
    if sys.argv[0] == "-m":
        del sys.argv[0]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif sys.argv[0] == "-c":
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    else:
        sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
        runpy.run_path(sys.argv[0], run_name="__main__")
except SystemExit as stop:
    status = int(stop.code or 0)
except BaseException:
    traceback.print_exc()
    status = 1
sys.stdout.flush()
sys.stderr.flush()
status
`),
);
