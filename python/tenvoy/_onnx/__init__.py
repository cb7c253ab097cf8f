"""Writes ONNX: `protobuf` encodes the format, and `export` turns a traced function into it."""
