// The Node side of in_node.py. Arguments: the script, and a file with its argument, then result.
import fs from "node:fs";
import { pathToFileURL } from "node:url";

const TYPED_ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

function decode(_, value) {
  if (value?.base64 === undefined) return value;
  const bytes = new Uint8Array(Buffer.from(value.base64, "base64"));
  return { dtype: value.dtype, shape: value.shape, data: new TYPED_ARRAYS[value.dtype](bytes.buffer) };
}

function encode(_, value) {
  if (!ArrayBuffer.isView(value?.data)) return value;
  const { buffer, byteOffset, byteLength } = value.data;
  const base64 = Buffer.from(buffer, byteOffset, byteLength).toString("base64");
  return { dtype: value.dtype, shape: value.shape, base64 };
}

// As median_time in benchmarks/harness: seconds for one call of `run`, which may be async.
async function medianTime(run, budget = 0.05, samples = 3) {
  const time = async (calls) => {
    const start = performance.now();
    for (let call = 0; call < calls; call++) {
      const result = run();
      if (result instanceof Promise) await result;
    }
    return (performance.now() - start) / 1000;
  };
  let calls = 1;
  while ((await time(calls)) < budget / 20) calls *= 2;
  const times = [];
  for (let spent = 0; spent < budget || times.length < samples; spent += times.at(-1)) {
    times.push(await time(calls));
  }
  return times.sort((a, b) => a - b)[times.length >> 1] / calls;
}

const [script, exchange] = process.argv.slice(2);
const { default: main } = await import(pathToFileURL(script));
const result = await main(JSON.parse(fs.readFileSync(exchange, "utf8"), decode), { medianTime });
fs.writeFileSync(exchange, JSON.stringify(result ?? null, encode));
process.exit(0);
