"""`Tensor`, and the path that every eager op takes to the engine.

`dispatch` runs an op, `transfer` moves data in and out, and `history` and `mode` hold what the tape
needs to know of a tensor. What the core needs from higher layers is named in `above`.
"""
