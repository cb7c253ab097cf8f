"""Modules, losses and optimisers, written once for `torch` and for `tenvoy`.

`python pytorch_cases.py`, where PyTorch is installed, stores what PyTorch gives in `pytorch.npz`.
"""

from pathlib import Path

import numpy as np

FIXTURE = Path(__file__).with_name("pytorch.npz")
IMAGE, TOKENS = (2, 4, 5, 6), (3, 2, 8)


def inputs_for(specs):
    """A spec is a shape of normal floats, or an array."""
    rng = np.random.default_rng(0)
    return [
        rng.standard_normal(spec, np.float32) if isinstance(spec, tuple) else spec for spec in specs
    ]


def in_place(nn):
    names = "LeakyReLU SiLU ELU Hardswish Mish SELU Hardtanh ReLU".split()
    layers = [(nn.Linear(8, 8), getattr(nn, name)(inplace=True)) for name in names]
    return nn.Sequential(*(layer for pair in layers for layer in pair))


def modules(nn):
    """For each name: a function that makes the module, and its inputs."""
    labels, chances = (
        np.array([0, 3, -100, 3, 1], np.int64),
        np.linspace(0, 1, 20, dtype="f4").reshape(5, 4),
    )
    padding = np.array([[False, False, True], [False, False, False]])
    future = np.triu(np.ones((3, 3), bool), 1)

    def encoder(**options):
        return nn.TransformerEncoderLayer(8, 2, 6, 0.0, **options)

    plain = (
        "ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Sigmoid Tanh Softplus Hardtanh "
        "Hardsigmoid Hardswish Flatten Identity"
    )
    regression = "MSELoss L1Loss HuberLoss SmoothL1Loss"
    return {
        **{name: (getattr(nn, name), [(2, 3, 2)]) for name in plain.split()},
        **{name: (getattr(nn, name), [(5, 4), chances]) for name in regression.split()},
        "Linear": (lambda: nn.Linear(8, 3), [TOKENS]),
        "Embedding": (
            lambda: nn.Embedding(5, 3, padding_idx=1),
            [np.array([[1, 4], [4, 0]], np.int64)],
        ),
        "Conv1d": (lambda: nn.Conv1d(2, 3, 4, padding="same", dilation=2), [TOKENS]),
        "Conv2d": (lambda: nn.Conv2d(4, 2, (3, 2), 2, (1, 0), groups=2), [IMAGE]),
        "Conv3d": (lambda: nn.Conv3d(2, 1, 2, bias=False), [IMAGE]),
        "ConvTranspose2d": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, 2), [(1, 4, 2, 3)]),
        "MaxPool2d": (lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True), [IMAGE]),
        "AvgPool2d": (lambda: nn.AvgPool2d(3, 2, 1), [IMAGE]),
        "AdaptiveAvgPool2d": (lambda: nn.AdaptiveAvgPool2d((3, 2)), [IMAGE]),
        "BatchNorm1d": (lambda: nn.BatchNorm1d(4, momentum=None), [(5, 4)]),
        "BatchNorm2d": (lambda: nn.BatchNorm2d(4), [IMAGE]),
        "BatchNorm2d eval": (lambda: nn.BatchNorm2d(4).eval(), [IMAGE]),
        "LayerNorm": (lambda: nn.LayerNorm((2, 8)), [TOKENS]),
        "RMSNorm": (lambda: nn.RMSNorm(8), [TOKENS]),
        "GroupNorm": (lambda: nn.GroupNorm(2, 4), [IMAGE]),
        "PReLU": (lambda: nn.PReLU(2), [TOKENS]),
        "Softmax": (lambda: nn.Sequential(nn.Softmax(1), nn.LogSoftmax(-1)), [TOKENS]),
        "nearest": (lambda: nn.Upsample((7, 4)), [(1, 1, 3, 5)]),
        "nearest-exact": (lambda: nn.Upsample((7, 4), mode="nearest-exact"), [(1, 1, 3, 5)]),
        "bilinear": (lambda: nn.Upsample(scale_factor=1.5, mode="bilinear"), [(1, 1, 3, 5)]),
        "bicubic": (
            lambda: nn.Upsample(scale_factor=1.5, mode="bicubic", align_corners=True),
            [(1, 1, 3, 5)],
        ),
        "MultiheadAttention": (
            lambda: nn.MultiheadAttention(8, 2),
            [TOKENS, TOKENS, TOKENS, padding],
        ),
        "cross attention": (
            lambda: nn.MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True),
            [(2, 3, 4), (2, 5, 3), (2, 5, 2)],
        ),
        "TransformerEncoderLayer": (encoder, [TOKENS, future, padding]),
        "TransformerEncoder": (
            lambda: nn.TransformerEncoder(
                encoder(activation="gelu", norm_first=True, batch_first=True), 2
            ),
            [TOKENS],
        ),
        "TransformerDecoder": (
            lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 6, 0.0), 2),
            [TOKENS, (5, 2, 8), future],
        ),
        "in place": (lambda: in_place(nn), [TOKENS]),
        "reflected": (lambda: nn.Conv2d(4, 2, 3, 2, (1, 2), padding_mode="reflect"), [IMAGE]),
        "circular": (lambda: nn.Conv1d(2, 3, 4, padding="same", padding_mode="circular"), [TOKENS]),
        "InstanceNorm2d": (lambda: nn.InstanceNorm2d(4, affine=True), [IMAGE]),
        "InstanceNorm3d": (lambda: nn.InstanceNorm3d(2), [IMAGE]),
        "AdaptiveMaxPool2d": (lambda: nn.AdaptiveMaxPool2d((3, 2)), [IMAGE]),
        "PixelShuffle": (lambda: nn.Sequential(nn.PixelShuffle(2), nn.GLU()), [IMAGE]),
        "area": (lambda: nn.Upsample(scale_factor=0.5, mode="area"), [IMAGE]),
        "ReLU6 at its limits": (nn.ReLU6, [np.float32([0, 6, 3, -1])]),
        "Unflatten": (lambda: nn.Unflatten(-1, (2, 4)), [TOKENS]),
        "RNN tanh": (lambda: nn.RNN(8, 1, bidirectional=True), [TOKENS]),
        "RNN": (lambda: nn.RNN(8, 3, nonlinearity="relu"), [TOKENS]),
        "LSTM": (lambda: nn.LSTM(8, 3, 2, bidirectional=True, batch_first=True), [TOKENS]),
        "LSTM unbatched": (lambda: nn.LSTM(4, 3, bias=False), [(5, 4)]),
        "GRU": (lambda: nn.GRU(8, 3, 2, bidirectional=True), [TOKENS, (4, 2, 3)]),
        "LSTMCell": (lambda: nn.LSTMCell(4, 3), [(5, 4)]),
        "GRUCell": (lambda: nn.GRUCell(4, 3), [(5, 4), (5, 3)]),
        "CrossEntropyLoss": (lambda: nn.CrossEntropyLoss(label_smoothing=0.1), [(5, 4), labels]),
        "soft labels": (lambda: nn.CrossEntropyLoss(reduction="sum"), [(5, 4), chances]),
        "pixel labels": (lambda: nn.CrossEntropyLoss(reduction="none"), [(1, 4, 5), labels[None]]),
        "NLLLoss": (nn.NLLLoss, [(5, 4), labels]),
        "BCELoss": (nn.BCELoss, [chances * 0.9 + 0.05, chances[::-1].copy()]),
        "BCEWithLogitsLoss": (nn.BCEWithLogitsLoss, [(5, 4), chances]),
        "KLDivLoss": (lambda: nn.KLDivLoss(reduction="batchmean"), [(5, 4), chances + 0.1]),
    }


def optimizers(optim):
    return {
        "sgd": lambda weights: optim.SGD(weights, 0.1, weight_decay=0.1),
        "momentum": lambda weights: optim.SGD(weights, 0.1, momentum=0.9, dampening=0.2),
        "nesterov": lambda weights: optim.SGD(weights, 0.1, momentum=0.9, nesterov=True),
        "adam": lambda weights: optim.Adam(weights, 0.1, weight_decay=0.1),
        "adamw": lambda weights: optim.AdamW(
            [{"params": weights, "betas": (0.8, 0.9)}], 0.1, eps=1e-3
        ),
    }


def schedules(library):
    """The rates that each schedule gives over 30 steps."""
    kinds = library.optim.lr_scheduler
    makers = {
        "step": lambda o: [kinds.StepLR(o, 7, 0.5)],
        "milestones": lambda o: [kinds.MultiStepLR(o, [0, 3, 3, 20])],
        "chained": lambda o: [kinds.LinearLR(o, 0.1, 0.9, 8), kinds.ExponentialLR(o, 0.9)],
        "cosine": lambda o: [kinds.CosineAnnealingLR(o, 9, 0.01)],
        "function": lambda o: [kinds.LambdaLR(o, lambda step: 1 / (step + 2))],
        "plateau": lambda o: [kinds.ReduceLROnPlateau(o, "max", 0.5, 2, cooldown=1, min_lr=0.04)],
    }
    rates = {}
    for name, make in makers.items():
        optimizer = library.optim.SGD(library.nn.Linear(1, 1).parameters(), 0.5)
        chain, seen = make(optimizer), rates.setdefault(f"{name} schedule", [])
        for step in range(30):
            seen.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            for schedule in chain:
                schedule.step(*[np.sin(step / 3)] * (name == "plateau"))
    return rates


def flat(nest):
    return [x for part in nest for x in flat(part)] if isinstance(nest, tuple) else [nest]


def start_of(name, shape):
    """Weights that both libraries load, so that the fixture need not hold them."""
    rng = np.random.default_rng(list(name.encode()))
    return (
        rng.uniform(0.5, 1.5, shape) if "running_var" in name else rng.normal(0, 0.4, shape)
    ).astype("f4")


def module_results(library, make, specs):
    """The outputs, the gradients and the state after one call, by name."""
    module = make()
    state = {name: x for name, x in module.state_dict().items() if "num_batches" not in name}
    module.load_state_dict(
        {name: library.asarray(start_of(name, tuple(x.shape))) for name, x in state.items()}, False
    )
    inputs = [library.asarray(x, requires_grad=x.dtype.kind == "f") for x in inputs_for(specs)]
    outputs = flat(module(*inputs))
    sum(library.sin(y * 2).sum() for y in outputs).backward()
    results = {f"output {i}": y for i, y in enumerate(outputs)}
    results |= {f"input {i} grad": x.grad for i, x in enumerate(inputs) if x.requires_grad}
    results |= {f"{name} grad": weight.grad for name, weight in module.named_parameters()}
    results |= dict(module.named_buffers())
    return {name: x.detach().numpy() for name, x in results.items()}


def optimizer_result(library, make):
    weight = library.asarray(start_of("weight", (37,)), requires_grad=True)
    optimizer = make([weight])
    for step in range(6):
        optimizer.zero_grad()
        library.sin(weight * (step + 1)).sum().backward()
        library.nn.utils.clip_grad_norm_([weight], 10)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return weight.detach().numpy()


if __name__ == "__main__":
    import torch

    stored = {name: optimizer_result(torch, make) for name, make in optimizers(torch.optim).items()}
    for case, (make, specs) in modules(torch.nn).items():
        stored |= {f"{case}/{name}": x for name, x in module_results(torch, make, specs).items()}
    np.savez_compressed(FIXTURE, **stored, **schedules(torch))
