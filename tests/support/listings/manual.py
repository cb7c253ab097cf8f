"""Writes docs/coming-from.md from the tables."""

import inspect

from support import ROOT
from support.listings import calls, formulas, tfjs
from tenvoy.kernels._table import KERNELS

PAGE = ROOT / "docs/coming-from.md"

TEMPLATE = """# Coming from other libraries

Every name of five APIs, and its form in tenvoy. The tests run each row on every host, and this page
is generated from their tables. `F` is `tv.nn.functional`.

Throughout, failure raises, a call that changes several things changes all or none, and memory frees
itself. Where a library has a known fault, tenvoy gives the right value.

## tensor-js

One `Tensor` type serves every dtype. Operands broadcast and promote as in NumPy, and reshapes and
slices are views. Integer sums widen and integer means are floats, as in NumPy; pass `dtype=` to
keep the input's. `conv_transpose` takes ONNX's weights and padding: swap the weight's first two
axes, and pad by `dilation * (taps - 1) - pad`. Groups are ONNX's too. `s` and `t` are
[sparse tensors](sparse.md).

{tensor_js}

## TensorSharp

`out=` is the `result` argument. It may be a strided view, and may overlap an input.

{tensorsharp}

## TensorArray

Slots are written once and read by reference. Unlike in tfjs, an `element_shape` of `[]` means
scalars (leave it out for unknown), and `identical_element_shapes=False` lets shapes differ.

{tensor_array}

## MindSpore Lite

Models are ONNX files; see [models](models.md) and [fine-tuning](fine-tuning.md). The last five rows
need the native device.

{mindspore}

## tfjs kernels

`tv.kernels.run(name, inputs, attrs)` keeps tfjs's names, attributes, channels-last layouts and
meanings, for every numeric dtype. It gives a tensor, or a list if the kernel has several outputs.

```python
import numpy as np
import tenvoy as tv

x, w = np.ones((1, 5, 5, 3), np.float32), np.ones((3, 3, 3, 8), np.float32)
y = tv.kernels.run("Conv2D", {{"x": x, "filter": w}}, {{"strides": 2, "pad": "same"}})
assert y.shape == (1, 3, 3, 8)
```

{tfjs}
"""


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def translations(library, rows):
    return table([library, "tenvoy"], [(f"`{row.name}`", f"`{row.tenvoy}`") for row in rows])


def kernel_table():
    """Kernels that take the same inputs and attributes share a row."""
    groups = {}
    for name in sorted({case.name for case in tfjs.CASES}):
        inputs, attrs = [], []
        for key, parameter in inspect.signature(KERNELS[name].function).parameters.items():
            optional = "" if parameter.default is parameter.empty else "?"
            if parameter.kind is parameter.VAR_POSITIONAL:
                inputs.append("a list")
            elif key != "device":
                (attrs if parameter.kind is parameter.KEYWORD_ONLY else inputs).append(
                    key + optional
                )
        groups.setdefault((", ".join(inputs), ", ".join(attrs)), []).append(name)
    rows = [(", ".join(f"`{name}`" for name in names), *taken) for taken, names in groups.items()]
    return table(["Kernels", "Inputs", "Attributes"], rows)


def text():
    return TEMPLATE.format(
        tensor_js=translations("tensor-js", formulas.TENSOR_JS),
        tensorsharp=translations("TensorSharp", formulas.TENSORSHARP),
        tensor_array=translations("tfjs", calls.TENSOR_ARRAY),
        mindspore=translations("MindSpore Lite", calls.MINDSPORE + calls.MINDSPORE_NATIVE),
        tfjs=kernel_table(),
    )


if __name__ == "__main__":
    PAGE.write_text(text())
