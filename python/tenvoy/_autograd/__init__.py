"""Reverse-mode gradients. The tape and its rules load when gradients are first used.

`tape.py` records a node for each op, and `overwrites.py` notices when a node's tensors are written.
`backward.py` walks the nodes, calling each op's rule from `rules/`. `custom.py` puts users' own
rules on the tape, and `transforms.py` turns functions into their derivatives.
"""
