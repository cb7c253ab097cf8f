import * as tf from "@tensorflow/tfjs";

function toTensor({ dtype, shape, data }) {
  if (dtype !== "complex64") return tf.tensor(Array.from(data, Number), shape, dtype);
  const parts = tf.unstack(tf.tensor(Array.from(data, Number), [...shape, 2]), -1);
  return tf.complex(...parts);
}

function fromTensor(tensor) {
  const data = tensor.dataSync();
  return { dtype: tensor.dtype, shape: tensor.shape, values: Array.from(data, String) };
}

export default async function (cases) {
  tf.enableProdMode();
  await tf.setBackend("cpu");
  return cases.map(({ name, inputs, attrs }) => {
    const entries = Object.entries(inputs).map(([key, value]) => [key, toTensor(value)]);
    const tensors = Array.isArray(inputs) ? entries.map(([, t]) => t) : Object.fromEntries(entries);
    return [tf.engine().runKernel(name, tensors, attrs)].flat().map(fromTensor);
  });
}
