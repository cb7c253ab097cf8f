"""Trains ordinary ONNX models, and writes them out again."""
