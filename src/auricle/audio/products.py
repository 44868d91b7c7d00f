"""Matrix products that stay on the calling thread.

OpenBLAS shares out any sizeable product, and its threads then spin, taking a quarter of the cores from the networks.
"""

import numpy as np

from auricle.audio.arrays import Floats

_MOST_MULTIPLICATIONS = 1 << 18  # in a product that OpenBLAS does not share out


def product(left: Floats, right: Floats, out: Floats | None = None) -> Floats:
    """`left @ right`, for many rows and a small `right`."""
    out = np.empty((len(left), right.shape[1]), np.float32) if out is None else out
    rows = max(1, _MOST_MULTIPLICATIONS // right.size)
    whole = len(left) - len(left) % rows
    np.matmul(left[:whole].reshape(-1, rows, len(right)), right, out=out[:whole].reshape(-1, rows, out.shape[1]))
    np.matmul(left[whole:], right, out=out[whole:])
    return out
