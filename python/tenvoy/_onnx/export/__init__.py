"""Turns a Python function or a module into an ONNX file."""
