"""Writing a torch module as an ONNX file, and rounding such a file to 8 bits."""

import warnings

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from auricle.runtime.openvino.avx2 import has

CAREFUL = {
    "weight_type": QuantType.QInt8,
    "per_channel": True,
    "op_types_to_quantize": ["MatMul"],
    "reduce_range": not has("AVX512VNNI"),  # or pairs of products overflow 16 bits
}


def export(module, inputs, axes, target, outputs=("result",)):
    """`inputs` are examples by name, and `axes` says which of their axes vary."""
    names = {"input_names": list(inputs), "output_names": list(outputs), "dynamic_axes": axes}
    options = {"opset_version": 20, "dynamo": False, "autograd_inlining": False}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), tuple(inputs.values()), str(target), **options, **names)


def export_streaming(module, given, axes, caches, target, fixed=None):
    """Export `module(given, start, *caches, *fixed)`, which gives its result and the caches, for a `Stream`."""
    past = {f"past{index}": torch.zeros(shape) for index, shape in enumerate(caches)}
    outputs = ["result", *(f"present{index}" for index in range(len(caches)))]
    export(module, {"given": given, "start": torch.tensor(0)} | past | (fixed or {}), {"given": axes}, target, outputs)


def quantize(exact, target, recipe=CAREFUL):
    quantize_dynamic(exact, target, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}, **recipe)
