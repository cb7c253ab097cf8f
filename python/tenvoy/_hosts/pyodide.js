// The JavaScript half of pyodide.py. Small copies go through `staging`, a Python bytearray,
// because a call with plain numbers costs a fraction of one that converts a buffer.
(pyodide, staging) => {
  const DEADLINE = 2;
  const INTERRUPT = 3;
  let staged = staging.getBuffer("u8");

  // Growing a memory empties the views of it.
  function stagingBytes() {
    if (staged.data.length === 0) {
      staged.release();
      staged = staging.getBuffer("u8");
    }
    return staged.data;
  }

  return (module, pages, timeout) => {
    let deadline = 0;
    let interrupted = false;
    const { exports } = new WebAssembly.Instance(module, { tenvoy: { poll } });
    const stackTop = exports.__stack_pointer.value;
    const control = exports.start(pages);
    let bytes = new Uint8Array();
    let words = null;

    function memory() {
      if (bytes.length === 0) {
        bytes = new Uint8Array(exports.memory.buffer);
        words = new DataView(exports.memory.buffer, control, 24);
      }
      return bytes;
    }

    function controlBlock() {
      memory();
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

    function span(address, size) {
      const inside = address >= 0 && address + size <= memory().length;
      return inside ? bytes.subarray(address, address + size) : undefined;
    }

    function pull(address, size) {
      const source = span(address, size);
      if (source) stagingBytes().set(source);
      return source !== undefined;
    }

    return {
      ...exports,
      control,
      span,
      pull,
      push(address, size) {
        const target = span(address, size);
        target?.set(stagingBytes().subarray(0, size));
        return target !== undefined;
      },
      size: () => memory().length,
      setTimeout(seconds) {
        timeout = seconds;
      },
      replyAddress: () => controlBlock().getUint32(4, true),
      // The reply's size, negated if it has not been staged.
      pullReply() {
        const size = controlBlock().getUint32(8, true);
        const fits = size <= stagingBytes().length && pull(words.getUint32(4, true), size);
        return fits ? size : -size;
      },
      recover() {
        exports.__stack_pointer.value = stackTop;
        return exports.recover();
      },
      takeInterrupt() {
        const was = interrupted;
        interrupted = false;
        return was;
      },
    };
  };
};
