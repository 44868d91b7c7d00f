import numpy as np
import pytest
from numpy.testing import assert_allclose

from auricle.audio.products import product


@pytest.mark.parametrize("rows", [0, 1, 12, 13, 500])
def test_a_product_in_parts_equals_the_whole_even_into_a_view(rows):
    rng = np.random.default_rng(rows)
    left, right = rng.random((rows, 257), np.float32), rng.random((257, 80), np.float32)
    room = np.zeros((rows, 100), np.float32)
    product(left, right, out=room[:, 10:90])
    assert_allclose(room, np.pad(left @ right, ((0, 0), (10, 10))), rtol=1e-5)
    assert_allclose(product(left, right), left @ right, rtol=1e-5, strict=True)
