// The one pool of workers that help every instance of the module in this JavaScript realm.
//
// A worker sleeps in its event loop. A summons is a message, on which it runs the export `help` of
// its own instance on that memory, until the work runs out. Nobody waits for a worker to arrive.
// rust/runtime/src/pool/hosted.rs is the module's side of this.
(() => {
  const node = globalThis.process?.getBuiltinModule?.("node:worker_threads");
  const workers = [];
  const starts = [];
  let crews = 0;
  let sleeper;

  // Collectors do not count a shared memory, so they would let the dead ones pile up. An untouched
  // buffer of the same size costs no memory, and prompts a collection.
  function promptCollection(size) {
    try {
      new ArrayBuffer(Math.min(size, 2 ** 30));
    } catch {
      // The attempt has prompted one too.
    }
  }

  // This runs in a worker, from its source text, so it may use nothing from outside itself.
  function serve(port, promptCollection) {
    const TRAPPED = 2;
    const helpers = new Map();

    function setUp({ module, memory, gate, seat }) {
      const refuse = () => {
        throw new Error("only the caller's thread may use the imports");
      };
      const imports = { memory, poll: refuse, summon: refuse, pause: refuse };
      const { exports } = new WebAssembly.Instance(module, { tenvoy: imports });
      // A helper's thread-locals lie just below its seat, and its stack below them.
      const stackTop = (seat - exports.__tls_size.value) & -128;
      exports.__stack_pointer.value = stackTop;
      exports.__wasm_init_tls(stackTop);
      return { exports, memory, gate, seat, stackTop };
    }

    function help({ exports, memory, gate, seat, stackTop }) {
      if (Atomics.exchange(gate, 0, 1) !== 0) return;
      try {
        exports.help(seat);
      } catch {
        exports.__stack_pointer.value = stackTop;
        Atomics.store(new Int32Array(memory.buffer, seat, 1), 0, TRAPPED);
      } finally {
        Atomics.store(gate, 0, 0);
      }
    }

    // A positive number summons the helper of that crew, and a negative one dismisses it.
    port.onmessage = ({ data }) => {
      if (data === "hello") {
        port.postMessage(data);
      } else if (typeof data === "object") {
        helpers.set(data.id, setUp(data));
        help(helpers.get(data.id));
      } else if (helpers.has(data)) {
        help(helpers.get(data));
      } else if (helpers.has(-data)) {
        const size = helpers.get(-data).memory.buffer.byteLength;
        helpers.delete(-data);
        promptCollection(size);
      }
    };
  }

  function spawn() {
    const port = node ? 'process.getBuiltinModule("node:worker_threads").parentPort' : "self";
    const source = `(${serve})(${port}, ${promptCollection})`;
    if (node) {
      const worker = new node.Worker(source, { eval: true, name: "tenvoy" });
      // A worker that fails leaves its share of the work to the other threads.
      worker.on("error", () => {}).unref();
      return worker;
    }
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const worker = new Worker(url, { name: "tenvoy" });
    // Chromium holds messages back until it has heard that the script has run. Only an answer to
    // one proves that the next will arrive while this thread is busy.
    worker.postMessage("hello");
    starts.push(
      new Promise((settle) => {
        worker.onmessage = () => {
          worker.onerror = null;
          settle();
        };
        worker.onerror = () => settle(refuse());
      }),
    );
    return worker;
  }

  function refuse() {
    pool.obstacle = "workers cannot start, as when a content security policy forbids blob: workers";
  }

  function obstacle() {
    if (typeof SharedArrayBuffer === "undefined") {
      return globalThis.crossOriginIsolated
        ? "this browser has no SharedArrayBuffer"
        : "the page is not cross-origin isolated, so it has no SharedArrayBuffer";
    }
    return node || typeof Worker === "function" ? "" : "this JavaScript engine has no workers";
  }

  const pool = {
    // Why there can be no threads, or "".
    obstacle: obstacle(),
    cores: globalThis.navigator?.hardwareConcurrency ?? 1,

    // Has at least `count` workers start. If some have yet to, gives a promise that they will.
    start(count) {
      try {
        while (workers.length < count) workers.push(spawn());
      } catch {
        refuse();
      }
      if (starts.length === 0) return undefined;
      const late = new Promise((settle) => setTimeout(settle, 2000));
      return Promise.race([Promise.all(starts.splice(0)), late]);
    },

    pause() {
      if (sleeper === null) return;
      try {
        Atomics.wait((sleeper ??= new Int32Array(new SharedArrayBuffer(4))), 0, 0, 0.02);
      } catch {
        // A page's main thread may not sleep.
        sleeper = null;
      }
    },

    // The helpers of one memory. Its nth seat always goes to the nth worker.
    crew(module, memory, count) {
      const id = ++crews;
      const seats = new Map();
      return {
        summon(seat) {
          if (seats.has(seat)) return seats.get(seat).worker.postMessage(id);
          if (seats.size === count) return undefined;
          // Whoever sets a seat's gate may use it, until they clear it.
          const gate = new Int32Array(new SharedArrayBuffer(4));
          const worker = workers[seats.size];
          seats.set(seat, { worker, gate });
          return worker.postMessage({ id, module, memory, gate, seat });
        },
        withoutHelpers(action) {
          for (const { gate } of seats.values()) while (Atomics.exchange(gate, 0, 1)) pool.pause();
          try {
            return action();
          } finally {
            for (const { gate } of seats.values()) Atomics.store(gate, 0, 0);
          }
        },
        dismiss() {
          for (const { worker } of seats.values()) worker.postMessage(-id);
          promptCollection(memory.buffer.byteLength);
        },
      };
    },
  };
  return pool;
})();
