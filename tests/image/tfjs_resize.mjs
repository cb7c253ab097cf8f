// Resizes one NHWC image with tfjs's CPU backend, once for each case.
import * as tf from "@tensorflow/tfjs";

export default async function ({ x, cases }) {
  await tf.setBackend("cpu");
  const image = tf.tensor(x.data, x.shape);
  return cases.map(([size, method, alignCorners, halfPixelCenters]) => {
    const y = tf.image[`resize${method}`](image, size, alignCorners, halfPixelCenters);
    return { dtype: "float32", shape: y.shape, data: y.dataSync() };
  });
}
