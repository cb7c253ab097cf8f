import io

import numpy as np
import pytest

import tenvoy as tv
from tenvoy import nn
from training import pytorch_cases as cases
from training.oracles import described, in_onnxruntime

F = nn.functional


def exported(model, example, **options):
    file = io.BytesIO()
    tv.export(model, example, file, **options)
    return file.getvalue()


def check(label, model, data, *inputs):
    """Both runtimes give what the model does, for each tuple of inputs."""
    names = [info.name for info in tv.load(data).inputs]
    feeds = [dict(zip(names, arrays, strict=True)) for arrays in inputs]
    for feed, theirs in zip(feeds, in_onnxruntime(data, *feeds), strict=True):
        with tv.no_grad():
            expected = cases.flat(model(*map(tv.asarray, feed.values())))
        for found in (theirs, tv.load(data).predict(feed).values()):
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, np.asarray(b), 2e-4, 2e-5, err_msg=label, strict=True)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_every_module_exports():
    for case, (make, specs) in cases.modules(nn).items():
        module, inputs = make().eval(), tuple(cases.inputs_for(specs))
        check(case, module, exported(module, inputs, dynamic_axes={}), inputs)


def written_in_part(x):
    y = x * 2
    y += 1
    return y


def spectra(x):
    half, whole = tv.fft.rfft(x, axis=1), tv.fft.fft2(x, norm="ortho")
    filtered = half * (half.conj() + 1j) / (half[:, :1] + 30) - x[:, :1]
    return (
        abs(half),
        whole.imag,
        tv.fft.ifft(tv.exp(1j * x), 7).real,
        tv.fft.irfft(filtered, x.shape[1], axis=1),
        tv.fft.irfft(whole, norm="forward"),
    )


FUNCTIONS = {
    "unary": lambda x: tuple(
        getattr(tv, name)(x)
        for name in [
            "expm1",
            "trunc",
            "square",
            "sign",
            "round",
            "ceil",
            "tan",
            "asinh",
            "isfinite",
        ]
    ),
    "positive": lambda x: tuple(
        getattr(tv, name)(abs(x)) for name in ["log1p", "log2", "log10", "rsqrt"]
    ),
    "binary": lambda x: tuple(
        getattr(tv, name)(x, x[:1] + 0.3)
        for name in [
            "remainder",
            "floor_divide",
            "trunc_divide",
            "atan2",
            "hypot",
            "logaddexp",
            "maximum",
            "not_equal",
        ]
    ),
    "promotion": lambda x: (
        (x > 0) & (x < 1),
        tv.astype(x * 9, tv.int32) // 2 + x,
        tv.clip(x, x[:1], 1.0),
    ),
    "reductions": lambda x: (
        x.var(axis=0),
        x.std(),
        x.max(axis=(0, 2)),
        x.argmax(axis=1),
        x.argmin(),
        (x > 0).any(axis=1),
        tv.cumulative_sum(x, axis=1),
    ),
    "sizes": lambda x: (
        x.reshape(x.shape[0] * x.shape[1], -1).sum(axis=0) / x.shape[1],
        x * x.shape[1] ** -0.5,
    ),
    "positions": lambda x: x + tv.arange(x.shape[1], dtype=tv.float32)[:, None] + tv.ones_like(x),
    "slices": lambda x: (
        x[:, -1],
        x[:, 1:, ::2],
        x[::-1],
        x[:, : x.shape[1] - 1],
        x[..., [2, 0]],
        tv.roll(x, 1, axis=1),
    ),
    "joins": lambda x: (
        tv.stack([x, -x], axis=1),
        tv.concat([x, x], axis=1),
        tv.tile(x, (1, 2, 1)),
        tv.repeat(x, 2, axis=1),
        F.pad(x, (1, 2)),
    ),
    "order": lambda x: (
        tv.sort(x, axis=1),
        tv.argsort(x, axis=-1),
        tv.tril(x @ x.mT),
        tv.einsum("bij,bkj->bik", x, x),
    ),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "diagonals": lambda x: (
        *(tv.diagonal(x, offset, 1, 2) for offset in (-1, 0, 2)),
        tv.diagonal(x, 0, 2, 0),
        x @ x.mT + tv.eye(x.shape[1], k=1, dtype=x.dtype),
    ),
    "other creation and movement": lambda x: (
        x * tv.linspace(-1, 2, x.shape[1], dtype=x.dtype)[:, None],
        tv.index_add(x, [0, 2, 0], x[..., :3], axis=2),
        F.pad(x, (1, 2, 2, 0), "circular"),
    ),
    "spectra": spectra,
    "writes": written_in_part,
}


def test_functions_export_with_dynamic_axes():
    for name, function in FUNCTIONS.items():
        data = exported(function, normal(1, 5, 4), dynamic_axes={"x": {0: "batch", 1: "length"}})
        check(name, function, data, (normal(3, 11, 4),), (normal(1, 2, 4),))


def test_a_transformer_keeps_its_names_and_dynamic_axes():
    class Tagger(nn.Module):
        def __init__(self):
            self.words, self.places = nn.Embedding(20, 8), nn.Embedding(9, 8)
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.memory = nn.LSTM(8, 3, batch_first=True, bidirectional=True)

        def forward(self, ids, padding):
            x = self.words(ids) + self.places(tv.arange(ids.shape[1]))
            return self.memory(self.layer(x, src_key_padding_mask=padding))[0]

    def inputs(*shape):
        ids = np.random.default_rng(0).integers(0, 20, shape, np.int64)
        return ids, np.broadcast_to(np.arange(shape[1]) > 2, shape).copy()

    model, axes = Tagger(), {0: "batch", 1: "length"}
    data = exported(
        model, inputs(2, 9), dynamic_axes={"ids": axes, "padding": axes}, output_names=["tags"]
    )
    assert model.layer.training
    check("tagger", model.eval(), data, inputs(5, 4), inputs(1, 1))
    facts = described(data)
    assert facts["outputs"] == {"tags": ["batch", "length", 6]}
    assert facts["weights"].keys() == model.state_dict().keys()


def test_image_sizes_may_vary():
    down, up = nn.Conv2d(2, 3, 3, stride=2), nn.GroupNorm(1, 3)

    def model(x):
        small = up(down(x))
        return F.interpolate(small, x.shape[2:], mode="bilinear"), small.reshape(
            *small.shape[:2], -1
        )

    data = exported(model, normal(1, 2, 8, 8), dynamic_axes={"x": [0, 2, 3]})
    check("image", model, data, (normal(2, 2, 13, 6),))


def test_the_batch_axis_is_dynamic_where_it_can_be():
    assert described(exported(nn.Linear(3, 2), normal(4, 3)))["inputs"] == {"x": ["batch", 3]}
    assert described(exported(lambda x: x.reshape(12), normal(4, 3)))["inputs"] == {"x": [4, 3]}


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, "reads a tensor"),
        (lambda x: x + np.arange(x.shape[0]), "line .* of .*test_export.py takes the plain value"),
        (lambda x: x * 2 ** x.shape[0], "plain value"),
        (lambda x: x[: len(x) // 2], r"x.shape\[0\] for len\(x\)"),
        (lambda x: sum(x), "plain value"),
        (lambda x: x.reshape(2, 2), "only where x_0 is 4"),
        (lambda x: x[x > 0], "depends on a tensor's elements"),
        (lambda x: F.dropout(x), "random"),
        (lambda x: tv.fft.rfft(x), "output is complex"),
        (lambda x: tv.cumulative_prod(x), "no form of cumprod"),
    ],
)
def test_what_would_be_wrong_is_refused_and_leaves_the_file(function, reason, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(tv.UnsupportedError, match=reason):
        tv.export(function, normal(4), path, dynamic_axes={"x": [0]})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_checks_of_a_size_do_not_stop_an_export():
    def checked(x):
        assert 0 < x.shape[0] <= 1024
        if x.shape[0] * x.shape[1] > 5000:
            raise ValueError(f"{x.shape} is too large")
        return x.sum(axis=0) / max(x.shape[0], 1) if x.size != 0 else x

    data = exported(checked, normal(4, 3), dynamic_axes={"x": [0, 1]})
    check("checked", checked, data, (normal(1, 7),), (normal(700, 2),))


def test_losses_export():
    def losses(x, labels):
        return (
            F.cross_entropy(x, labels, ignore_index=1),
            F.cross_entropy(x, labels, x[0, :, 0] ** 2, label_smoothing=0.1),
            F.nll_loss(x, labels, reduction="none"),
            F.nll_loss(x[0, :, 0], labels[0, 0], reduction="sum"),
        )

    def inputs(rows):
        return normal(rows, 3, 2), np.arange(rows * 2, dtype=np.uint8).reshape(rows, 2) % 3

    check("losses", losses, exported(losses, inputs(2)), inputs(5))


def test_an_exported_module_goes_on_training_as_it_would_have():
    class Shifted(nn.Sequential):
        def forward(self, x):
            return super().forward(x - self.shift)

    norms = nn.BatchNorm1d(5, momentum=0.3), nn.BatchNorm1d(3, affine=False)
    module = Shifted(nn.Linear(4, 5), norms[0], nn.Linear(5, 3), norms[1])
    module.register_buffer("shift", normal(4))
    x, y, optimizer = normal(6, 4), normal(6, 3), tv.optim.SGD(module.parameters(), 0.1)
    model = tv.load_train(exported(module, x), loss="mse", optimizer="sgd", learning_rate=0.1)
    assert sorted(model.trainable) == sorted(name for name, _ in module.named_parameters())
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(module(tv.asarray(x)), y).backward()
        optimizer.step()
        model.run_step([x], y)
    for name, found in model.get_weights().items():
        np.testing.assert_allclose(found, module.state_dict()[name], atol=1e-4, err_msg=name)
