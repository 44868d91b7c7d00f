"""Count what a GPU would be asked to do, on torch's "meta" device, whose tensors have shapes and no values."""

from collections import Counter

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from auricle.runtime.settings import Settings

META = Settings(device="meta")  # one thread, as a dispatch mode sees only its own
aten = torch.ops.aten


class Counts(TorchDispatchMode):
    """`operations` holds those that launch work, by name. `syncs` counts the copies that would wait for a GPU.

    Those are all copies to the host, which give zeros here, and those to the device that are not `non_blocking`, as
    when a tensor is indexed with a list. Any other sync needs a tensor's values, and so raises an error on this device.
    """

    def __init__(self):
        super().__init__()
        self.operations, self.uploads, self.syncs = Counter(), 0, 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if operator.overloadpacket is aten.to:  # which inference mode leaves whole
            with self:
                return operator.decompose(*arguments, **options)
        given = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        if operator is aten._to_copy.default and given[0].is_meta and options.get("device") == torch.device("cpu"):
            self.syncs += 1
            return torch.zeros(given[0].shape, dtype=given[0].dtype)
        if operator is aten.lstm.input:  # one call of cuDNN, which this device would take step by step
            self.operations["lstm"] += 1
            x, state, both_ways = arguments[0], arguments[1], arguments[7]
            return x.new_empty(*x.shape[:2], state[0].shape[2] * (1 + both_ways)), *state
        result = operator(*arguments, **options)
        made = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor) and each.is_meta]
        if made and any(not each.is_meta and (each.ndim or each is given[0]) for each in given):
            self.uploads += 1
            self.syncs += not options.get("non_blocking")
        elif made and (operator._schema.is_mutable or not any(torch._C._is_alias_of(made[0], each) for each in given)):
            self.operations[operator.overloadpacket.__name__] += 1
        return result


class _ListIndices(TorchFunctionMode):
    """Turns a list in an index into an array. On this device alone, a list's copy would not be dispatched."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            tensor, index, *value = arguments
            parts = index if isinstance(index, tuple) else (index,)
            arguments = tensor, tuple(np.array(part) if isinstance(part, list) else part for part in parts), *value
        return function(*arguments, **options or {})


def count(work, *arguments):
    with torch.inference_mode(), _ListIndices(), Counts() as counts:
        work(*arguments)
    return counts
