"""A model's steps in PyTorch's eager mode."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from contestant import Spellings, plain_spellings
from entrants.torch import Formula
from step_inputs import StepProblem
from workloads import EPSILON, GROUPS, LARGEST_FP8, LARGEST_INT8, SCATTER_STEPS, Workload


def spellings(problem: StepProblem) -> Spellings:
    return plain_spellings({name: problem.bind(formula) for name, formula in formulas(problem.workload).items()})


def formulas(workload: Workload) -> dict[str, Formula]:
    """The step's forward pass as functions of its tensors. The first is the one that suits torch.compile."""
    width = workload.shape[-1:]
    if workload.op.endswith("topk"):
        # The indices of ties differ among contestants, so only the values are checked.
        return {"topk": lambda x: x.topk(width[0]).values}
    if workload.op in SCATTER_STEPS:
        return {"index_add_": partial(_index_add, workload.shape[1], workload.op.startswith("ordered"))}

    def keys(x: Tensor) -> Tensor:
        return torch.arange(width[0], device=x.device)

    table: dict[str, dict[str, Formula]] = {
        "softmax": {"softmax": lambda x: x.softmax(-1)},
        "causal_softmax": {"where, softmax": lambda x, lengths: _masked_softmax(x, keys(x) < lengths[..., None])},
        "padded_softmax": {"where, softmax": lambda x, starts: _masked_softmax(x, keys(x) >= starts[..., None])},
        "log_softmax": {"log_softmax": lambda x: x.log_softmax(-1)},
        "cross_entropy": {"cross_entropy": lambda x, targets: functional.cross_entropy(x, targets)},
        "token_logprobs": {"log_softmax, gather": lambda x, tokens: x.log_softmax(-1).gather(1, tokens[:, None])[:, 0]},
        "logsumexp": {"logsumexp": lambda x: x.logsumexp(-1)},
        "rms_norm": {"rms_norm": lambda x, weight: torch.rms_norm(x, width, weight, EPSILON)},
        "layer_norm": {"layer_norm": lambda x, weight, bias: torch.layer_norm(x, width, weight, bias, EPSILON)},
        "group_norm": {"group_norm": lambda x, weight, bias: functional.group_norm(x, GROUPS, weight, bias, EPSILON)},
        "batch_norm": {
            "batch_norm": lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, True, eps=EPSILON)
        },
        "rms_norm_int8": {"rms_norm, amax, round": partial(_quantised_norm, torch.int8)},
        "rms_norm_fp8": {"rms_norm, amax, to": partial(_quantised_norm, torch.float8_e4m3fn)},
        "total_norm": {
            "_foreach_norm": lambda *gradients: torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))),
            "get_total_norm": lambda *gradients: torch.nn.utils.get_total_norm(gradients),
        },
        "linear": {"linear": lambda x, weight: functional.linear(x, weight)},
        "matmul": {"matmul": lambda a, b: a @ b},
        "weight_gradient": {"matmul": lambda grad, x: grad.mT @ x},
        "l1_distances": {"cdist": lambda a, b: torch.cdist(a, b, p=1)},
        "attention": _attention_formulas(is_causal=False),
        "causal_attention": _attention_formulas(is_causal=True),
    }
    return table[workload.op]


def _attention_formulas(is_causal: bool) -> dict[str, Formula]:
    """On a GPU, grouped heads in f32 get PyTorch's slowest kernel, so that it can pay to repeat the keys."""
    attend: Formula = partial(functional.scaled_dot_product_attention, is_causal=is_causal)

    def repeated(query: Tensor, *others: Tensor) -> object:
        return attend(query, *(each.repeat_interleave(query.shape[1] // each.shape[1], 1) for each in others))

    return {"grouped heads": lambda *inputs: attend(*inputs, enable_gqa=True), "repeated keys": repeated}


def _index_add(size: int, is_deterministic: bool, values: Tensor, index: Tensor) -> Tensor:
    sums = values.new_zeros(size, *values.shape[1:])
    if not is_deterministic:
        return sums.index_add_(0, index, values)
    torch.use_deterministic_algorithms(True)
    try:
        return sums.index_add_(0, index, values)
    finally:
        torch.use_deterministic_algorithms(False)


def _masked_softmax(x: Tensor, keep: Tensor) -> Tensor:
    return x.where(keep, -torch.inf).softmax(-1)


def _quantised_norm(code_type: torch.dtype, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    y = torch.rms_norm(x, weight.shape, weight, EPSILON).to(torch.promote_types(x.dtype, torch.float32))
    scale = y.abs().amax(-1) / (LARGEST_INT8 if code_type == torch.int8 else LARGEST_FP8)
    codes = y / scale[..., None]
    return (codes.round() if code_type == torch.int8 else codes).to(code_type), scale
