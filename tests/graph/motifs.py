"""Subgraphs as exporters write them. Each keeps its input's shape, and names the ops it becomes."""

from math import pi, sqrt

import numpy as np

MOTIFS = {}


def motif(*ops):
    def register(function):
        MOTIFS[function.__name__] = (function, list(ops))
        return function

    return register


def mean(g, x, axis=-1):
    return g.ReduceMean(x, axes=[axis])


def conv(g, x, **attrs):
    return g.Conv(
        x, g.weights(g.size, g.size, 3, 3), g.weights(g.size), **{"pads": [1] * 4} | attrs
    )


def dense(g, x):
    return x @ g.weights(g.size, g.size) + g.weights(g.size)


def transposed(g, x):
    return g.Transpose(x, perm=[0, 1, 3, 2])


@motif("gelu")
def gelu_of_pytorch(g, x):
    return x * (g.Erf(x / sqrt(2)) + 1.0) * 0.5


@motif("gelu")
def gelu_of_tensorflow(g, x):
    return (0.5 * x) * (1.0 + g.Erf(x * sqrt(0.5)))


@motif("gelu")
def gelu_of_jax(g, x):
    return x * ((1.0 - g.Erf(g.Neg(x) * np.array([sqrt(0.5)]))) / 2.0)


@motif("gelu_tanh")
def gelu_by_tanh(g, x):
    return 0.5 * x * (1.0 + g.Tanh(sqrt(2 / pi) * (x + 0.044715 * x**3.0)))


@motif("gelu_tanh")
def gelu_by_tanh_factored(g, x):
    return x * (0.5 + 0.5 * g.Tanh(x * sqrt(2 / pi) * (1.0 + 0.044715 * x * x)))


@motif("silu")
def silu(g, x):
    return g.Sigmoid(x) * x


@motif("hard_swish")
def hard_swish_of_paddle(g, x):
    return x * g.Clip(x + 3.0, 0.0, 6.0) / 6.0


@motif("hard_swish")
def hard_swish_of_pytorch(g, x):
    return x * g.HardSigmoid(x, alpha=1 / 6, beta=0.5)


@motif("layer_norm")
def layer_norm_of_pytorch(g, x):
    centered = x - mean(g, x)
    return centered / g.Sqrt(mean(g, centered**2.0) + 1e-2) * g.weights(g.size) + g.weights(g.size)


@motif("layer_norm")
def layer_norm_of_keras(g, x):
    center = mean(g, x, 3)
    difference = x - center
    gain = g.Reciprocal(g.Sqrt(mean(g, difference * difference, 3) + 1e-2)) * g.weights(g.size)
    return x * gain + (g.weights(g.size) - center * gain)


@motif("layer_norm")
def layer_norm_of_flax(g, x):
    center = mean(g, x)
    variance = g.Max(0.0, mean(g, x * x) - center * center)
    return (x - center) * (1.0 / g.Sqrt(variance + 0.1) * g.weights(g.size)) + g.weights(g.size)


@motif("layer_norm")
def layer_norm_over_channels(g, x):
    normed = (x - mean(g, x, 1)) / g.Sqrt(mean(g, (x - mean(g, x, 1)) ** 2.0, 1) + 1e-2)
    return g.weights(g.size, 1, 1) * normed + g.weights(g.size, 1, 1)


@motif("rms_norm")
def rms_norm(g, x):
    return g.weights(g.size) * (x * (mean(g, x**2.0) + 1e-2) ** -0.5)


@motif("conv")
def conv_with_batch_norm(g, x):
    parameters = [g.weights(g.size) for _ in range(3)]
    return g.Relu(g.BatchNormalization(conv(g, x), *parameters, g.weights(g.size) ** 2 + 0.5))


@motif("conv")
def conv_with_padding_and_residual(g, x):
    return g.Clip(conv(g, g.Pad(x, [0, 0, 0, 1, 0, 0, 2, 0]), pads=[0, 0, 0, 1]) + x, 0.0, 6.0)


@motif("conv_transpose")
def scaled_conv_transpose(g, x):
    y = g.ConvTranspose(x, g.weights(g.size, g.size, 3, 3), pads=[1] * 4)
    return g.LeakyRelu(y * g.weights(g.size, 1, 1) - g.weights(1, g.size, 1, 1), alpha=0.2)


@motif("permute", "conv", "conv", "permute")
def channels_last_convs(g, x):
    for _ in range(2):
        x = g.Transpose(conv(g, g.Transpose(x, perm=[0, 3, 1, 2])), perm=[0, 2, 3, 1])
        x = g.Min(g.Relu(x + g.weights(g.size)), 6.0)
    return x


@motif("matmul", "matmul")
def feed_forward(g, x):
    return dense(g, gelu_of_pytorch(g, dense(g, x) * 0.5)) + x


@motif("reshape", "shape", "matmul", "reshape")
def dense_between_reshapes(g, x):
    flat = g.Gemm(
        g.Reshape(x, [-1, g.size]), g.weights(g.size, g.size), g.weights(g.size), transB=1
    )
    return gelu_by_tanh(g, g.Reshape(flat, g.Shape(x)))


@motif("matmul", "split", "permute", "fused_attention")
def self_attention(g, x):
    q, k, v = dense(g, x), x @ g.weights(g.size, g.size), dense(g, x)
    return g.Softmax(q @ transposed(g, k) / sqrt(g.size) + g.weights(g.size), axis=3) @ v


@motif("permute", "fused_attention")
def attention_with_empty_rows(g, x):
    mask = np.where(np.tri(g.size, k=-1), 0.0, -np.inf)
    weights = g.Softmax((x * 0.6) @ (transposed(g, x) * 0.6) + mask)
    return g.Where(g.IsNaN(weights), 0.0, weights) @ x


@motif("fused_attention")
def attention_with_filled_mask(g, x):
    scores = g.Where(np.tri(g.size, dtype=bool), x @ x * 0.3, -1e4)
    return g.Softmax(g.Where(g.rng.random(g.size) < 0.3, -9.0, scores) * 0.5) @ x


@motif("fused_attention")
def attention_of_opset_11(g, x):
    scores = x @ x / 2.0
    return g.Reshape(g.Softmax(g.Flatten(scores, axis=3)), g.Shape(scores)) @ x


@motif("slice", "unsqueeze", "broadcast_to", "shape", "fused_attention", "reshape")
def attention_with_repeated_heads(g, x):
    shared = g.Unsqueeze(g.Slice(x, [0], [1], [1]), [2])
    repeated = g.Reshape(g.Expand(shared, [g.size, 1, 1]), [-1, *[g.size] * 3])
    shape = g.Shape(repeated)
    return g.Reshape(g.Softmax(x @ transposed(g, repeated)) @ repeated, shape)


@motif("matmul", "softmax", "matmul", "fused_attention")
def softmax_over_queries(g, x):
    return g.Softmax(x @ x, axis=2) @ x


@motif("elementwise")
def elementwise_chain(g, x):
    y = g.Abs(x) * g.weights(g.size, 1) + 1.0
    return g.Where(g.Less(y, x), g.Tanh(y), g.Sigmoid(x)) * y


@motif("tanh")
def idle_nodes(g, x):
    g.Exp(x)
    y = g.Identity(g.Concat(transposed(g, transposed(g, x)), axis=0)) * g.Sub(3.0, 2.0)
    return g.Tanh(g.Pad(y, [0] * 8))


@motif("softmax", "add")
def repeated_nodes(g, x):
    return g.Softmax(x) + g.Softmax(x)


@motif("shape", "reshape", "softmax", "reshape")
def shape_arithmetic(g, x):
    rows = g.Gather(g.Shape(x), 0) * g.Gather(g.Shape(x), 1)
    flat = g.Reshape(x, g.Concat(g.Unsqueeze(rows, [0]), [-1], axis=0))
    return g.Reshape(g.Softmax(flat), g.Shape(x))
