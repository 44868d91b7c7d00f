"""Large f32 matrices, stored in the order in which the product's kernel reads them.

The CPU plugin packs a copy of each constant matrix whenever it compiles a network, which takes seconds and doubles the
memory. So each large matrix is cut into panels of a few columns once, and becomes one more input of its network. The
kernel then reads it straight from a mapped file, which every form of the network and every process shares.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from auricle.runtime.openvino.avx2 import has
from auricle.runtime.openvino.mapping import shared_mapping
from auricle.runtime.openvino.toolkit import ops, ov
from auricle.runtime.openvino.weight_types import matrix_of, replace_node

PANELS_FILE = "panels.bin"

_NAME = "panels"  # an input is named by this, its offset in the file in bytes, and its number of panels
_MIN_SIDE = 1024  # of a matrix. With a smaller one, putting the result back in rows costs over a twentieth.
_BLOCK_ROWS = np.arange(96, 513)  # of the input: enough to pay for reading a panel, and few enough for the cache


def panel_width() -> int:
    """The columns that this CPU's kernel holds in registers, or 0 if that is not known."""
    return 64 if has("AVX512F") else 24 if has("AVX2") else 0


def store_panels(model: ov.Model, width: int, path: Path) -> None:
    """Move the matrices of the large linear layers to the file `path`, and give `model` an input for each."""
    blocks: dict[ov.Output, ov.Node] = {}
    stored: dict[ov.Output, ov.Node] = {}
    with path.open("wb") as file:
        for node in model.get_ordered_ops() if width else ():
            matrix = matrix_of(node)
            if not matrix or min(matrix.data.shape) < _MIN_SIDE or node.get_transpose_a():
                continue
            (x, weight), (outputs, inputs) = node.input_values(), matrix.data.shape
            if weight not in stored:
                panels = np.pad(matrix.data, [(0, -outputs % width), (0, 0)]).reshape(-1, width, inputs)
                # To an input of a fixed shape, the plugin would give a buffer of its own, and fill it with zeros.
                stored[weight] = ops.parameter([1, -1, inputs, width], np.float32)
                stored[weight].output(0).set_names({f"{_NAME}:{file.tell()}:{len(panels)}"})
                file.write(panels.swapaxes(1, 2).tobytes())
            if x not in blocks:
                blocks[x] = _in_blocks(x, inputs)
            product = ops.matmul(blocks[x], stored[weight], False, False)  # [blocks, panels, rows, width]
            rows = ops.reshape(ops.transpose(product, [0, 2, 1, 3]), [-1, outputs + -outputs % width], False)
            if outputs % width:
                rows = ops.slice(rows, [0], [outputs], [1], [1])
            replace_node(node, ops.reshape(rows, ops.concat([_leading_axes(x), np.array([outputs])], 0), False))
    model.add_parameters(list(stored.values()))


def _in_blocks(x: ov.Output, inputs: int) -> ov.Node:
    """[..., inputs] as [blocks, 1, rows, inputs]. Padding would be a copy, so rows that do not divide stay whole."""
    count = ops.reduce_prod(_leading_axes(x), [0], keep_dims=True)
    divides = ops.equal(ops.floor_mod(count, _BLOCK_ROWS), np.int64(0))
    largest = ops.reduce_max(ops.select(divides, _BLOCK_ROWS, np.int64(0)), [0], keep_dims=True)
    rows = ops.select(ops.equal(largest, np.int64(0)), count, largest)
    return ops.reshape(x, ops.concat([np.array([-1, 1]), rows, np.array([inputs])], 0), False)


def _leading_axes(x: ov.Output) -> ov.Node:
    return ops.slice(ops.shape_of(x), [0], [-1], [1])


def panel_inputs(inputs: Sequence[ov.ConstOutput], path: Path) -> dict[int, ov.Tensor]:
    """The tensor for each of a compiled network's `inputs` that takes panels, by its index."""
    tensors = {}
    for index, given in enumerate(inputs):
        for name in given.names:
            if found := re.fullmatch(rf"{_NAME}:(\d+):(\d+)", name):
                offset, count = map(int, found.groups())
                shape = (1, count, *given.partial_shape[2:].to_shape())
                tensors[index] = ov.Tensor(
                    np.ndarray(shape, np.float32, shared_mapping(path), offset), shared_memory=True
                )
    return tensors
