// Runs an ONNX model with the bare module: no Python, no glue. See docs/module.md.
//   node examples/run_model.mjs python/tenvoy/_hosts/module.wasm examples/digits.onnx
import { readFileSync } from "node:fs";

const [FLOAT32, UINT8, HANDLE] = [1, 2, -2];
const [modulePath, modelPath] = process.argv.slice(2);
const [initial, maximum] = [32, 4096]; // From 2 MiB to 256 MiB.
const memory = new WebAssembly.Memory({ initial, maximum, shared: true });
// A host with a deadline would set the signal in `poll`. The other two are for helper threads.
const imports = { tenvoy: { memory, poll() {}, summon() {}, pause() {} } };
const { exports: engine } = (await WebAssembly.instantiate(readFileSync(modulePath), imports)).instance;
const control = engine.start(maximum, 0, 1); // Relaxed SIMD, on one thread.

const bytesAt = (address, size) => new Uint8Array(memory.buffer, address, size);
const reply = () => bytesAt(...new Uint32Array(memory.buffer, control + 4, 2)).slice();
const text = (bytes) => new TextDecoder().decode(bytes);

function checked(status) {
  if (status < 0 && status >= -9) throw new Error(text(reply()));
  return status >>> 0;
}

function prepare(name, attributes) {
  const request = new TextEncoder().encode(name + JSON.stringify(attributes));
  bytesAt(checked(engine.request(request.length)), request.length).set(request);
  return checked(engine.prepare(name.length));
}

// Inputs are handles, then at most one tensor. Outputs are handles, or tensors as bytes.
function call(name, attributes, handles, tensor) {
  const op = prepare(name, attributes);
  const words = handles.flatMap((handle) => [HANDLE, handle, 0]);
  if (tensor) {
    const place = 8 * (words.length + 3 + tensor.shape.length);
    words.push(tensor.dtype, place, tensor.shape.length, ...tensor.shape);
  }
  const size = 8 * words.length + (tensor?.bytes.length ?? 0);
  const request = bytesAt(checked(engine.request(size)), size);
  request.set(new Uint8Array(BigInt64Array.from(words, BigInt).buffer));
  if (tensor) request.set(tensor.bytes, 8 * words.length);
  checked(engine.call(op, words.length));

  const records = Array.from(new BigInt64Array(reply().buffer), Number);
  const outputs = [];
  while (records.length) {
    const [code, place, rank] = records.splice(0, 3);
    const size = records.splice(0, rank).reduce((a, b) => a * b, code === FLOAT32 ? 4 : 1);
    outputs.push(code === HANDLE ? place : bytesAt(place, size).slice());
  }
  engine.release(op);
  return outputs;
}

// The reader asks for the file piece by piece, so that it never holds the weights twice.
const file = readFileSync(modelPath);
const [reader] = call("open_onnx", { size: file.length }, []);
for (let wanted, piece; (wanted = JSON.parse(text(call("read_onnx", {}, [reader], piece)[0]))); ) {
  const [externalFile, offset, length] = wanted;
  if (externalFile !== null) throw new Error("the model has external data");
  piece = { dtype: UINT8, shape: [length], bytes: file.subarray(offset, offset + length) };
}
const [model] = call("load_onnx", {}, [reader]);

const one = Float32Array.from({ length: 64 }, (_, pixel) => 16 * [3, 4].includes(pixel % 8));
const image = { dtype: FLOAT32, shape: [1, 64], bytes: new Uint8Array(one.buffer) };
const scores = new Float32Array(call("run_onnx", {}, [model], image)[0].buffer);
console.log(JSON.stringify({ digit: scores.indexOf(Math.max(...scores)), scores: [...scores] }));
