// Times a model in onnxruntime-web, by the rules of time_case in model_runs.py.
import fs from "node:fs";
import * as ort from "onnxruntime-web";

export default async function ({ path, threads, cases }, { medianTime }) {
  ort.env.wasm.numThreads = threads;
  const options = { executionProviders: ["wasm"], logSeverityLevel: 3 };
  const session = await ort.InferenceSession.create(fs.readFileSync(path), options);
  const tensor = ([name, { dtype, data, shape }]) => [name, new ort.Tensor(dtype, data, shape)];
  const results = [];
  for (const arrays of cases) {
    const steps = arrays.map((inputs) => Object.fromEntries(Object.entries(inputs).map(tensor)));
    let output;
    const call = async () => {
      const start = performance.now();
      for (const inputs of steps) output = (await session.run(inputs))[session.outputNames[0]];
      return (performance.now() - start) / 1000;
    };
    let seconds = await call();
    if (seconds <= 0.1) {
      seconds = await medianTime(call, 0.25);
    } else if (seconds <= 1 || results.length === 0) {
      seconds = [await call(), await call(), await call()].sort((a, b) => a - b)[1];
    }
    results.push({ seconds, output: { dtype: output.type, shape: output.dims, data: output.data } });
  }
  return results;
}
