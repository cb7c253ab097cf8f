"""The node cases of the onnx package, as data that any host can read."""

import os
import pickle
import warnings
from dataclasses import dataclass

import numpy as np

from support.oracle import oracle


@dataclass
class Narrow:
    """Values of a dtype that NumPy has only through ml_dtypes, in one that holds them all."""

    dtype: str
    values: np.ndarray


def plain(value):
    import onnx

    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if value is None:
        return None
    if isinstance(value, list):
        return [plain(item) for item in value]
    value = np.asarray(value)
    if value.dtype.isbuiltin == 2:
        name = value.dtype.name
        return Narrow(name, value.astype(np.int8 if "int" in name else np.float32))
    return value


def pickled_node_cases():
    """Each is (name, model, inputs, outputs, rtol, atol)."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    rows = [
        (
            case.name,
            case.model.SerializeToString(),
            plain([*ins]),
            plain([*outs]),
            case.rtol,
            case.atol,
        )
        for case in cases
        for ins, outs in case.data_sets
    ]
    return pickle.dumps(rows, protocol=4)


@oracle
def cached_node_cases():
    import onnx

    from support import CACHE

    path = CACHE / f"node-cases-onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(pickled_node_cases())
        partial.replace(path)
    return path.read_bytes()


def node_cases():
    return pickle.loads(cached_node_cases())
