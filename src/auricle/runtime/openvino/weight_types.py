"""Weight quantization of a converted network, in graph patterns that the CPU plugin keeps compressed."""

import math
from collections.abc import Callable

import numpy as np

from auricle.audio.arrays import Array, Floats
from auricle.runtime.openvino.toolkit import ops, ov

INTEGER_TYPES = ("integers", "asymmetric", "vnni")

_GELU_SLOPE, _GELU_CUBE = 2 * math.sqrt(2 / math.pi), 0.044715


def store_as(model: ov.Model, weight_type: str) -> None:
    """Round the matrix of each linear layer. "q8_0" also rounds the embedding tables.

    The `INTEGER_TYPES` are "q8_0" with integer products. "integers" takes the fewest operations, and "asymmetric" loses
    the least; both run on any CPU with AVX2. "vnni" is faster on a CPU with VNNI.
    """
    if weight_type in INTEGER_TYPES:
        if weight_type == "vnni":
            _multiply_with_vnni(model)
        else:
            _multiply_as_integers(model, asymmetric=weight_type == "asymmetric")
        weight_type = "q8_0"
    for node in model.get_ordered_ops():
        if matrix := matrix_of(node):
            replace_node(matrix, _QUANTIZERS[weight_type](matrix.data))
        elif weight_type == "q8_0" and node.get_type_name() == "Gather" and (table := _floats(node.input_value(0))):
            replace_node(node, _q8_0_rows(table.data, node.input_value(1)))


def matrix_of(node: ov.Node) -> ov.Node | None:
    """The weight matrix of `node`, if it is a linear layer."""
    return _floats(node.input_value(1)) if node.get_type_name() == "MatMul" and node.get_transpose_b() else None


def _floats(value: ov.Output) -> ov.Node | None:
    """The node of `value`, if it is a constant float matrix."""
    node = value.get_node()
    return node if node.get_type_name() == "Constant" and node.data.ndim == 2 and node.data.dtype.kind == "f" else None


def replace_node(old: ov.Node, new: ov.Node) -> None:
    for user in old.output(0).get_target_inputs():
        user.replace_source_output(new.output(0))


def _multiply_as_integers(model: ov.Model, asymmetric: bool) -> None:
    """Round each row of a linear layer's input to 8 bits too, so that the product is one of integers.

    Only the plugin's convolutions have an integer kernel that is fast on AVX2, so rows become the pixels of an image.
    """
    images: dict[ov.Output, tuple[ov.Node, ov.Node, ov.Node | None]] = {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Gelu" and node.get_attributes()["approximation_mode"] == "TANH":
            x = node.input_value(0)  # the same function, in a form that takes a third of the time
            slope = ops.add(ops.multiply(ops.multiply(x, x), _f32(_GELU_SLOPE * _GELU_CUBE)), _f32(_GELU_SLOPE))
            replace_node(node, ops.multiply(x, ops.sigmoid(ops.multiply(x, slope))))
        if not (matrix := _integer_matrix_of(node)):
            continue
        x, (outputs, inputs) = node.input_value(0), matrix.data.shape
        if x not in images:
            images[x] = _as_image(x, inputs, asymmetric)
        image, span, low = images[x]
        rounded, scale = _rounded_in_pairs(matrix.data)
        sums = rounded.sum(1, np.float32)
        # With a least value, the result is (product * span / sums + low) * sums, which the plugin does in one pass.
        sums = np.where(sums == 0, np.float32(1e-3), sums)
        factors = 1 / (255 * sums[:, None]) if low else scale / 127
        kernel = ops.convert(ops.constant(rounded[..., None, None]), np.float32)
        kernel = ops.multiply(kernel, ops.constant(factors[..., None, None]))
        product = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
        sums *= scale[:, 0]
        if not low:
            product = ops.add(product, ops.constant((sums * (-128 / 127)).reshape(1, -1, 1, 1)))  # level 128 is 0
        # The plugin keeps axis 1 innermost. With an axis of one there it copies whole rows, and not value by value.
        product = ops.multiply(ops.reshape(ops.transpose(product, [2, 0, 3, 1]), [-1, outputs], False), span)
        replace_node(node, ops.multiply(ops.add(product, low), ops.constant(sums[None])) if low else product)


def _as_image(x: ov.Output, width: int, asymmetric: bool) -> tuple[ov.Node, ov.Node, ov.Node | None]:
    """Rows as levels [1, width, 1, rows], with each row's range and least value, or else only its peak."""
    low = ops.reduce_min(x, [1], keep_dims=True) if asymmetric else None
    span = ops.subtract(ops.reduce_max(x, [1], keep_dims=True), low) if low else _peaks(x)
    unit = ops.divide(ops.subtract(x, low) if low else x, span)  # where the span is 0, the levels count for nothing
    levels = ops.fake_quantize(unit, *map(_f32, (0 if low else -128 / 127, 1, 0, 255)), 256)
    # Pooling over one pixel changes nothing, but puts axis 1 innermost: the transposition then copies whole rows.
    pixels = ops.max_pool(ops.reshape(levels, [-1, width, 1, 1], False), [1, 1], [1, 1], [0, 0], [0, 0], [1, 1])
    return ops.transpose(pixels.output(0), [2, 1, 3, 0]), span, low


def _peaks(x: ov.Output) -> ov.Node:
    return ops.reduce_max(ops.abs(x), [1], keep_dims=True)


def _rounded_in_pairs(values: Floats) -> tuple[Array, Floats]:
    """Without VNNI the kernel adds pairs of products in 16 bits, so two neighbours must not sum to over 128."""
    pairs = np.pad(values, [(0, 0), (0, values.shape[1] % 2)])
    largest = np.maximum(np.abs(values).max(1), np.abs(pairs[:, 0::2] + pairs[:, 1::2]).max(1))
    scale = np.maximum(largest[:, None] / 127, np.float32(1e-12))  # rounding both may add 1
    return np.rint(values / scale).astype(np.int8), scale


def _multiply_with_vnni(model: ov.Model) -> None:
    """Integer products as plain ones, with a scale for each row of input and of weights. They overflow without VNNI."""
    rounded: dict[ov.Output, tuple[ov.Node, ov.Node]] = {}
    for node in model.get_ordered_ops():
        if matrix := _integer_matrix_of(node):
            if (x := node.input_value(0)) not in rounded:
                peak = _peaks(x)
                rounded[x] = ops.fake_quantize(ops.divide(x, peak), *map(_f32, (-1, 1, -1, 1)), 255), peak
            levels, peak = rounded[x]
            replace_node(node, ops.multiply(ops.matmul(levels, _q8_0(matrix.data), False, True), peak))


def _integer_matrix_of(node: ov.Node) -> ov.Node | None:
    """If it is a linear layer over plain rows, and large enough to gain from integers."""
    matrix = matrix_of(node)
    return matrix if matrix and len(matrix.data) >= 16 and len(node.get_input_partial_shape(0)) == 2 else None


def _f32(number: float) -> ov.Node:
    return ops.constant(np.float32(number))


def _int8(values: Floats) -> ov.Node:
    """Asymmetric quantization, with a scale and a zero point for each row."""
    low, high = np.minimum(values.min(1, keepdims=True), 0), np.maximum(values.max(1, keepdims=True), 0)
    scale = np.maximum((high - low) / 255, np.float32(1e-12))
    zero = np.rint(-low / scale)
    rounded = np.clip(np.rint(values / scale) + zero, 0, 255)
    stored, offset = (ops.convert(ops.constant(part.astype(np.uint8)), np.float32) for part in (rounded, zero))
    return ops.multiply(ops.subtract(stored, offset), ops.constant(scale))


def _q8_0(values: Floats) -> ov.Node:
    """Symmetric quantization with a scale for each row, which is a quarter faster than `_int8` on one input row."""
    rounded, scale = _rounded(values)
    return ops.multiply(ops.convert(ops.constant(rounded), np.float32), ops.constant(scale))


def _q8_0_rows(table: Floats, indices: ov.Output) -> ov.Node:
    """A quantized embedding look-up. Few rows are read at a time, so a scale for each 32 values costs nothing."""
    width = table.shape[1]
    rounded, scale = _rounded(table.reshape(len(table), -1, math.gcd(width, 32)))
    rows = ops.multiply(ops.convert(ops.gather(rounded, indices, 0), np.float32), ops.gather(scale, indices, 0))
    return ops.reshape(rows, [0] * len(indices.get_partial_shape()) + [width], special_zero=True)


def _rounded(values: Floats) -> tuple[Array, Floats]:
    scale = np.maximum(np.abs(values).max(-1, keepdims=True) / 127, np.float32(1e-12))
    return np.rint(values / scale).astype(np.int8), scale


def _half(kind: ov.Type) -> Callable[[Floats], ov.Node]:
    def quantize(values: Floats) -> ov.Node:
        widened = ops.convert(ov.op.Constant(kind, ov.Shape(values.shape), values.ravel()), np.float32)
        widened.get_rt_info()["decompression_0"] = ""
        return widened

    return quantize


_QUANTIZERS = {"int8": _int8, "q8_0": _q8_0, "f16": _half(ov.Type.f16), "bf16": _half(ov.Type.bf16)}
