"""Writes ONNX: `protobuf` encodes the format, and `export` turns a traced function into it.

`outline` is a loaded model in parts that can be written again, and `quantization` rewrites those.
"""
