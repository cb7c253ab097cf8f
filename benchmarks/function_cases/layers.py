"""nn, gradients and optimisers, beside PyTorch, which runs the same code."""

from functools import partial
from typing import Any

import numpy as np

from .table import SAME, Case, Family, each

alike = partial(Case, torch=SAME)


def filled(xp: Any, module: Any) -> Any:
    """The module with weights that every library agrees on."""
    rng = np.random.default_rng(0)
    shapes = {name: tuple(weight.shape) for name, weight in module.state_dict().items()}
    noise = {name: rng.standard_normal(shapes[name], np.float32) / 20 for name in sorted(shapes)}
    module.load_state_dict({name: xp.asarray(values) for name, values in noise.items()})
    return module


def gradient(xp: Any, result: Any, leaf: Any) -> Any:
    leaf.grad = None
    result.backward(result.detach().abs())
    return leaf.grad


def trained(xp: Any, values: Any, count: int = 4) -> list[Any]:
    """Weights that have gradients."""
    weights = [(values + n).requires_grad_() for n in range(count)]
    for weight in weights:
        weight.grad = values.clone()
    return weights


def _ranks(template: str) -> list[Case]:
    inputs = {"1": "signal", "2": "image", "3": "volume"}
    return [alike(template.replace("#", n).replace("INPUT", x)) for n, x in inputs.items()]


FUNCTIONAL = [
    *each(alike, "F.#(x)", "elu gelu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish"),
    *each(alike, "F.#(x)", "relu relu6 selu sigmoid silu softplus tanh normalize"),
    *each(alike, "F.#(x, 0)", "softmax log_softmax"),
    alike("F.prelu(image, gain)"),
    alike("F.linear(x, y, x[:, 0])"),
    alike("F.embedding(row_ids, x)"),
    alike("F.one_hot(classes, columns)"),
    alike("F.dropout(y, 0.1) => got.mean()", 0.2),
    alike("F.dropout2d(image, 0.1) => got.shape"),
    alike("F.glu(image, 1)"),
    alike("F.pixel_shuffle(image, 2)"),
    alike("F.cosine_similarity(x, y)"),
    alike("F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)"),
    *each(alike, "F.pad(image, [1, 2, 2, 1], '#')", "constant reflect replicate circular"),
    *each(alike, "F.interpolate(image, None, 2, '#')", "nearest bilinear bicubic"),
    *each(alike, "F.#_loss(x, y)", "huber l1 mse smooth_l1"),
    *each(alike, "F.#(p, label)", "binary_cross_entropy binary_cross_entropy_with_logits"),
    alike("F.kl_div(x, p, reduction='batchmean')"),
    *each(alike, "F.#(x, classes)", "cross_entropy nll_loss"),
    alike("F.layer_norm(x, (columns,), row, row)"),
    alike("F.rms_norm(x, (columns,), row)"),
    alike("F.group_norm(image, 2, gain, shift)"),
    alike("F.batch_norm(image, shift, gain, gain, shift)"),
    alike("F.batch_norm(image, shift.clone(), gain.clone(), gain, shift, True)"),
    *_ranks("F.conv#d(INPUT, taps#, shift, padding=1)"),
    *_ranks("F.conv_transpose#d(INPUT, taps#, shift, stride=2)"),
    *_ranks("F.avg_pool#d(INPUT, 2)"),
    *_ranks("F.max_pool#d(INPUT, 3, 2)"),
    *_ranks("F.adaptive_avg_pool#d(INPUT, 2)"),
    *_ranks("F.adaptive_max_pool#d(INPUT, 2)"),
    *each(alike, "F.adaptive_avg_pool2d(image, #)", "1 7"),
    *each(alike, "F.#(x)", "celu hardshrink softshrink softsign tanhshrink"),
    alike("F.softmin(x, 1)"),
    alike("F.threshold(x, 0.5, 0.0)"),
    alike("F.gumbel_softmax(x) => got.sum(1)"),
    alike("F.dropout1d(signal, 0.1) => got.shape"),
    alike("F.dropout3d(volume, 0.1) => got.shape"),
    alike("F.instance_norm(image)"),
    alike("F.local_response_norm(image, 3)"),
    alike("F.pixel_unshuffle(image[..., :4, :4], 2)"),
    alike("F.unfold(image, 3)"),
    alike("patches = F.unfold(image, 3); F.fold(patches, area, 3)"),
    alike("theta = heads[0, :batch, :2, :3]; F.affine_grid(theta, (len(theta), 1, *area), False)"),
    alike(
        "grid = image[:, :2].permute(0, 2, 3, 1) / 3; "
        "F.grid_sample(image, grid, align_corners=False)"
    ),
    alike("F.bilinear(x[:, :5], y[:, :5], image[0, :, :5, :5])"),
    alike("F.embedding_bag(order[:, :8] % rows, x)"),
    alike("F.pairwise_distance(x, y)"),
    alike("F.cosine_embedding_loss(x, y, label[:, 0] * 2 - 1)"),
    alike("F.gaussian_nll_loss(x, p, y)"),
    alike("F.margin_ranking_loss(x, y, label * 2 - 1)"),
    alike("F.multi_margin_loss(x, classes)"),
    alike("F.triplet_margin_loss(x, y, p)"),
    *each(alike, "F.#_loss(x, label * 2 - 1)", "hinge_embedding soft_margin"),
    *each(alike, "F.#_loss(x, label)", "multilabel_soft_margin poisson_nll"),
]

_WIDTH = "width = tokens.shape[2]"


def _module(name: str, arguments: str, inputs: str = "tokens") -> Case:
    return alike(f"{_WIDTH}; {name} = filled(xp.nn.{name}({arguments})); {name}({inputs})")


MODULES = [
    *(_module(name, "width, 64, batch_first=True") for name in ("GRU", "LSTM", "RNN")),
    *(_module(name, "width, 64", "tokens[0]") for name in ("GRUCell", "LSTMCell")),
    _module("Linear", "width, 64"),
    _module("MultiheadAttention", "width, 2, batch_first=True", "tokens, tokens, tokens"),
    _module("TransformerEncoderLayer", "width, 2, width, 0.0, batch_first=True"),
]

_SPREAD = " => got.square().mean()"
INITIALISERS = [
    *each(alike, "xp.nn.init.#_(x)", "eye ones zeros"),
    alike("xp.nn.init.dirac_(taps2)"),
    *each(alike, "xp.nn.init.#_(x) => got.shape", "orthogonal trunc_normal"),
    alike("xp.nn.init.calculate_gain('relu')"),
    alike("xp.nn.init.constant_(x, 2.0)"),
    *(
        alike(f"xp.nn.init.{family}{law}_(x){_SPREAD}", 0.8)
        for family in ("", "kaiming_", "xavier_")
        for law in ("normal", "uniform")
    ),
]

GRADIENTS = [
    *(
        alike(f"{leaf}.requires_grad_(); gradient({code}, {leaf})")
        for leaf, codes in {
            "x": """x*y x.tanh() F.gelu(x) x@y.T x.mean(0) F.softmax(x,1) x[row_ids] x[1:,::2]
                F.layer_norm(x,(columns,),row) F.cross_entropy(x,classes) F.embedding(row_ids,x)""",
            "image": """F.conv2d(image,taps2) F.max_pool2d(image,2) F.avg_pool2d(image,2)
                F.batch_norm(image,None,None,gain,shift,True) F.group_norm(image,2,gain,shift)
                F.interpolate(image,None,2,'bilinear')""",
            "taps2": "F.conv2d(image,taps2)",
            "heads": "F.scaled_dot_product_attention(heads,heads,heads)",
        }.items()
        for code in codes.split()
    ),
    *each(
        alike,
        f"{_WIDTH}; # = filled(xp.nn.#(width, 64, batch_first=True)); "
        "gradient(#(tokens)[0], #.weight_hh_l0)",
        "GRU LSTM",
    ),
    Case(
        "x.requires_grad_(); xp.grad((x * y).sum(), [x])",
        torch="x.requires_grad_(); xp.autograd.grad((x * y).sum(), [x])",
    ),
    alike("x.requires_grad_(); xp.no_grad()(xp.tanh)(x)"),
]


def _step(name: str, arguments: str) -> Case:
    """PyTorch gets its fused kernel, which is its fastest on a CPU."""
    code = f"w = trained(x); {name} = xp.optim.{name}(w, {arguments}#); {name}.step() => w"
    return Case(code.replace("#", ""), torch=code.replace("#", ", fused=True"))


OPTIMISERS = [
    _step("SGD", "0.1, 0.9"),
    _step("Adam", "0.1"),
    _step("AdamW", "0.1"),
    *each(
        alike, "w = trained(x); # = xp.optim.#(w); #.step() => w", "Adadelta Adagrad Adamax RMSprop"
    ),
    alike("w = trained(x); xp.nn.utils.parameters_to_vector(w)"),
    alike(
        "sgd = xp.optim.SGD(trained(x)); "
        "schedule = xp.optim.lr_scheduler.CosineAnnealingLR(sgd, 9); sgd.step(); "
        "schedule.step() => schedule.get_last_lr()"
    ),
    alike("w = trained(x); xp.nn.utils.clip_grad_norm_(w, 1.0)"),
    alike("w = trained(x); xp.nn.utils.clip_grad_value_(w, 1.0) => w[0].grad"),
    *each(
        alike,
        "adam = xp.optim.Adam(trained(x)); adam.step(); saved = adam.state_dict(); adam.# => 0",
        "zero_grad() state_dict() load_state_dict(saved)",
    ),
]

_HELPERS = (filled, gradient, trained)
FAMILIES = [
    Family(
        "nn.functional",
        ["nn.functional"],
        FUNCTIONAL,
        {
            "what the forms of fixed rank call": """adaptive_average_pool average_pool conv
                conv_transpose max_pool"""
        },
    ),
    # The other modules only hold weights for a function above.
    Family("nn", ["nn.init"], [*MODULES, *INITIALISERS], helpers=_HELPERS),
    Family("gradients", [], GRADIENTS, helpers=_HELPERS),
    Family(
        "optim",
        ["optim", "optim.Optimizer", "nn.utils"],
        OPTIMISERS,
        {
            "part of making an optimiser": "Optimizer ParameterGroup add_param_group",
            "its time is that of its closure": "LBFGS",
            "gives views": "vector_to_parameters",
        },
        _HELPERS,
    ),
]
