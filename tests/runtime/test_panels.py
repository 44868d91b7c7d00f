"""Matrices that are stored as panels, against NumPy's products."""

import numpy as np
import pytest

from auricle.runtime.openvino.compiled import compiled
from auricle.runtime.openvino.mapping import release_pages, shared_mapping
from auricle.runtime.openvino.network import plugin_options
from auricle.runtime.openvino.panels import PANELS_FILE, store_panels
from auricle.runtime.openvino.toolkit import ops, ov
from auricle.runtime.settings import Settings


@pytest.mark.parametrize("width", [24, 64])
def test_products_of_any_rows_are_right_when_compiled_and_when_read_back(width, tmp_path):
    random = np.random.default_rng(0)
    ragged, whole, small = (random.standard_normal((rows, 1024), np.float32) / 32 for rows in (1030, 1152, 8))
    given = ops.parameter([-1, -1, 1024], np.float32)
    constants = [ops.constant(matrix) for matrix in (ragged, whole, small)]
    model = ov.Model([ops.matmul(given, each, False, True) for each in (*constants, constants[0])], [given])
    store_panels(model, width, tmp_path / PANELS_FILE)
    ov.save_model(model, tmp_path / "network.xml", compress_to_fp16=False)
    assert (tmp_path / "network.bin").stat().st_size < 2 * small.nbytes
    assert (tmp_path / PANELS_FILE).stat().st_size < 1.05 * (ragged.nbytes + whole.nbytes)
    for _ in range(2):
        network = compiled(tmp_path / "network.xml", plugin_options(Settings(), 1), None, unfuse=False)
        assert len(list(tmp_path.glob("compiled-*.sha256"))) == 1
        request = network.new_request()
        for rows in (1, 1), (2, 257), (1, 521), (3, 5):  # 514 rows are two blocks, and 521 do not divide
            x = random.standard_normal((*rows, 1024), np.float32)
            for found, matrix in zip(request.infer([x]).values(), (ragged, whole, small, ragged), strict=True):
                np.testing.assert_allclose(found, x @ matrix.T, atol=2e-5)
            network.release_originals()


def test_a_file_is_mapped_once_until_it_is_replaced_and_released_pages_come_back(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"old" * 5000)
    first = shared_mapping(path)
    assert np.shares_memory(first, shared_mapping(path))
    (tmp_path / "new").write_bytes(b"new")
    (tmp_path / "new").replace(path)
    release_pages(first)
    assert (first.tobytes(), shared_mapping(path).tobytes()) == (b"old" * 5000, b"new")
