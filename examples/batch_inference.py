"""Batch inference on a Dask cluster: `pip install "tenvoy[dask]"`.

A local cluster stands in for a real one, which takes only another address for `Client`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, as_completed
from numpy.typing import NDArray

import tenvoy as tv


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

    The model is a task's result, so each worker that needs it unpickles, and so loads, it once.
    Nothing is scattered, so the scheduler can run again whatever a lost worker held.
    """
    model = client.submit(tv.load, model_bytes, threads=1)
    starts = range(0, len(rows), batch_size)
    batches = [client.submit(predict, model, rows[at : at + batch_size]) for at in starts]
    for _ in tv.progress(as_completed(batches), "batches", total=len(batches)):
        pass
    return np.concatenate(client.gather(batches))


def local_cluster() -> LocalCluster:
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    images = np.random.default_rng(0).random((50_000, 64), np.float32) * 16
    with local_cluster() as cluster, Client(cluster) as client:
        scores = predict_all(client, Path(__file__).with_name("digits.onnx").read_bytes(), images)
    print(f"{len(scores)} rows, by predicted digit: {np.bincount(scores.argmax(axis=1))}")
