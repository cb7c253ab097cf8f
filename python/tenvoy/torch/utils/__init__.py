"""`torch.utils`."""

from .. import _modules
from . import data as data

__getattr__ = _modules.lacking(__name__)
