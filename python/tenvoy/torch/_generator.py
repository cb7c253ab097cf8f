"""PyTorch's generator of random numbers, over tenvoy's."""

from typing import Any, Self

import tenvoy as tv

from ._translation import dressed
from ._types import CPU, StandIn, check_device


class Generator(StandIn):
    """A sequence of random draws."""

    __module__ = "tenvoy.torch"

    def __init__(self, device: Any = "cpu") -> None:
        check_device(device)
        # As in PyTorch, a new generator always starts from one seed.
        self._own, self.device = tv.random.Generator(67280421310721), CPU

    def manual_seed(self, seed: int) -> Self:
        """Starts the sequence again."""
        self._own.seed(int(seed))
        return self

    def seed(self) -> int:
        """Starts the sequence from the system's entropy, and gives that seed."""
        return self.manual_seed(tv.random.Generator()._next_seed()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the sequence started from."""
        return int(self._own._key)

    def get_state(self) -> Any:
        """The seed and the number of draws, as a tensor of bytes."""
        state = f"{self._own._key} {self._own._draws}".encode()
        return dressed(tv.asarray(list(state), tv.uint8))

    def set_state(self, new_state: Any) -> Self:
        """Goes on from what `get_state` gave."""
        try:
            self._own._key, self._own._draws = map(int, bytes(new_state.tolist()).split())
        except ValueError:
            raise tv.InputError("set_state: this is not a state that tenvoy gave") from None
        return self


default_generator = Generator()
default_generator._own = tv.random.default_generator()
