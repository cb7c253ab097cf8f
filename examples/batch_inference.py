"""Batch inference on a Dask cluster: `pip install "tenvoy[dask]"`.

A local cluster stands in for a real one, which takes only another address for `Client`.
"""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, as_completed, get_worker
from numpy.typing import NDArray

import tenvoy as tv


class ModelLoader(WorkerPlugin):
    """Loads the model once on each worker, also on one that joins later."""

    def __init__(self, model_bytes: bytes) -> None:
        self.model_bytes = model_bytes

    def setup(self, worker: Any) -> None:
        self.model = tv.load(self.model_bytes, threads=1)


def predict_batch(model: tv.Model, rows: NDArray[Any]) -> Any:
    [output] = model.predict([rows]).values()
    return output


def predict_all(
    client: Client,
    model_bytes: bytes,
    rows: NDArray[Any],
    batch_size: int = 1000,
    predict: Callable[[tv.Model, NDArray[Any]], Any] = predict_batch,
) -> NDArray[Any]:
    """The outputs for all rows, in order.

    Nothing is scattered, so the scheduler can run again whatever a lost worker held.
    """
    name = f"model-{uuid.uuid4()}"

    def on_worker(batch: NDArray[Any]) -> Any:
        return predict(get_worker().plugins[name].model, batch)

    client.register_plugin(ModelLoader(model_bytes), name=name)
    starts = range(0, len(rows), batch_size)
    batches = [client.submit(on_worker, rows[at : at + batch_size]) for at in starts]
    for _ in tv.progress(as_completed(batches), "batches", total=len(batches)):
        pass
    outputs = np.concatenate(client.gather(batches))
    client.unregister_worker_plugin(name)
    return outputs


def local_cluster() -> LocalCluster:
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    images = np.random.default_rng(0).random((50_000, 64), np.float32) * 16
    with local_cluster() as cluster, Client(cluster) as client:
        scores = predict_all(client, Path(__file__).with_name("digits.onnx").read_bytes(), images)
    print(f"{len(scores)} rows, by predicted digit: {np.bincount(scores.argmax(axis=1))}")
