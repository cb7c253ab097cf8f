// Times tfjs's kernels for functions.py, on one thread: in WebAssembly, or else in JavaScript.
import * as tf from "@tensorflow/tfjs";
import { setThreadsCount } from "@tensorflow/tfjs-backend-wasm";

// On these inputs, their results in WebAssembly differ from those of tfjs in JavaScript.
const wrongInWasm = `Conv3DBackpropInputV2 Conv3DBackpropFilterV2 MaxPoolGrad MaxPool3D MaxPool3DGrad
  MaxPoolWithArgmax Dilation2D Dilation2DBackpropInput Dilation2DBackpropFilter`.split(/\s+/);

function toTensor({ dtype, shape, data }) {
  if (dtype !== "complex64") return tf.tensor(data, shape, dtype);
  return tf.complex(...tf.unstack(tf.tensor(data, [...shape, 2]), -1));
}

function fromTensor(tensor) {
  // MaxPoolWithArgmax keeps its int32 indices in an array of floats.
  const data = tensor.dtype === "int32" ? Int32Array.from(tensor.dataSync()) : tensor.dataSync().slice();
  return { dtype: tensor.dtype, shape: tensor.shape, data };
}

export default async function ({ cases, budget }, { medianTime }) {
  tf.enableProdMode();
  setThreadsCount(1);
  const results = {};
  for (const [label, [name, inputs, attrs]] of Object.entries(cases)) {
    const backends = wrongInWasm.includes(name) ? ["cpu"] : ["wasm", "cpu"];
    const backend = backends.find((backend) => tf.getKernel(name, backend));
    if (!backend) continue;
    if (!(await tf.setBackend(backend))) throw new Error(`tfjs's ${backend} did not start`);
    const entries = Object.entries(inputs).map(([key, value]) => [key, toTensor(value)]);
    const tensors = Array.isArray(inputs) ? entries.map(([, t]) => t) : Object.fromEntries(entries);
    const run = () => tf.engine().runKernel(name, tensors, attrs);
    const start = performance.now();
    const first = [run()].flat();
    const once = (performance.now() - start) / 1000;
    const outputs = first.map(fromTensor);
    const seconds = once > 0.1 ? once : await medianTime(() => tf.dispose(run()), budget);
    results[label] = { seconds, outputs };
    tf.dispose([first, tensors]);
  }
  return results;
}
