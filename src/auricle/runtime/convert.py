"""Convert a torch module to an OpenVINO model. It runs in a process of its own, which takes torch with it."""

import warnings
from pathlib import Path

import numpy as np
import torch

from auricle.runtime.graph import build
from auricle.runtime.recipe import Recipe
from auricle.runtime.toolkit import ops, ov


def convert(recipe: Recipe, weight_type: str, target: Path) -> None:
    """Write `target` (.xml) and the .bin beside it."""
    graph = build(recipe)
    shapes = [
        ov.PartialShape([-1 if axis in given.varying else size for axis, size in enumerate(given.example.shape)])
        for given in graph.inputs
    ]
    examples = tuple(given.example for given in graph.inputs)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(graph.module, examples, check_trace=False)
        model = ov.convert_model(traced, example_input=examples, input=shapes)
    if weight_type == "int8":
        _store_as_int8(model)
    ov.save_model(model, target, compress_to_fp16=False)


def _store_as_int8(model: ov.Model) -> None:
    """Round the matrix of each linear layer to 8 bits, with a scale and a zero for each row.

    The CPU plugin recognises this pattern, and keeps the matrix in 8 bits.
    """
    for node in model.get_ops():
        if node.get_type_name() != "MatMul" or not node.get_transpose_b():
            continue
        matrix = node.input_value(1).get_node()
        if matrix.get_type_name() != "Constant" or len(matrix.shape) != 2:
            continue
        values = matrix.data
        low, high = np.minimum(values.min(1, keepdims=True), 0), np.maximum(values.max(1, keepdims=True), 0)
        scale = np.maximum((high - low) / 255, np.float32(1e-12))
        zero = np.rint(-low / scale)
        rounded = np.clip(np.rint(values / scale) + zero, 0, 255)
        stored, offset = (ops.convert(ops.constant(part.astype(np.uint8)), np.float32) for part in (rounded, zero))
        widened = ops.multiply(ops.subtract(stored, offset), ops.constant(scale))
        for user in matrix.output(0).get_target_inputs():
            user.replace_source_output(widened.output(0))
