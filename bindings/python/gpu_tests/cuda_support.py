import torch

from foldsmith import reduce

DTYPES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905
OPS = "sum mean prod min max absmax argmin argmax l1 l2 sumsq logsumexp var mean_var any all".split()  # noqa: SIM905
# Long enough for many workgroups to share it, which takes scratch.
LONG = 3_000_001


def bits(results):
    if isinstance(results, tuple):
        return [bits(part) for part in results]
    packed = results.cpu().flatten().clone(memory_format=torch.contiguous_format)
    return results.dtype, results.shape, packed.view(torch.uint8).numpy().tobytes()


def assert_same_bits(found, expected):
    # pytest would take minutes to show how two long strings differ.
    same = bits(found) == bits(expected)
    assert same, f"{found} is not {expected}"


def assert_as_on_cpu(x, *arguments, **keywords):
    found = reduce(x, *arguments, **keywords)
    for part in found if isinstance(found, tuple) else (found,):
        assert type(part) is torch.Tensor and part.device == x.device and part.is_contiguous()
    assert_same_bits(found, reduce(x.cpu(), *arguments, **keywords))


def outcomes(function, leaves, others, device):
    """The output, the gradients of the leaves, and the other tensors, which the function may change."""
    leaves = [each.detach().to(device).requires_grad_() for each in leaves]
    others = [each.to(device, copy=True) for each in others]
    output = function(*leaves, *others)
    grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    return output.detach(), *torch.autograd.grad(output, leaves, grad), *others


def assert_gradients_as_on_cpu(function, leaves, others):
    assert_same_bits(*(outcomes(function, leaves, others, device) for device in ("cuda", "cpu")))


def stall():
    """Keeps PyTorch's current stream busy for about a tenth of a second."""
    torch.cuda._sleep(200_000_000)
