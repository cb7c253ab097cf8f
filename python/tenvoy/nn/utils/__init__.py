"""Gradient clipping, weights as one vector, and in `rnn` sequences of unequal length."""

# ruff: noqa: F403

from ..._released import publish as _publish
from . import rnn as rnn
from ._gradients import *

_publish(globals())
