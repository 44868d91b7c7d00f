"""Conversion of a torch module to an OpenVINO model. It runs in a subprocess, so its caller never imports torch."""

import warnings
from pathlib import Path

import torch

from auricle.runtime.openvino.paged_kernel import translate
from auricle.runtime.openvino.panels import PANELS_FILE, store_panels
from auricle.runtime.openvino.toolkit import ov
from auricle.runtime.openvino.weight_types import store_as
from auricle.runtime.recipe import Recipe
from auricle.runtime.torch.graph import build


def convert(recipe: Recipe, weight_type: str, panel_width: int, target: Path) -> None:
    """Write `target` (.xml) and, beside it, its .bin and the file of panels. A `panel_width` of 0 leaves that empty."""
    from openvino.frontend.pytorch import ConversionExtension

    graph = build(recipe)
    shapes = [
        ov.PartialShape([-1 if axis in given.varying else size for axis, size in enumerate(given.example.shape)])
        for given in graph.inputs
    ]
    examples = tuple(given.example for given in graph.inputs)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(graph.module, examples, check_trace=False)
        attention = ConversionExtension("auricle::attend", translate)
        model = ov.convert_model(traced, example_input=examples, input=shapes, extension=[attention])
    if weight_type != "f32":
        store_as(model, weight_type)
    store_panels(model, panel_width, target.with_name(PANELS_FILE))
    ov.save_model(model, target, compress_to_fp16=False)
