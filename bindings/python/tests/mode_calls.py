"""Calls that between them reach every entry of the mode's table, and every operator of its exact list."""

import torch
from torch.nn import functional as f

aten = torch.ops.aten
OF_POSITIVES = "sqrt rsqrt log log1p log2 log10 reciprocal"
UNARY = "exp exp2 expm1 sin cos tan tanh erf sigmoid relu sum nansum mean argmax argmin max min var std"


def labels(x):
    return torch.tensor([3, 0, 39, 3, 7, -100], device=x.device)


# Each takes two tensors of shape (6, 40).
COMPUTED = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x.abs() + 0.5) for name in OF_POSITIVES.split()},
    **{name: lambda x, y, name=name: getattr(torch, name)(x / 2) for name in UNARY.split()},
    **{
        name: lambda x, y, name=name: getattr(f, name)(x)
        for name in ("silu", "gelu", "softplus", "leaky_relu", "hardtanh")
    },
    **{
        name: lambda x, y, name=name: getattr(x, name)(1)
        for name in ("softmax", "log_softmax", "logsumexp", "amax", "amin")
    },
    **{name: lambda x, y, name=name: getattr(x, name)(y) for name in ("maximum", "minimum", "clamp_min", "clamp_max")},
    "numbers": lambda x, y: (2 - x) / 3 + 0.1 * y.add(x, alpha=0.3).sub(y, alpha=1.7) * torch.tensor(1.1),
    "powers": lambda x, y: x**2 + x**3 + 1.5**y + (y * y + 1) ** 0.7 + (y * y + 1) ** -0.5,
    "integers": lambda x, y: (
        x * (torch.arange(40, device=x.device) / 7 + 0.5).to(x)
        + torch.arange(0.1, 4.05, 0.1, device=x.device, dtype=x.dtype)
    ),
    "optimiser": lambda x, y: (
        x.clone().mul_(0.9).addcmul_(y, y, value=0.1).addcdiv_(y, y * y + 1, value=-2).lerp_(y, 0.3)
    ),
    "gelu_tanh": lambda x, y: f.gelu(x, approximate="tanh"),
    "clamp": lambda x, y: x.clamp(-0.5, 0.7) + y.clamp(min=0) + y.clamp(max=1),
    "spreads": lambda x, y: sum(
        [*torch.var_mean(x, 0), *torch.std_mean(y, 0, correction=0), x.max(0).values, x.norm(dim=0)]
    ),
    "prod": lambda x, y: x[:, :3].prod(1),
    "topk": lambda x, y: x.topk(3).values,
    "products": lambda x, y: f.linear(x, y, y[:, 0]) + (x[None] @ y.T[None])[0] + x @ y[0] + x[0] @ y[1],
    "added_products": lambda x, y: (
        torch.baddbmm(x[:, :6], x[None], y.T[None], beta=0.5, alpha=2) + torch.addmv(x[:, 0], x, y[0])
    ),
    "norms": lambda x, y: (
        f.layer_norm(x, [40], y[0], y[1]) + f.rms_norm(x, [40], y[2], 1e-3) + f.group_norm(x, 4, y[3], y[4])
    ),
    "batch_norm": lambda x, y: f.batch_norm(x, None, None, y[0], y[1], training=True),
    "attention": lambda x, y: f.scaled_dot_product_attention(x[None], y[None], y[None], is_causal=True),
    "losses": lambda x, y: (
        f.cross_entropy(x, labels(x)) + f.nll_loss(y, labels(x)) + f.mse_loss(x, y) + f.cross_entropy(x, y.softmax(1))
    ),
    "indexing": lambda x, y: f.embedding(labels(x) % 6, x, 0) + y[labels(x) % 4] + x.index_add(0, labels(x) % 3, y),
    "gather": lambda x, y: (
        x.gather(1, labels(x).view(2, 3) % 4) + y.scatter_add(0, labels(x).view(2, 3) % 2, x[:2, :3])[:2, :3]
    ),
}


def exact_results(x):
    """Of a tensor of shape (6, 40)."""
    index, mask, y = labels(x)[:3] % 6, x > 0.5, x.flip(0)
    names = (
        "clone abs neg sign sgn floor ceil trunc round nan_to_num tril triu diag_embed zeros_like ones_like isnan isinf"
    )
    names += " isneginf isposinf signbit nonzero count_nonzero any all logical_not rot90"
    yield from (getattr(torch, name)(x) for name in names.split())
    yield from (
        getattr(torch, name)(x, y)
        for name in [
            "eq",
            "ne",
            "lt",
            "le",
            "gt",
            "ge",
            "copysign",
            "block_diag",
            "add",
            "sub",
            "mul",
            "logical_and",
            "logical_or",
            "logical_xor",
        ]
    )
    yield from (
        torch.cat([x, y]),
        torch.stack([x, y]),
        x.repeat(2, 1),
        x.repeat_interleave(2),
        x.roll(3),
        f.pad(x, [1, 2], value=0.1),
    )
    yield from (
        x[index],
        x.index_select(0, index),
        x.gather(0, index[None]),
        x.take(index),
        f.embedding(index, x),
        x[mask],
    )
    yield from (
        x.masked_select(mask),
        x.masked_fill(mask, 0.1),
        x.masked_scatter(mask, y),
        x.index_fill(0, index, 0.1),
        x.where(mask, y),
    )
    yield from (
        x.index_copy(0, index[:2], y[:2]),
        x.select_scatter(y[0], 0, 1),
        x.slice_scatter(y[:2], 0, 1, 3),
        x.diagonal_scatter(y[0, :6]),
    )
    yield from (
        x.new_zeros(2),
        x.new_ones(2),
        x.new_full([2], 0.1),
        torch.full_like(x, 0.1),
        x.clone().fill_(0.1),
        x.clone().zero_(),
    )
    yield from (
        x.half(),
        x.bfloat16(),
        x.double(),
        x.clone().copy_(y.double() / 2),
        f.pixel_shuffle(x.view(4, 6, 10), 2),
    )
    yield from (*x.frexp(), *mask.int().sort())
    edges = torch.tensor([-1, 0.1, 2], device=x.device, dtype=x.dtype)
    yield from (
        torch.bucketize(x, edges),
        torch.searchsorted(edges, x),
        aten.threshold_backward(x, y, 0),
        aten.hardtanh_backward(x, y, -1, 1),
    )


def inputs(dtype, device="cpu"):
    """From integers, since normal random numbers differ between CPUs."""
    numbers = torch.randint(-(1 << 24), 1 << 24, (2, 6, 40), generator=torch.Generator().manual_seed(0))
    return [each.to(device).requires_grad_() for each in (numbers.double() * 2**-23).to(dtype)]


def value_and_gradients(name, dtype, device="cpu"):
    leaves = inputs(dtype, device)
    value = COMPUTED[name](*leaves)
    if not value.is_floating_point():
        return (value,)
    return value.detach(), *torch.autograd.grad(
        value, leaves, value.detach().flip(list(range(value.ndim))), materialize_grads=True
    )


def everything(device="cpu"):
    """The bytes of all results, by name."""
    found = {}
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        results = {name: value_and_gradients(name, dtype, device) for name in COMPUTED}
        results |= {
            f"exact {number}": [each] for number, each in enumerate(exact_results(inputs(dtype, device)[0].detach()))
        }
        for name, parts in results.items():
            found[f"{name}, {dtype}"] = b"".join(
                part.cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
                for part in parts
            ).hex()
    return found
