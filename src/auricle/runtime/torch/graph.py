"""What a network's builder works with: the `Graph` that it returns, and strict loading of the published tensors."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from auricle.errors import AuricleError
from auricle.runtime.checkpoints.checkpoint import Weights
from auricle.runtime.recipe import Recipe

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Input:
    """An example of one argument of `forward`, and the axes whose size varies between calls."""

    example: Tensor
    varying: tuple[int, ...] = ()
    on_host: bool = False  # its values are read as sizes or offsets, which on a GPU would be a sync


@dataclass(frozen=True)
class Graph:
    """A module whose `forward` takes tensors, gives a tensor or a flat tuple of them, and can be traced."""

    module: nn.Module
    inputs: list[Input]


def is_tracing() -> bool:
    """Whether `forward` is being traced for OpenVINO, and not run by torch."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined]


def build(recipe: Recipe) -> Graph:
    with torch.no_grad():
        graph: Graph = resolve_name(recipe.builder)(recipe.weights, **recipe.options)
    graph.module.eval().requires_grad_(False)
    return graph


def read_tensors(weights: Weights, *prefixes: str) -> dict[str, Tensor]:
    """The tensors whose names start with one of `prefixes` (all, given none), with floats widened to float32."""
    wanted = prefixes or ("",)
    tensors: dict[str, Tensor] = {}
    for path in weights.files:
        try:
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    tensors |= {name: file.get_tensor(name) for name in file.keys() if name.startswith(wanted)}  # noqa: SIM118
            else:
                stored = torch.load(path, map_location="cpu", weights_only=True)
                if not (isinstance(stored, dict) and all(isinstance(each, Tensor) for each in stored.values())):
                    raise AuricleError(f"{path} holds more than a model's tensors by name, as a trainer's save does")
                tensors |= {name: tensor for name, tensor in stored.items() if name.startswith(wanted)}
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise AuricleError(f"cannot read the weights in {path} ({cause}). Download the file again.") from None
    return {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors under `prefix`, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def renamed(tensors: Mapping[str, Tensor], parts: Mapping[str, str]) -> dict[str, Tensor]:
    """The tensors, with each key of `parts` in their names replaced in turn by its value."""
    for published, own in parts.items():
        tensors = {name.replace(published, own): tensor for name, tensor in tensors.items()}
    return dict(tensors)


def load_strictly(module: Module, tensors: Mapping[str, Tensor]) -> Module:
    """Give `module` exactly these tensors. Build it under `torch.device("meta")` to spare the random ones."""
    check_tensors(module.state_dict(), tensors)
    module.load_state_dict(tensors, assign=True)
    return module


def check_tensors(expected: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> None:
    """Refuse tensors whose names or shapes are not those expected."""
    shapes = {name: list(tensor.shape) for name, tensor in expected.items()}
    problems = [f"{name} is missing" for name in shapes if name not in tensors]
    for name, tensor in tensors.items():
        if name not in shapes:
            problems.append(f"{name} is unknown")
        elif list(tensor.shape) != shapes[name]:
            problems.append(f"{name} is {list(tensor.shape)}, not {shapes[name]}")
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise AuricleError(f"the checkpoint's tensors do not fit this model: {'; '.join(problems[:3])}{more}")


def linear_of(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """A linear layer with a contiguous copy of `weight` [outputs, inputs]."""
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    tensors = {"weight": weight.clone(memory_format=torch.contiguous_format)}
    return load_strictly(layer, tensors | ({} if bias is None else {"bias": bias}))
