"""Rewrites a model's nodes so that its weights, and perhaps its activations, are integers.

`schemes` is the way in. Each scheme edits a `rewrite.Rewrite`, and says in a `report` which
products stayed float. `weights` only stores int8, `calibrated` rounds activations over measured
ranges, and `products` makes integer products that need no calibration.
"""
