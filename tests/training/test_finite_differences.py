"""Each op's gradient against central differences, in float64."""

import numpy as np
import pytest

import tenvoy as tv
from tenvoy._autograd import rules
from tenvoy._core.dispatch import apply
from tenvoy._hosts import shared_engine
from tenvoy._training import control
from training.gradient_cases import FAMILIES, complex_normal, normal, op


def check(label, function, inputs):
    """Compares along random directions, one input at a time."""
    varied = [i for i, x in enumerate(inputs) if isinstance(x, np.ndarray) and x.dtype.kind in "fc"]
    assert varied, label

    def like(x):
        return complex_normal(*x.shape) if x.dtype.kind == "c" else normal(*x.shape)

    def outputs(tensors):
        results = function(*tensors)
        results = [results] if isinstance(results, tv.Tensor) else results
        return [y for y in results if y.dtype.kind in "fc"]

    def as_tensors(arrays):
        return [tv.asarray(x, copy=True) if isinstance(x, np.ndarray) else x for x in arrays]

    tensors = as_tensors(inputs)
    for i in varied:
        tensors[i].requires_grad_()
    results = outputs(tensors)
    # A few ops compute in float32 whatever they are given.
    step, tolerance = (2e-3, 1e-2) if results[0].dtype is tv.float32 else (1e-6, 2e-6)
    weights = [np.asarray(like(y)) for y in results]
    sum(tv.sum(apply("real", y * w)) for y, w in zip(results, weights, strict=True)).backward()

    def value(i, step):
        moved = [np.asarray(x + step) if j == i else x for j, x in enumerate(inputs)]
        pairs = zip(outputs(as_tensors(moved)), weights, strict=True)
        return sum((np.asarray(y) * w).real.sum() for y, w in pairs)

    for i in varied:
        gradient = np.asarray(tensors[i].grad)
        assert (gradient.shape, gradient.dtype) == (inputs[i].shape, inputs[i].dtype), label
        for _ in range(2):
            direction = like(inputs[i])
            expected = (value(i, step * direction) - value(i, -step * direction)) / (2 * step)
            found = (gradient.conj() * direction).real.sum()
            assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), (
                f"{label}, input {i}"
            )


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_match_finite_differences(family):
    for name, function, inputs in family():
        check(f"{name} {[getattr(x, 'shape', x) for x in inputs]}", function, inputs)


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
        "pack_integer_conv pack_integer_matmul pack_nbits pack_codes unpack_codes quantize "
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
    "shortcuts for tensors that are not recorded": "complex_part masked subscript unstack",
    "parts of a gradient or a step": (
        "average_pool_grad conv_weight_grad layer_norm_grad softmax_grad "
        "max_pool_grad resize_grad update gelu_slope recurrent_grad"
    ),
    "for inference only": (
        "append_cache batched_scan fused_attention pack_conv pack_conv_transpose split_channels"
    ),
    "a decomposition": "singular_values",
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
        for narrow, wide in zip(*found, strict=True):
            np.testing.assert_allclose(
                narrow, wide, 0, 1e-4 * (abs(wide).max().item() + 1), err_msg=name
            )
