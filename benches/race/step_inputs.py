"""Seeded random input for a model's step, as PyTorch tensors on any device."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from workloads import ATTENTION_STEPS, PRODUCT_STEPS, SCATTER_STEPS, Workload

TENSOR_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class StepProblem:
    workload: Workload
    # The values, and then the step's weight and bias, or its tokens, lengths or starts. Or a model's gradients,
    # or the operands of a product or of attention.
    inputs: list[Tensor]
    # The gradient that arrives at the step's result, if there is a backward pass.
    upstream: Tensor | None
    threads: int | None

    def tensors(self) -> list[Tensor]:
        return self.inputs

    def tensor(self) -> Tensor:
        return self.inputs[0]

    def bind(self, forward: Callable[..., Any]) -> Callable[[], Any]:
        """A call of `forward` on the inputs. With a backward pass, the floats' gradients follow its result."""
        if self.upstream is None:
            return partial(forward, *self.inputs)
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in self.inputs]
        leaves = [x for x in inputs if x.requires_grad]

        def both_passes() -> tuple[Tensor, ...]:
            result = forward(*inputs)
            return (result, *torch.autograd.grad(result, leaves, self.upstream))

        return both_passes


def make_step_problem(workload: Workload, device: str, threads: int | None = None) -> StepProblem:
    random = torch.Generator(device).manual_seed(zlib.crc32(workload.name.encode()))
    op, shape, dtype = workload.op, workload.shape, TENSOR_TYPES[workload.dtype]

    def normal(size: Sequence[int]) -> Tensor:
        values = torch.randn(size, generator=random, dtype=dtype, device=device)
        return values.contiguous(memory_format=torch.channels_last) if workload.is_nhwc and len(size) == 4 else values

    def integers(end: int, size: Sequence[int]) -> Tensor:
        return torch.randint(end, size, generator=random, device=device)

    if op == "total_norm":
        return StepProblem(workload, [normal(size) for size in _decoder_parameters(*shape)], None, threads)
    if op in (*PRODUCT_STEPS, *ATTENTION_STEPS, "l1_distances"):
        *operands, result = _contraction_shapes(op, shape)
        inputs = [normal(size) for size in operands]
        return StepProblem(workload, inputs, normal(result) if workload.has_backward else None, threads)
    if op.endswith("topk"):
        x = normal(shape[:2])
        return StepProblem(
            workload, [{"ascending_topk": x.sort().values, "equal_topk": x * 0 + 1}.get(op, x)], None, threads
        )
    if op in SCATTER_STEPS:
        entries, results, features = shape
        index = integers(results, [entries])
        if "skewed" in op:
            # As with the words of a text, result i gets a share of about 1 / i.
            index = (
                ((results + 1) ** torch.rand(entries, generator=random, device=device) - 1)
                .long()
                .clamp_(max=results - 1)
            )
        return StepProblem(
            workload, [normal((entries, features) if features > 1 else (entries,)), index], None, threads
        )
    inputs = [normal(shape)]
    if op == "causal_softmax":
        inputs.append(torch.arange(1, shape[-2] + 1, device=device))
    elif op == "padded_softmax":
        # Each sequence of the batch has up to half of its keys as padding.
        inputs.append(integers(shape[-1] // 2 + 1, (shape[0], 1, 1)))
    elif op in ("cross_entropy", "token_logprobs"):
        inputs.append(integers(shape[-1], shape[:-1]))
    elif op.startswith("rms_norm"):
        inputs.append(normal(shape[-1:]))
    elif op in ("layer_norm", "group_norm", "batch_norm"):
        inputs += [normal([shape[-1 if op == "layer_norm" else 1]]) for _ in ("weight", "bias")]

    if not workload.has_backward:
        upstream = None
    elif op == "cross_entropy":
        upstream = torch.ones((), dtype=dtype, device=device)
    else:
        upstream = normal(shape[:-1] if op == "logsumexp" else shape)
    return StepProblem(workload, inputs, upstream, threads)


def _contraction_shapes(op: str, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Those of the operands as they lie in memory, and then the result's."""
    if op in ATTENTION_STEPS:
        batch, heads, key_heads, queries, keys, width = shape
        query, key = (batch, heads, queries, width), (batch, key_heads, keys, width)
        return [query, key, key, query]
    m, n, k = shape
    return [
        (k, m) if op == "weight_gradient" else (m, k),
        (n, k) if op in ("linear", "l1_distances") else (k, n),
        (m, n),
    ]


def _decoder_parameters(layers: int, width: int, key_width: int, mlp_width: int, words: int) -> list[tuple[int, ...]]:
    """The shapes of a Llama's parameters, with tied embeddings."""
    attention = [(width, width), (key_width, width), (key_width, width), (width, width)]
    mlp = [(mlp_width, width), (mlp_width, width), (width, mlp_width)]
    layer: list[tuple[int, ...]] = [*attention, *mlp, (width,), (width,)]
    return [(words, width), *layer * layers, (width,)]
