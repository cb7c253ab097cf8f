// The seconds that onnxruntime-web takes on each model and its inputs, on one thread.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";

export default async function (jobs, { medianTime }) {
  ort.env.wasm.numThreads = 1;
  const seconds = [];
  for (const { path, feeds } of jobs) {
    const session = await ort.InferenceSession.create(readFileSync(path), { logSeverityLevel: 4 });
    const tensor = ([name, { dtype, data, shape }]) => [name, new ort.Tensor(dtype, data, shape)];
    const inputs = Object.fromEntries(Object.entries(feeds).map(tensor));
    seconds.push(await medianTime(() => session.run(inputs), 0.1));
    await session.release();
  }
  return seconds;
}
