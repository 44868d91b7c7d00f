"""`Network`: arrays in, arrays out, on whichever device."""

import threading
from collections.abc import Callable, Sequence

from auricle.audio.arrays import Array
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings


class Network:
    """Costs nothing until it is first called. Any number of threads may call it at once."""

    def __init__(self, recipe: Recipe, settings: Settings) -> None:
        self.recipe = recipe
        self.settings = settings
        self._lock = threading.Lock()
        self._run: Callable[[Sequence[Array]], list[Array]] | None = None

    def __call__(self, *inputs: Array) -> list[Array]:
        with self._lock:
            self._run = self._run or self._load()
        return self._run(inputs)

    def __reduce__(self) -> tuple[type["Network"], tuple[Recipe, Settings]]:
        return Network, (self.recipe, self.settings)

    def _load(self) -> Callable[[Sequence[Array]], list[Array]]:
        if self.settings.on_gpu or self.settings.eager:
            from auricle.runtime.eager import EagerNetwork

            return EagerNetwork(self.recipe, self.settings)
        from auricle.runtime.cpu import CpuNetwork

        return CpuNetwork(self.recipe, self.settings)
