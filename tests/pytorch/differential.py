"""Runs a few lines of PyTorch code on real PyTorch and on tenvoy, and compares what they give.

A case is statements and then an expression. Its outcome is that expression's values, dtypes and
shapes, and the gradients of all its inputs. With `aliasing`, the inputs are then overwritten and
the values read again, which shows the views.
"""

import ast
import functools
import math
import os
import pickle
import re
import subprocess
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from support import unavailable
from support.oracle import oracle


def cases_in(text):
    """A case on each line, but that an indented line or one after a backslash goes on."""
    return [case.replace("\\\n", "\n") for case in re.split(r"(?<!\\)\n+(?=\S)", text.strip())]


def is_tensor(value):
    return hasattr(value, "requires_grad") and hasattr(value, "detach")


def array_of(tensor):
    tensor = tensor.detach()
    if getattr(tensor, "is_sparse", False):
        tensor = tensor.to_dense()
    tensor = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    return np.array(getattr(tensor, "resolve_conj", lambda: tensor)().numpy())


def described(value, tensors):
    if is_tensor(value):
        tensors.append(value)
        return str(value.dtype).removeprefix("torch."), value.requires_grad, array_of(value)
    if isinstance(value, dict):
        return [(name, described(part, tensors)) for name, part in value.items()]
    if isinstance(value, list | tuple):
        return [described(part, tensors) for part in value]
    plain = isinstance(value, int | float | complex | str | np.ndarray | np.generic | None)
    return value if plain else str(value)


class Inputs:
    """What a case makes its tensors with. The same calls give the same numbers in any library."""

    def __init__(self, library):
        self.library, self.rng, self.made = library, np.random.default_rng(0), []

    def c(self, values, dtype=None):
        """A constant; floats have single precision."""
        array = np.array(values, dtype)
        usual = {"f": np.float32, "i": np.int64, "c": np.complex64}.get(array.dtype.kind)
        return self.library.asarray(array.astype(dtype or usual or bool))

    def v(self, values, dtype=None):
        """A variable, whose gradient is compared."""
        self.made.append(self.c(values, dtype).requires_grad_())
        return self.made[-1]

    def x(self, *shape):
        return self.v(self.rng.standard_normal(shape))

    def d(self, *shape):
        return self.v(self.rng.standard_normal(shape), "f8")

    def p(self, *shape):
        """Between 0 and 1."""
        return self.v(self.rng.uniform(0.1, 0.9, shape))

    def k(self, *shape):
        """Normal floats with no gradient."""
        return self.c(self.rng.standard_normal(shape))

    def z(self, *shape):
        return self.v(self.rng.standard_normal(shape) + 1j * self.rng.standard_normal(shape))

    def i(self, high, *shape):
        return self.c(self.rng.integers(high, size=shape))

    def b(self, *shape):
        return self.c(self.rng.random(shape) < 0.5)

    def fix(self, module, **attributes):
        """Gives a module weights that follow from their names, and then these attributes."""
        state = {}
        for name, held in module.state_dict().items():
            noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, held.shape)
            state[name] = self.c(abs(noise) if "var" in name else noise / 2)
        module.load_state_dict({n: x for n, x in state.items() if "num_batches" not in n}, False)
        self.made += module.parameters()
        for name, value in attributes.items():
            setattr(module, name, value)
        return module

    def run(self, module, *args, **kwargs):
        return self.fix(module)(*args, **kwargs), module.state_dict()

    def train(self, make, changes=(), weight=None, steps=6):
        """The weights after some steps. `changes` gives the settings to change at each."""
        weights = [self.d(3, 2) if weight is None else weight, self.d(2)]
        optimizer, changes = make(weights), dict(changes)

        def closure():
            optimizer.zero_grad()
            loss = sum((abs(w - 1) ** 3).sum() + (abs(w) ** 2).sum().sin() for w in weights)
            loss.backward()
            return loss

        for step in range(steps):
            optimizer.param_groups[0].update(changes.get(step, {}))
            optimizer.step(closure)
            if step == 2:
                saved, optimizer = optimizer.state_dict(), make(weights)
                optimizer.load_state_dict(saved)
        self.made.clear()
        return [w.detach() for w in weights]

    def rates(self, make, metrics=None):
        """Each step's settings under a schedule, which is saved and resumed on the way."""
        weights, seen = [self.d(1), self.d(1)], []

        def start():
            groups = [{"params": weights[:1]}, {"params": weights[1:], "lr": 0.3}]
            optimizer = self.library.optim.SGD(groups, 1.0, 0.5)
            return optimizer, make(optimizer)

        optimizer, schedule = start()
        for step in range(12):
            seen += [schedule.get_last_lr(), [g["momentum"] for g in optimizer.param_groups]]
            optimizer.step()
            schedule.step(*[] if metrics is None else [metrics[step]])
            if step == 3:
                saved = optimizer.state_dict(), schedule.state_dict()
                optimizer, schedule = start()
                optimizer.load_state_dict(saved[0])
                schedule.load_state_dict(saved[1])
        return np.array(seen, float)


def fails(function):
    try:
        function()
    except Exception as error:
        kinds = IndexError, AttributeError, RuntimeError, Exception
        return next(kind.__name__ for kind in kinds if isinstance(error, kind))
    return None


def outcome(library, source, aliasing):
    inputs, nn = Inputs(library), library.nn
    scope = {name: getattr(inputs, name) for name in vars(Inputs) if name[0] != "_"}
    scope.update(torch=library, nn=nn, F=nn.functional, optim=library.optim, np=np, fails=fails)
    scope.update(S=library.optim.lr_scheduler, inf=math.inf, nan=math.nan, __name__="case")
    *statements, last = ast.parse(source).body
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(compile(ast.Module(statements, []), "case", "exec"), scope)
        result = eval(compile(ast.Expression(last.value), "case", "eval"), scope)
    tensors = []
    found = {"values": described(result, tensors)}
    terms = [t for t in tensors if t.requires_grad and not getattr(t, "is_sparse", False)]
    if terms:
        weighted = [t * inputs.k(*t.shape) for t in terms]
        sum(
            (t.real + t.imag if "complex" in str(t.dtype) else t).sum() for t in weighted
        ).backward()
        found["gradients"] = [
            np.zeros(t.shape) if t.grad is None else array_of(t.grad) for t in inputs.made
        ]
    if aliasing:
        for tensor in inputs.made:
            tensor.detach().add_(1)
        found["after a write to the inputs"] = described(result, [])
    return found


@oracle
def in_pytorch(sources, aliasing):
    python = os.environ.get("TENVOY_TORCH_PYTHON") or unavailable("it needs TENVOY_TORCH_PYTHON")
    request = pickle.dumps((sources, aliasing))
    done = subprocess.run([python, __file__], input=request, stdout=subprocess.PIPE, check=True)
    return pickle.loads(done.stdout)


@functools.cache
def expected(sources, aliasing):
    return dict(zip(sources, in_pytorch(sources, aliasing), strict=True))


def assert_same(found, wanted, where="", finite_only=False):
    if isinstance(wanted, dict):
        assert list(found) == list(wanted), where
        for name in wanted:
            assert_same(found[name], wanted[name], name, finite_only)
    elif isinstance(wanted, list | tuple):
        assert isinstance(found, list | tuple), f"{where}: {found!r} for {wanted!r}"
        assert len(found) == len(wanted), f"{where}: {found!r} for {wanted!r}"
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_same(*pair, f"{where}[{index}]", finite_only)
    elif isinstance(wanted, np.ndarray | float | complex):
        found, wanted = np.asarray(found), np.asarray(wanted)
        assert found.shape == wanted.shape, f"{where}: shape {found.shape} for {wanted.shape}"
        found = np.where(np.isnan(wanted), np.nan, found) if finite_only else found
        tolerance = {"e": 5e-3, "f": 1e-4, "F": 1e-4}.get(wanted.dtype.char, 1e-6)
        np.testing.assert_allclose(found, wanted, 3 * tolerance, tolerance / 2, err_msg=where)
    else:
        assert found == wanted, f"{where}: {found!r} for {wanted!r}"


def check(library, source, sources, aliasing=False, finite_only=False):
    """With `finite_only`, anything may stand where PyTorch gives NaN."""
    wanted = expected(sources, aliasing)[source]
    assert not isinstance(wanted, str), f"PyTorch raised {wanted}"
    assert_same(outcome(library, source, aliasing), wanted, finite_only=finite_only)


def _answer(library, source, aliasing):
    try:
        return outcome(library, source, aliasing)
    except Exception as error:
        return repr(error)


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    sources, aliasing = pickle.load(sys.stdin.buffer)
    pickle.dump([_answer(torch, source, aliasing) for source in sources], sys.stdout.buffer)
