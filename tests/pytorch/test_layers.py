"""`nn` and `optim` against real PyTorch."""

import inspect
import re

import pytest

import tenvoy as tv
from pytorch import differential
from pytorch import layer_cases as cases
from tenvoy import torch

SIGNATURES = """
import inspect
def listed(member):
    try:
        arguments = inspect.signature(member).parameters.values()
    except ValueError:
        return None
    return [(a.name, a.kind.name, getattr(a.default, "__name__", a.default)) for a in arguments]
{{name: listed(getattr({0}, name)) for name in {1} if hasattr({0}, name)}}
"""
SPACES = {
    "nn": tv.nn,
    "F": tv.nn.functional,
    "nn.init": tv.nn.init,
    "nn.utils": tv.nn.utils,
    "nn.utils.rnn": tv.nn.utils.rnn,
    "optim": tv.optim,
    "S": tv.optim.lr_scheduler,
}
# These take any number of spatial axes, and PyTorch has no such names.
OWN = {"adaptive_average_pool", "average_pool", "conv", "conv_transpose", "max_pool"}
# These are results, which PyTorch keeps under other names.
OWN |= {"Hook", "IncompatibleKeys", "ParameterGroup"}


def public(space):
    names = getattr(space, "__all__", dir(space))
    return [name for name in names if name[0] != "_" and callable(getattr(space, name))]


ASKED = {name: SIGNATURES.format(name, public(space)) for name, space in SPACES.items()}
SOURCES = (*cases.ALL, *ASKED.values())


@pytest.mark.parametrize("library", [tv, torch], ids=lambda library: library.__name__)
@pytest.mark.parametrize("source", cases.ALL)
def test_it_gives_what_pytorch_does(source, library):
    differential.check(library, source, SOURCES, finite_only=source in cases.LOSS_CASES)


@pytest.mark.parametrize("space", SPACES)
def test_every_public_name_has_a_case(space):
    words = set(re.findall(r"\w+", " ".join(cases.ALL)))
    assert set(public(SPACES[space])) - words - OWN == set()


@pytest.mark.parametrize("space", SPACES)
def test_arguments_have_pytorchs_order_and_defaults(space):
    theirs = dict(differential.expected(SOURCES, False)[ASKED[space]]["values"])
    ours = dict(differential.outcome(tv, ASKED[space], False)["values"])
    assert ours.keys() - theirs.keys() <= OWN
    wrong = {}
    for name, wanted in theirs.items():
        if wanted is None or any("VAR_" in kind for _, kind, _ in [*wanted, *ours[name]]):
            continue
        # The first tensor has a name of tenvoy's own.
        first = int(inspect.isfunction(getattr(SPACES[space], name)))
        order = [own for own, kind, _ in ours[name] if kind != "KEYWORD_ONLY"][first:]
        their_order = [own for own, _, _ in wanted][first:]
        defaults = {own: default for own, _, default in wanted}
        changed = [own for own, _, default in ours[name] if defaults.get(own, default) != default]
        if order[: len(their_order)] != their_order[: len(order)] or changed:
            wrong[name] = order, their_order, changed
    # These have an argument that is required on one side only.
    assert all(re.match("ConstantPad|Parameter$|PackedSequence", name) for name in wrong), wrong


def test_a_schedule_may_be_made_after_the_optimizer_was_loaded():
    def optimizer():
        return tv.optim.SGD([tv.nn.Parameter([1.0])], 1.0)

    first = optimizer()
    schedule = tv.optim.lr_scheduler.LinearLR(first, 0.1, 1, 5)
    for _ in range(3):
        schedule.step()
    second = optimizer()
    second.load_state_dict(first.state_dict())
    resumed = tv.optim.lr_scheduler.LinearLR(second, 0.1, 1, 5)
    resumed.load_state_dict(schedule.state_dict())
    assert [second.lr, *resumed.get_last_lr()] == pytest.approx([0.64, 0.64])
    resumed.step()
    assert second.lr == pytest.approx(0.82)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("metric", [-1.0, 0.0, 1.0])
def test_a_level_metric_is_a_plateau_whatever_its_sign(mode, metric):
    optimizer = tv.optim.SGD([tv.nn.Parameter([1.0])], 1.0)
    schedule = tv.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, patience=2)
    for _ in range(4):
        schedule.step(metric)
    assert optimizer.lr == 0.1


@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax"])
def test_a_compiled_step_follows_its_settings(name):
    def trained(wrap):
        weight = tv.nn.Parameter([1.0, -2.0])
        optimizer = getattr(tv.optim, name)([weight], 0.1)

        @wrap
        def step():
            optimizer.zero_grad()
            (weight**4).sum().backward()
            optimizer.step()

        for count in range(12):
            optimizer.lr = 0.01 / (count + 1)
            if count == 6:
                optimizer.param_groups[0].update(momentum=0.5, amsgrad=True)
            step()
        return weight.tolist(), getattr(step, "replays", None)

    weights, replays = trained(tv.compile)
    assert weights == pytest.approx(trained(lambda step: step)[0])
    assert replays >= 5


def test_a_reduction_in_the_place_of_size_average_is_refused():
    with pytest.raises(TypeError, match="reduction= by name"):
        tv.nn.MSELoss("sum")
