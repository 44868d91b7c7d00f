"""`Network`: arrays in, arrays out, on whichever device."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

from auricle.audio.arrays import Array
from auricle.runtime.recipe import Recipe
from auricle.runtime.settings import Settings

Shapes = dict[int, list[int]]  # -1 for an axis that still varies


class _Backend(Protocol):
    def __call__(self, inputs: Sequence[Array]) -> list[Array]: ...
    def attention_store(self, shape: tuple[int, ...]) -> Any: ...
    def prepare(self) -> None: ...


class Network:
    """Costs nothing until it is first called. Any number of threads may call it at once."""

    def __init__(self, recipe: Recipe, settings: Settings, shapes: Shapes | None = None) -> None:
        """`shapes` promises the shapes of some inputs, by their places. Many small layers run faster for it."""
        self._shapes = shapes
        self.recipe = recipe
        self.settings = settings
        self._lock = threading.Lock()
        self._run: _Backend | None = None

    def __call__(self, *inputs: Array) -> list[Array]:
        return self._backend()(inputs)

    def prepare(self) -> None:
        """Do now the loading that the first call would."""
        self._backend().prepare()

    def attention_store(self, shape: tuple[int, ...]) -> Any:
        """Zeros on the network's device. Given as an input, they are not copied, so the network can write to them."""
        return self._backend().attention_store(shape)

    def __reduce__(self) -> tuple[type["Network"], tuple[Recipe, Settings, Shapes | None]]:
        return Network, (self.recipe, self.settings, self._shapes)

    def _backend(self) -> _Backend:
        with self._lock:
            self._run = self._run or self._load()
            return self._run

    def _load(self) -> _Backend:
        if self.settings.on_gpu or self.settings.eager:
            from auricle.runtime.eager import EagerNetwork

            return EagerNetwork(self.recipe, self.settings)
        from auricle.runtime.cpu import CpuNetwork

        return CpuNetwork(self.recipe, self.settings, self._shapes)
