"""`tv.export`: a function of tensors, written as ONNX.

The `recorder` runs the model once, with the symbolic sizes of `sizes` in place of its dynamic axes.
Each op becomes a `site`, whose rule in `rules` gives its shape and its nodes.
"""
