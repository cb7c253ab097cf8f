import * as tf from "@tensorflow/tfjs";

export default async function ({ shape, data }) {
  await tf.setBackend("cpu");
  return { dtype: "float32", shape, data: tf.square(tf.tensor(data, shape)).dataSync() };
}
