"""`torch.save` and `torch.load`, in PyTorch's format: a zip of a pickle and the tensors' bytes."""

from __future__ import annotations

import argparse
import collections
import contextlib
import functools
import io
import math
import operator
import pickle
import pickletools
import sys
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import tenvoy as tv

from .. import _hosts
from .._core.transfer import from_bits, raw_bytes
from .._io.files import Destination, write_whole
from . import _modules
from ._tensor import Tensor
from ._translation import wrap
from ._types import LEGACY_NAMES, NAMED_DTYPES, Size, check_device, device
from ._unpickling import Builder, Reader, UnsafeFile
from .nn._module import Parameter

__all__ = ["add_safe_globals", "load", "safe_globals", "save"]
__getattr__ = _modules.lacking(__name__)

_safe: list[Any] = []


class _Storage(NamedTuple):
    """The elements that one or more of a file's tensors are views of."""

    elements: tv.Tensor


def _rebuild_tensor_v2(
    storage: _Storage, offset: int, size: Any, stride: Any, requires_grad: bool = False, *_: Any
) -> Any:
    elements, steps = storage.elements, list(zip(size, stride, strict=True))
    count = math.prod(size)
    last = offset + sum((n - 1) * step for n, step in steps)
    if min(offset, *size, *stride, 0) < 0 or (count and last >= len(elements)):
        raise UnsafeFile(f"load: a tensor of {list(size)} lies outside its storage")
    # An axis that repeats one element stays a broadcast, so a small file makes no large tensor.
    own = [n if step else min(n, 1) for n, step in steps]
    order = sorted(range(len(own)), key=lambda axis: -stride[axis])
    packed = [math.prod(own[a] for a in order[place + 1 :]) for place in range(len(own))]
    if not count or all(own[a] == 1 or stride[a] == p for a, p in zip(order, packed, strict=True)):
        block = elements[offset : offset + math.prod(own)].reshape([own[a] for a in order])
        view = tv.permute_dims(block, [order.index(axis) for axis in range(len(own))])
    elif math.prod(own) > 64 * len(elements):
        raise UnsafeFile(f"load: a tensor of {list(size)} overlaps itself over 64 times")
    else:
        places = np.indices(own, np.int64, sparse=True)
        view = elements[tv.asarray(offset + sum(map(operator.mul, places, stride)))]
    view = view if view.shape == tuple(size) else tv.broadcast_to(view, size)
    return wrap(view.detach().requires_grad_(requires_grad))


def _rebuild_parameter(data: Tensor, requires_grad: bool, *_: Any) -> Parameter:
    return Parameter(data, requires_grad)


def _number_type(name: str, *_: Any) -> np.dtype[Any]:
    if not isinstance(name, str) or np.dtype(name).kind not in "biufcSU":
        raise UnsafeFile(f"load: the file holds an array of {name!r}, which are not numbers")
    return np.dtype(name)


def _from_data(kind: Any) -> Builder:
    """Given a number, these would make that many bytes."""
    return Builder(lambda *data: kind(*(list(d) if kind is set else memoryview(d) for d in data)))


_NUMPY = {
    "multiarray _reconstruct": Builder(lambda *_: np.empty(0)),
    "multiarray scalar": Builder(lambda dtype, data: np.frombuffer(data, dtype)[0]),
    "numeric _frombuffer": Builder(
        lambda data, dtype, shape, order: np.frombuffer(data, dtype).reshape(shape, order=order)
    ),
}
_BUILTINS = {
    **{kind.__name__: _from_data(kind) for kind in (set, bytes, bytearray)},
    **{kind.__name__: Builder(kind) for kind in (frozenset, complex, slice)},
}
# All that a file may name, by module and name.
_ALLOWED: dict[str, Any] = {
    "torch._utils _rebuild_tensor_v2": Builder(_rebuild_tensor_v2),
    "torch._utils _rebuild_parameter": Builder(_rebuild_parameter),
    "torch Size": Builder(Size),
    "torch device": Builder(device),
    "collections OrderedDict": Builder(collections.OrderedDict),
    "collections Counter": Builder(lambda counts: collections.Counter(dict(counts))),
    "_codecs encode": Builder(lambda text, _: text.encode("latin1")),
    "argparse Namespace": argparse.Namespace,
    "numpy dtype": Builder(_number_type),
    "numpy ndarray": None,
    **{f"torch {name}": dtype for name, dtype in NAMED_DTYPES.items()},
    **{f"torch {legacy}Storage": NAMED_DTYPES[name] for legacy, name in LEGACY_NAMES.items()},
    **{f"numpy.{core}.{name}": b for core in ("core", "_core") for name, b in _NUMPY.items()},
    **{f"{home} {n}": b for home in ("builtins", "__builtin__") for n, b in _BUILTINS.items()},
}


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets `load` restore instances of these classes, and refer to these functions."""
    _safe.extend(safe_globals)


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    added = list(safe_globals)
    _safe.extend(added)
    try:
        yield
    finally:
        for item in added:
            _safe.remove(item)


def _resolved(home: str, name: str, modules: bool) -> Any:
    if f"{home} {name}" in _ALLOWED:
        return _ALLOWED[f"{home} {name}"]
    for item in _safe:
        if (item.__module__, item.__qualname__) == (home, name):
            return item
    found = vars(sys.modules[home]).get(name) if home in sys.modules else None
    is_layer = isinstance(found, type) and issubclass(found, tv.nn.Module)
    if modules and (is_layer or (home == "tenvoy.torch.nn.functional" and callable(found))):
        return found
    advice = "pass it to torch.serialization.safe_globals, or a module with weights_only=False"
    if home.partition(".")[0] == "torch":
        advice = "of PyTorch's own objects only tensors load, so save a state_dict() there"
    raise UnsafeFile(f"load: the file names {home}.{name}, and loading runs no code: {advice}")


def load(f: Any, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """Reads what `save`, or PyTorch's since 1.6, wrote. It never runs code from the file.

    Args:
        f: A path or a binary file.
        map_location: If it is a device, it must be the CPU, where every tensor is put.
        weights_only: If false, whole modules load too, provided that their classes are imported.
    """
    if isinstance(map_location, str | device):
        check_device(map_location)
    storages: dict[str, _Storage] = {}

    def stored(identity: tuple[Any, ...]) -> _Storage:
        _, dtype, key, _, count = identity
        if key not in storages:
            own = dtype._own
            kind = np.uint16 if own is tv.bfloat16 else own.dtype
            bits = np.frombuffer(member(f"data/{key}"), kind, count)
            bits = bits.view(np.uint8) != 0 if own is tv.bool else bits.copy()
            storages[key] = _Storage(from_bits(bits, own, _hosts.shared_engine(None)))
        return storages[key]

    def member(name: str) -> bytes:
        entry = archive.getinfo(f"{folder}/{name}")
        if entry.file_size > 1000 * entry.compress_size + 1024:
            raise UnsafeFile(f"load: {name} would grow over 1000 times on unpacking")
        return archive.read(entry)

    try:
        with zipfile.ZipFile(f) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            if f"{folder}/byteorder" in archive.namelist() and member("byteorder") != b"little":
                raise UnsafeFile("load: the file was written on a big-endian machine")
            reader = Reader(functools.partial(_resolved, modules=weights_only is False), stored)
            return reader.read(member("data.pkl"))
    except UnsafeFile:
        raise
    except (zipfile.BadZipFile, ValueError, TypeError, LookupError, AttributeError) as error:
        raise UnsafeFile(f"load: this is no whole file of torch.save ({error})") from None


class _Elements(NamedTuple):
    """Stands in a pickle for a tensor's bytes, which go beside it."""

    tensor: tv.Tensor


# `pickle` writes a global only under a name that it can import, so these stand in for PyTorch's.
_STORAGE_TYPES = {
    name: type(f"{legacy}Storage", (), {"__module__": __name__})
    for legacy, name in LEGACY_NAMES.items()
}
globals().update({kind.__name__: kind for kind in _STORAGE_TYPES.values()})


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 2)
        self.tensors: list[tv.Tensor] = []

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, _Elements):
            return None
        tensor = value.tensor
        if tensor.dtype.name not in _STORAGE_TYPES:
            raise tv.UnsupportedError(f"save: cast {tensor.dtype} tensors to a signed dtype first")
        self.tensors.append(tensor)
        key = str(len(self.tensors) - 1)
        return "storage", _STORAGE_TYPES[tensor.dtype.name], key, "cpu", tensor.size

    def reducer_override(self, value: Any) -> Any:
        hooks: Any = collections.OrderedDict()
        if isinstance(value, Parameter | tv.nn.Parameter):
            return _rebuild_parameter, (value.detach(), value.requires_grad, hooks)
        if not isinstance(value, Tensor | tv.Tensor):
            return NotImplemented
        own = tv.asarray(value)
        strides = tuple(math.prod(own.shape[axis + 1 :]) for axis in range(own.ndim))
        return _rebuild_tensor_v2, (_Elements(own), 0, own.shape, strides, own.requires_grad, hooks)


def _with_pytorchs_names(data: bytes) -> bytes:
    parts, done = [], 0
    for opcode, path, start in pickletools.genops(data):
        home, _, name = str(path).partition(" ") if opcode.name == "GLOBAL" else ("", "", "")
        if home in (__name__, _modules.HOME) and start is not None:
            theirs = "torch._utils" if name.startswith("_rebuild") else "torch"
            parts += [data[done : start + 1], theirs.encode()]
            done = start + 1 + len(home)
    return b"".join([*parts, data[done:]])


def save(obj: Any, f: Destination) -> None:
    """Writes tensors, in any containers, as PyTorch's `load` reads them.

    A path keeps what it had until the new file is whole. A whole module loads only in tenvoy.
    """
    pickled, packed = io.BytesIO(), io.BytesIO()
    writer = _Writer(pickled)
    writer.dump(obj)
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("archive/data.pkl", _with_pytorchs_names(pickled.getvalue()))
        archive.writestr("archive/byteorder", "little")
        for key, tensor in enumerate(writer.tensors):
            archive.writestr(f"archive/data/{key}", raw_bytes(tensor))
        archive.writestr("archive/version", "3\n")
    write_whole(f, [packed.getbuffer()])
    if hasattr(f, "flush"):
        f.flush()
