"""The parts of `onnxruntime.capi` that programs import by name."""
