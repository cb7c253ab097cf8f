// The JavaScript half of pyodide.py: instances of the module, and copies between the two heaps.
//
// Python passes the addresses of its buffers as plain numbers. That is cheaper than passing the
// buffers, and Pyodide's own conversions misread a buffer that lies above 2 GiB.
(pyodide, workers, stagingAddress, stagingSize) => {
  const DEADLINE = 2;
  const INTERRUPT = 3;
  const HALT = 4;

  const python = (address, size) => new Uint8Array(pyodide._module.HEAPU8.buffer, address, size);
  let staging = new Uint8Array();

  // Growing Python's heap empties the views of it.
  function stagingBytes() {
    if (staging.length === 0) staging = python(stagingAddress, stagingSize);
    return staging;
  }

  function instantiate(module, initial, maximum, kernels, threads, timeout) {
    const memory = new WebAssembly.Memory({ initial, maximum, shared: threads > 1 });
    const crew = threads > 1 ? workers.crew(module, memory, threads - 1) : undefined;
    const summon = () => crew.summon(controlBlock().getUint32(28, true));
    const imports = { memory, poll, summon, pause: workers.pause };
    const { exports } = new WebAssembly.Instance(module, { tenvoy: imports });
    const stackTop = exports.__stack_pointer.value;
    const control = exports.start(maximum, kernels, threads);
    let deadline = 0;
    let interrupted = false;
    let bytes = new Uint8Array();
    let words = null;

    // Growing a memory empties the views of it, or if it is shared, leaves them too short.
    function reaches(end) {
      if (bytes.length < end) {
        bytes = new Uint8Array(memory.buffer);
        words = new DataView(memory.buffer, control, 32);
        // An engine may be late to tell this thread that a helper has grown the memory.
        if (bytes.length < end && crew) {
          memory.grow(0);
          bytes = new Uint8Array(memory.buffer);
        }
      }
      return bytes.length >= end;
    }

    function controlBlock() {
      reaches(1);
      return words;
    }

    function poll(first) {
      const now = performance.now() / 1000;
      if (first) deadline = now + timeout;
      controlBlock().setFloat64(16, now, true);
      if (now > deadline) controlBlock().setUint32(0, DEADLINE, true);
      try {
        pyodide.checkInterrupt();
      } catch {
        interrupted = true;
        controlBlock().setUint32(0, INTERRUPT, true);
      }
    }

    const holds = (address, size) => address >= 0 && reaches(Math.max(address + size, 1));

    // These two copy from and to the module, through the staging area unless given an address.
    function pull(address, size, target) {
      if (!holds(address, size)) return false;
      const source = bytes.subarray(address, address + size);
      (target === undefined ? stagingBytes() : python(target, size)).set(source);
      return true;
    }

    function push(address, size, source) {
      if (!holds(address, size)) return false;
      const data = source === undefined ? stagingBytes().subarray(0, size) : python(source, size);
      bytes.set(data, address);
      return true;
    }

    return {
      ...exports,
      control,
      pull,
      push,
      size: () => memory.buffer.byteLength,
      setTimeout(seconds) {
        timeout = seconds;
      },
      replyAddress: () => controlBlock().getUint32(4, true),
      // The reply's size, negated if it has not been staged.
      pullReply() {
        const size = controlBlock().getUint32(8, true);
        return size <= stagingSize && pull(words.getUint32(4, true), size) ? size : -size;
      },
      recover() {
        const recover = () => {
          exports.__stack_pointer.value = stackTop;
          return exports.recover();
        };
        // Helpers may still be reading the stack of the call that trapped.
        controlBlock().setUint32(0, HALT, true);
        return crew ? crew.withoutHelpers(recover) : recover();
      },
      takeInterrupt() {
        const was = interrupted;
        interrupted = false;
        return was;
      },
      dismiss: () => crew?.dismiss(),
    };
  }

  return {
    instantiate,
    compile: (address, size) => new WebAssembly.Module(python(address, size)),
    copyToPython: (source, address) => python(address, source.length).set(source),
  };
};
