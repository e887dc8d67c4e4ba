"""Finds out whether a module of an unknown class is a plain RMS norm.

Model libraries write one class for each architecture. Names and attributes cannot tell those apart: Gemma's looks like
Llama's but multiplies by `1 + weight`, and Cohere's subtracts the mean. So a stand-in for the module is run.
"""

from __future__ import annotations

import copy
import inspect
import itertools
import math
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from foldsmith.torch._dtypes import FLOATS

ResultTypes: TypeAlias = dict[tuple[torch.dtype, torch.dtype], torch.dtype]
"""By the type of the input and that of the weight."""

_EPS_NAMES = ("variance_epsilon", "eps")


def recognise_rms_norm(module: nn.Module) -> tuple[str, ResultTypes] | None:
    """The name of its epsilon and the types of its results, if it computes `x * rsqrt(mean(x * x) + eps) * weight`."""
    eps_name = next((name for name in _EPS_NAMES if isinstance(vars(module).get(name), float)), None)
    if eps_name is None or not _has_only_a_weight(module) or len(inspect.signature(module.forward).parameters) != 1:
        return None
    eps, width = getattr(module, eps_name), len(module.get_parameter("weight"))
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.device("cpu"):
        generator = torch.Generator().manual_seed(0)
        weight, x = (torch.randn(shape, generator=generator, dtype=torch.float32) for shape in ([width], [3, 2, width]))
        # The rows have a mean, and the last are so small that epsilon shows.
        x = (x + 1) * torch.tensor([100, 1, math.sqrt(abs(eps)) or 1], dtype=torch.float32).view(3, 1, 1)
        expected = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight
        for is_training in (False, True):
            found = _run(module, x, weight, is_training)
            if found is None or not torch.allclose(found.float(), expected, rtol=1e-5, atol=0):
                return None
        results = {(a, b): _run(module, x.to(a), weight.to(b), False) for a, b in itertools.product(FLOATS, FLOATS)}
    return eps_name, {types: result.dtype for types, result in results.items() if result is not None}


def _has_only_a_weight(module: nn.Module) -> bool:
    parameters = dict(module.named_parameters())
    has_other_parts = any(True for _ in itertools.chain(module.children(), module.buffers()))
    return not has_other_parts and list(parameters) == ["weight"] and parameters["weight"].ndim == 1


def _run(module: nn.Module, x: Tensor, weight: Tensor, is_training: bool) -> Tensor | None:
    """Without hooks, and on a copy, so that the module stays as it is wherever its weight lies."""
    stand_in: Any = copy.copy(module)
    stand_in._parameters = {**module._parameters, "weight": nn.Parameter(weight.clone())}
    stand_in.training = is_training
    try:
        result = stand_in.forward(x.clone())
    except Exception:  # noqa: BLE001
        # Whatever refuses such rows, in whatever way, is not what is looked for.
        return None
    return result if isinstance(result, Tensor) and result.shape == x.shape else None
