"""Copies from the host to a device that do not wait for it."""

import numpy as np
import torch

from auricle.audio.arrays import Array


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """A copy of `array` on `device`. An ordinary copy to a GPU would first wait for all the work that is queued there.

    torch does not use pinned memory again until the copy out of it is done, so the caller need keep nothing.
    """
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True, copy=True)
