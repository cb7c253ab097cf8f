"""Models from ONNX's textual syntax, which suits subgraphs and functions."""

from support.oracle import oracle


@oracle
def parsed(text, opset=21, constants=None):
    """`constants` become initializers. Functions may be in the domain "local"."""
    from onnx import numpy_helper, parser

    imports = f'["" : {opset}, "local" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3]'
    model = parser.parse_model(f"<ir_version: 10, opset_import: {imports}>\n{text}")
    tensors = (numpy_helper.from_array(value, name) for name, value in (constants or {}).items())
    model.graph.initializer.extend(tensors)
    return model.SerializeToString()


def function(text):
    return f'\n<domain: "local", opset_import: ["" : 21, "local" : 1]>\n{text}'


def varint(number):
    low = bytes([number & 0x7F | (0x80 if number > 0x7F else 0)])
    return low + varint(number >> 7) if number > 0x7F else low


def field(tag, value):
    """One protobuf field, for models that the onnx package will not write."""
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data
