"""Each op's first and second derivatives against central differences, in float64."""

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._autograd import rules
from tenvoy._core.dispatch import apply
from tenvoy._hosts import shared_engine
from tenvoy._training import control
from training.gradient_cases import FAMILIES, complex_normal, normal, op

# These compute in float32 whatever they are given.
IN_FLOAT32 = {"linear_attention"}


def varied_among(inputs):
    return [i for i, x in enumerate(inputs) if isinstance(x, np.ndarray) and x.dtype.kind in "fc"]


def floats(results):
    results = [results] if isinstance(results, tv.Tensor) else results
    return [y for y in results if y.dtype.kind in "fc"]


def check(label, function, inputs, directions=2, coarse=False):
    """Compares along random directions, one input at a time."""
    varied = varied_among(inputs)
    assert varied, label

    def like(x):
        return complex_normal(*x.shape) if x.dtype.kind == "c" else normal(*x.shape)

    def outputs(tensors):
        return floats(function(*tensors))

    def as_tensors(arrays):
        return [tv.asarray(x, copy=True) if isinstance(x, np.ndarray) else x for x in arrays]

    tensors = as_tensors(inputs)
    for i in varied:
        tensors[i].requires_grad_()
    results = outputs(tensors)
    step, tolerance = (2e-3, 1e-2) if coarse else (1e-6, 2e-6)
    weights = [np.asarray(like(y.detach())) for y in results]
    total = sum(tv.sum(apply("real", y * w)) for y, w in zip(results, weights, strict=True))
    # The gradient of a step function is a constant, which is on no tape.
    total = total + sum(tv.sum(tv.real(tensors[i])) * 0 for i in varied)
    gradients = dict(zip(varied, tv.grad(total, [tensors[i] for i in varied]), strict=True))

    def value(i, step):
        moved = [np.asarray(x + step) if j == i else x for j, x in enumerate(inputs)]
        pairs = zip(outputs(as_tensors(moved)), weights, strict=True)
        return sum((np.asarray(y.detach()) * w).real.sum() for y, w in pairs)

    for i in varied:
        gradient = np.asarray(gradients[i])
        assert (gradient.shape, gradient.dtype) == (inputs[i].shape, inputs[i].dtype), label
        for _ in range(directions):
            direction = like(inputs[i])
            expected = (value(i, step * direction) - value(i, -step * direction)) / (2 * step)
            found = (gradient.conj() * direction).real.sum()
            assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), (
                f"{label}, input {i}"
            )


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_match_finite_differences(family):
    for name, function, inputs in family():
        check(
            f"{name} {[getattr(x, 'shape', x) for x in inputs]}",
            function,
            inputs,
            2,
            name in IN_FLOAT32,
        )


def gradient_of(function, inputs):
    """A function of the same inputs that gives the gradients of a curved sum of the outputs."""
    varied = varied_among(inputs)

    def gradients(*tensors):
        leaves = [tensors[i].requires_grad_() for i in varied]
        # The sine makes the incoming gradient vary too, which a linear op's rule must carry.
        loss = sum(tv.sum(tv.real(tv.sin(y * 0.3 + 1))) for y in floats(function(*tensors)))
        return tv.grad(loss, leaves, create_graph=True)

    return gradients


@pytest.mark.parametrize("family", FAMILIES)
def test_second_derivatives_match_finite_differences(family):
    for name, function, inputs in family():
        label = f"{name} {[getattr(x, 'shape', x) for x in inputs]}"
        check(label, gradient_of(function, inputs), inputs, 1, name in IN_FLOAT32)


def test_third_derivatives_match_finite_differences():
    with_zeros = np.array([[2.0, 0, 3, 0], [0, 0, 0, 1.5]])
    for name, function, inputs in [
        op("prod", with_zeros, axes=[1]),
        op("gelu", normal(5)),
        op("conv", normal(1, 2, 5), normal(2, 2, 2), strides=[2]),
        op("max_pool", normal(1, 2, 6), kernel_shape=[2]),
        op("layer_norm", normal(2, 4), normal(4)),
    ]:
        check(name, gradient_of(gradient_of(function, inputs), inputs), inputs)


def test_each_rule_has_a_case():
    covered = {case[0] for family in FAMILIES for case in family()}
    assert rules.RULES.keys() | rules.COMPOSITES.keys() <= covered


WITHOUT_RULES = {
    "no float input": (
        "arange eye full linspace scalar next_seed random_integers random_normal random_uniform "
        "checked_indices lookup unpack_bits"
    ),
    "integers": (
        "bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift "
        "bitwise_xor memory_spans overlap_map non_max_suppression"
    ),
    "strings": (
        "close_strings count_ngrams distinct format_numbers join_strings normalize_strings "
        "open_strings parse_numbers rank_strings split_strings tokenize_strings"
    ),
    "quantized": (
        "dequantize dequantize_gguf dynamic_quantize integer_conv integer_matmul nbits_matmul "
        "pack_integer_conv pack_integer_matmul pack_nbits pack_nbits_groups "
        "pack_codes unpack_codes quantize "
        "quantized_add translate_codes"
    ),
    "trees and votes": "finish_scores normalize_rows one_against_one tree_ensemble",
    "sparse patterns": (
        "sparse_compress sparse_concat_keys sparse_intersect sparse_join sparse_keys "
        "sparse_remap sparse_slice"
    ),
    "sparse shortcuts that gradients go around": (
        "sparse_add sparse_between sparse_product sparse_reduce sparse_spread sparse_transpose"
    ),
    "shortcuts for tensors that are not recorded": (
        "complex_part masked nanmax nanmin partition roll subscript unstack"
    ),
    "a step, or fused gradients that give way when a graph is wanted": (
        "layer_norm_grad softmax_grad update recurrent_grad lstm_grad"
    ),
    "a training step runs them as `nn`'s functions": "batch_norm dropout",
    "for inference only": (
        "cached_attention extend last_row "
        "append_cache batched_scan fused_attention pack_conv pack_conv_transpose split_channels"
    ),
}
NOT_DIFFERENTIABLE = " ".join(WITHOUT_RULES.values()).split()


def test_each_differentiable_op_has_a_rule():
    ops = {name for name, op in shared_engine(None).traits.items() if not op.stepwise}
    ruled = {*rules.RULES, *rules.COMPOSITES, *control.OPS}
    assert sorted(ops - ruled - set(NOT_DIFFERENTIABLE)) == []


def test_the_float32_kernels_agree_with_float64():
    cases = [op("layer_norm", normal(70, n) + 9, normal(n), normal(n)) for n in (5, 16, 37, 300)]
    cases += [op("softmax", normal(3, 40, n), axis=-1) for n in (1, 16, 37)]
    for channels, outputs in ((1, 16), (5, 32), (16, 48), (3, 8), (2, 20)):
        for window in (
            {"pads": [1]},
            {"strides": [2, 3], "dilations": [2, 1], "pads": [3, 0, -1, 2]},
        ):
            cases.append(
                op("conv", normal(3, channels, 13, 11), normal(outputs, channels, 3, 2), **window)
            )
        cases.append(
            op("max_pool", normal(2, outputs + 1, 5, 6).round(), kernel_shape=[3, 2], pads=[1])
        )
    for name, function, inputs in cases:
        found = []
        for dtype in (tv.float32, tv.float64):
            leaves = [tv.asarray(x, dtype, requires_grad=True) for x in inputs]
            found.append(tv.grad(tv.sin(function(*leaves)[0]).sum(), leaves))
            first = tv.grad(tv.sin(function(*leaves)[0]).sum(), leaves[0], create_graph=True)
            found[-1] += tv.grad(tv.square(first[0]).sum(), leaves)
        for narrow, wide in zip(*found, strict=True):
            np.testing.assert_allclose(
                narrow, wide, 1e-4, 1e-4 * (abs(wide).max().item() + 1), err_msg=name
            )
