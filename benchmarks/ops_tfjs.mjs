// Times tfjs-wasm, on one thread, on the products and convolutions of ops.py.
import * as tf from "@tensorflow/tfjs";
import { setThreadsCount } from "@tensorflow/tfjs-backend-wasm";

export default async function (cases, { medianTime }) {
  setThreadsCount(1);
  if (!(await tf.setBackend("wasm"))) throw new Error("tfjs-wasm did not start");
  const results = [];
  for (const { op, x, w, stride } of cases) {
    const [input, weights] = [x, w].map(({ data, shape }) => tf.tensor(data, shape));
    const run = {
      matmul: () => tf.matMul(input, weights),
      conv: () => tf.conv2d(input, weights, stride, "valid"),
      depthwise: () => tf.depthwiseConv2d(input, weights, stride, "valid"),
    }[op];
    const output = run();
    const seconds = await medianTime(() => run().dispose());
    results.push({ seconds, output: { dtype: "float32", shape: output.shape, data: output.dataSync() } });
  }
  return results;
}
