"""Writing a torch module as an ONNX file, and rounding such a file to 8 bits."""

import warnings

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from auricle.runtime.openvino.avx2 import has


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


def quantize(exact, target, operators=("MatMul",)):
    """Signed weights with a scale for each output, and inputs that are rounded as they come."""
    quantize_dynamic(
        exact,
        target,
        list(operators),
        per_channel=True,
        reduce_range=not has("AVX512VNNI"),  # or pairs of products overflow 16 bits
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
