"""Arrays that stay on a network's device: NumPy's under OpenVINO, and tensors under torch.

Both kinds take slices, `len` and `reshape`. To index one with an array, pass that through `Network.to_device` first:
torch would otherwise wait for the GPU while it copies the indices.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from auricle.audio.arrays import Array

DeviceArray: TypeAlias = Any


def to_host(array: DeviceArray) -> Array:
    """`array` in NumPy. On a GPU this is a sync: it waits for all the work that is queued there."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def concatenate(parts: Sequence[DeviceArray], axis: int = 0) -> DeviceArray:
    """The parts of one device, joined. A lone part is not copied."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts, axis)
    import torch

    return torch.cat(list(parts), axis)
