"""OpenVINO's paged attention, which stands in for the operator `auricle::attend` in a converted network."""

from functools import cache
from typing import Any

import numpy as np

from auricle.runtime.openvino.toolkit import core, ops, ov

_KERNEL = "PagedAttentionExtension"
_SCALE, _WINDOW, _LONGEST = 9, 10, 12  # indices among the kernel's inputs


def translate(context: Any) -> list[ov.Output]:
    """Convert one `auricle::attend` node to the kernel."""
    *leading, scale, window, longest = (context.get_input(index) for index in range(12))
    inputs = _template_kernel()[1].input_values()
    inputs[:_SCALE] = leading
    inputs[_SCALE] = ops.convert(scale, np.float32).output(0)
    inputs[_WINDOW] = ops.convert(window, np.int32).output(0)
    inputs[_LONGEST] = longest
    return [ov.op._PagedAttentionExtension(inputs).output(0)]


def read_model(graph: bytes, weights: ov.Tensor) -> ov.Model:
    """Read a converted network, and give its kernels the sizes that the file does not keep."""
    core().get_property("CPU", "FULL_DEVICE_NAME")  # loads the plugin, without which the reader does not know them
    model = core().read_model(graph, weights)
    for node in model.get_ops():
        if node.get_type_name() == _KERNEL:
            heads, size = (node.get_input_partial_shape(3)[axis].get_length() for axis in (1, 3))
            for part in "kv":
                node.get_rt_info()[f"num_{part}_heads"] = heads
                node.get_rt_info()[f"{part}_head_size"] = size
    return model


@cache
def _template_kernel() -> tuple[ov.Model, ov.Node]:
    """A paged attention node that OpenVINO made itself, from a minimal model with a KV cache.

    Most releases add optional inputs to the kernel. This node shows the value that leaves each one unused.
    """
    from openvino._offline_transformations import paged_attention_transformation

    given = [ops.parameter([-1, -1], np.int64, name=name) for name in ("input_ids", "position_ids", "attention_mask")]
    beam = ops.parameter([-1], np.int32, name="beam_idx")
    x = ops.gather(np.zeros((1, 1, 64), np.float32), ops.add(given[0], given[1]), 0)
    queries, *new = (ops.transpose(x, [0, 2, 1, 3]) for _ in range(3))
    cached, sinks = [], []
    for name, added in zip("kv", new, strict=True):
        info = ov.op.util.VariableInfo()
        info.variable_id, info.data_type, info.data_shape = name, ov.Type.f32, ov.PartialShape([-1, 1, -1, 64])
        state = ov.op.util.Variable(info)
        past = ops.read_value(ops.constant(np.zeros((1, 1, 0, 64), np.float32)), state)
        cached.append(ops.concat([ops.gather(past, beam, 0), added], 2))
        sinks.append(ops.assign(cached[-1], state))
    attention = ops.scaled_dot_product_attention(queries, *cached, ops.convert(given[2], np.float32))
    model = ov.Model([ops.result(attention)], sinks, [*given, beam])
    paged_attention_transformation(model)
    return model, next(node for node in model.get_ops() if node.get_type_name() == _KERNEL)
