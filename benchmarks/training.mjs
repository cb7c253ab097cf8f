// The models of training.py in tfjs, with PyTorch's weights turned to tfjs's layouts beforehand.
import * as tf from "@tensorflow/tfjs";
import { setThreadsCount } from "@tensorflow/tfjs-backend-wasm";

function inTfjsLayout(model, name, weight) {
  if (weight.rank === 4) return weight.transpose([2, 3, 1, 0]);
  if (weight.rank !== 2 || (model === "transformer" && name === "0.weight")) return weight;
  if (model !== "cnn") return weight.transpose();
  return weight.reshape([10, 32, 49]).transpose([2, 1, 0]).reshape([-1, 10]);
}

function forward(model, w, x, heads) {
  const dense = (x, prefix, activation) =>
    tf.fused.matMul({ a: x, b: w[`${prefix}weight`], bias: w[`${prefix}bias`], activation });
  if (model === "mlp") return dense(dense(dense(x, "0.", "relu"), "2.", "relu"), "4.");
  const batch = x.shape[0];
  if (model === "cnn") {
    const block = (x, n) => tf.maxPool(tf.conv2d(x, w[`${n}.weight`], 1, "same").add(w[`${n}.bias`]).relu(), 2, 2, "valid");
    return dense(block(block(x.reshape([batch, 28, 28, 1]), 0), 3).reshape([batch, -1]), "7.");
  }
  const norm = (x, prefix) => {
    const { mean, variance } = tf.moments(x, -1, true);
    return x.sub(mean).mul(variance.add(1e-5).rsqrt()).mul(w[`${prefix}weight`]).add(w[`${prefix}bias`]);
  };
  // The wasm back end has no gradient for gather, but can train with a one-hot product.
  const [table, ids] = [w["0.weight"], x.flatten()];
  const gathers = tf.getBackend() === "cpu";
  let h = gathers ? tf.gather(table, ids) : tf.oneHot(ids, table.shape[0]).toFloat().matMul(table);
  const size = h.shape[1] / heads;
  for (const n of [1, 2]) {
    const [q, k, v] = tf
      .split(dense(h, `${n}.self_attn.in_proj_`), 3, 1)
      .map((part) => part.reshape([batch, -1, heads, size]).transpose([0, 2, 1, 3]));
    const mixed = tf.softmax(tf.matMul(q, k, false, true).mul(size ** -0.5)).matMul(v);
    h = norm(h.add(dense(mixed.transpose([0, 2, 1, 3]).reshape(h.shape), `${n}.self_attn.out_proj.`)), `${n}.norm1.`);
    h = norm(h.add(dense(dense(h, `${n}.linear1.`, "relu"), `${n}.linear2.`)), `${n}.norm2.`);
  }
  return dense(h.reshape([batch, -1]), "4.");
}

export default async function ({ cases, heads, steps }, { medianTime }) {
  setThreadsCount(1);
  tf.enableProdMode();
  const tensor = ({ data, shape, dtype }) => tf.tensor(data, shape, dtype);
  const results = cases.map(() => ({}));
  for (const backend of ["wasm", "cpu"]) {
    await tf.setBackend(backend);
    for (const [index, { name, x, labels, weights }] of cases.entries()) {
      const variable = ([key, weight]) => [key, tf.variable(inTfjsLayout(name, key, tensor(weight)))];
      const w = Object.fromEntries(Object.entries(weights).map(variable));
      const [input, hot] = [tensor(x), tf.oneHot(tensor(labels), 10).toFloat()];
      const optimizer = tf.train.adam(1e-4, 0.9, 0.999, 1e-8);
      const loss = () => tf.losses.softmaxCrossEntropy(hot, forward(name, w, input, heads));
      const step = () => tf.tidy(() => optimizer.minimize(loss, true, Object.values(w)).dataSync()[0]);
      try {
        let fastest = Infinity;
        const losses = Array.from({ length: steps }, () => {
          const [start, value] = [performance.now(), step()];
          fastest = Math.min(fastest, (performance.now() - start) / 1000);
          return value;
        });
        const seconds = fastest > 0.25 ? fastest : await medianTime(step, 0.25);
        results[index][`tfjs ${backend}`] = [losses, seconds];
      } catch (error) {
        if (!/not registered for backend/.test(error.message)) throw error;
      }
    }
  }
  return results;
}
