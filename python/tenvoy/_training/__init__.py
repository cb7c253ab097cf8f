"""Trains ordinary ONNX models, and writes them out again.

`loading` makes a `TrainModel` (`model`), which holds a `network` and its `trainer`. A step runs the
model's ops on the tape (`forward`, `control`) and lowers an `objective`. `recipe` and `selection`
decide how and what to train, and `exporting` writes the result.
"""
