"""Ops do what their traits say. `pytest --audit` checks the same of every call in other tests."""

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._hosts import shared_engine
from training.gradient_cases import FAMILIES

# The traits that the tape and the tracer act on, which must all have been seen at work.
DECISIVE = ("view", "random", "measures")


@pytest.fixture
def audited(request):
    """Turns the audit on, and gives a function that lists the ops that it has checked."""
    engine = shared_engine(None)

    def turn(on):
        engine.run("op_traits", audit=on)
        # Ops that were bound before keep the old setting, so they are crowded out of the caches.
        for start in range(5000):
            tv.ones(1)._apply_many("shape", start=start)

    turn(True)
    yield lambda: set(engine.to_json(engine.run("op_traits")[0])["audited"])
    turn(request.config.getoption("audit"))


def test_ops_keep_to_their_traits(audited):
    for _, function, inputs in (case for family in FAMILIES for case in family()):
        given = [tv.asarray(x, copy=True) if isinstance(x, np.ndarray) else x for x in inputs]
        for x in given:
            if isinstance(x, tv.Tensor) and x.dtype.kind in "fc":
                x.requires_grad_()
        results = function(*given)
        results = [results] if isinstance(results, tv.Tensor) else results
        sum(abs(y).sum() for y in results if y.dtype.kind in "fc").backward()
    x, z = tv.random.normal(size=(4, 3)), tv.asarray(np.arange(4) + 1j)
    x[0], x[[1, 2]], x[x > 0] = 1, 2, 3
    x += tv.random.random(3) + tv.random.integers(0, 5, 3)
    assert z.real.shape == (4,)
    assert tv.unique_all(x[x > 0]).values.size == tv.unique_values(x[tv.nonzero(x > 0)]).size
    for name in ("shape", "size", "dropout", "last_row"):
        x._apply_many(name)
    x._apply_many("cast_like", x.detach())
    x._apply_many("bitcast", dtype="int64")

    traits = shared_engine(None).traits
    decisive = {name for name, op in traits.items() if any(getattr(op, t) for t in DECISIVE)}
    assert decisive - audited() <= {"next_seed", "split_channels", "resize_grad"}
    assert len(audited()) > len(traits) / 2
