"""Writes ONNX."""
