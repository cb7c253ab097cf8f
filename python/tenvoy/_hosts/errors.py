"""The exceptions that tenvoy raises."""

import numpy as np

from . import tracebacks

__all__ = [
    "DeadlineError",
    "InputError",
    "InputIndexError",
    "InputTypeError",
    "LinAlgError",
    "MemoryLimitError",
    "ModelError",
    "TenvoyError",
    "UnsupportedError",
]


class TenvoyError(Exception):
    """The base of every error that tenvoy raises."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook. The message names the cause, which tenvoy's own frames would bury."""
        return tracebacks.rendered(self)


class ModelError(TenvoyError):
    """A model or weight file is damaged, or is not what it should be."""


class UnsupportedError(TenvoyError):
    """The request is valid, but this build or host cannot do it."""


class InputError(TenvoyError, ValueError):
    """An argument has the wrong name, shape, dtype or value."""


class InputIndexError(InputError, IndexError):
    """An index or axis is out of range."""


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type or dtype."""


class LinAlgError(InputError, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or its iteration did not converge."""


# In the other order, CPython refuses `MemoryLimitError.__new__`, which some picklers call.
class MemoryLimitError(MemoryError, TenvoyError):
    """A call needed more memory than its limit or the machine allows."""


class DeadlineError(TenvoyError, TimeoutError):
    """A call ran past its timeout."""


# In the order of the engine's `ErrorKind`, which starts at 1.
ENGINE_ERRORS: tuple[type[BaseException], ...] = (
    InputError,
    InputIndexError,
    InputTypeError,
    ModelError,
    UnsupportedError,
    MemoryLimitError,
    DeadlineError,
    # The call was stopped. A Ctrl-C is raised by the host that saw it.
    TenvoyError,
    TenvoyError,
    LinAlgError,
)


def from_engine(kind: int, message: str) -> BaseException:
    return ENGINE_ERRORS[kind - 1](message)
