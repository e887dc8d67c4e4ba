"""Registers a kernel over each of PyTorch's that is not exact. It runs the table's entry, or else asks whether PyTorch's may run.

Exact operators keep their own kernels, and so cost nothing more. Autograd's threads use the same dispatcher.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _dispatch_has_kernel_for_dispatch_key as has_kernel

from foldsmith._native import Kernel
from foldsmith.torch._dtypes import FLOATS
from foldsmith.torch._mode import formulas
from foldsmith.torch._mode.exact import EXACT, TRANSPARENT
from foldsmith.torch._mode.pointwise import Pointwise
from foldsmith.torch._mode.table import (
    ELEMENTWISE,
    EXACT_CALLS,
    EXACT_FOR_EACH,
    EXTREMES_OF_ALL,
    OF_FLOATS,
    TYPED_BY_OUT,
    WITH_GRADIENTS,
)

Function = Callable[..., Any]

_DENSE_KEYS = ("CPU", "CUDA")
_GENERIC_KEYS = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_OTHER_KEYS = (
    *(kind + key for kind in ("Sparse", "SparseCsr", "NestedTensor", "Quantized") for key in _DENSE_KEYS),
    "MkldnnCPU",
)
_HARMLESS_NAMESPACES = ("foldsmith", "profiler", "prims")


class _Thread(threading.local):
    # Whether this thread is within a kernel that was let through, whose parts then pass too.
    is_passing = False


_THREAD = _Thread()


@contextmanager
def overridden(admit: Callable[[str], None]) -> Iterator[None]:
    """`admit` gets the name of each operator that computes floats with PyTorch's kernel, and may raise."""
    with ExitStack() as libraries, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(?s).*Overriding a previously registered kernel")
        known: dict[str, Any] = {}
        # All of PyTorch's kernels are looked up before the first is replaced.
        for name, key, kernel in list(_kernels(admit)):
            namespace = name.partition("::")[0]
            if namespace not in known:
                known[namespace] = libraries.enter_context(torch.library._scoped_library(namespace, "IMPL"))
            known[namespace].impl(name, kernel, key, with_keyset=True, allow_override=True)
        registered = libraries.pop_all()
    with registered:
        yield


def _kernels(admit: Callable[[str], None]) -> Iterator[tuple[str, str, Function]]:
    """Each overload's full name, a dispatch key, and the kernel for it."""
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = full_name.partition(".")[0].partition("::")
        base = name.removesuffix("_") if namespace == "aten" else f"{namespace}::{name}"
        if base in EXACT or base in TRANSPARENT or namespace in _HARMLESS_NAMESPACES:
            continue
        if full_name in EXTREMES_OF_ALL:
            yield from ((full_name, f"Autograd{key}", _without_keys(EXTREMES_OF_ALL[full_name])) for key in _DENSE_KEYS)
        if base in WITH_GRADIENTS:
            kernel = _with_gradients(getattr(torch.ops.aten, base).default, WITH_GRADIENTS[base])
            yield from ((full_name, layer + key, kernel) for key in _DENSE_KEYS for layer in ("", "Autograd"))
        elif base.startswith("_foreach_") and any(has_kernel(full_name, key) for key in _GENERIC_KEYS):
            yield full_name, "CUDA", _for_each(full_name)
        else:
            # FBGEMM's operators are declared as mere compositions of others, but compute by themselves.
            is_generic = any(has_kernel(full_name, key) for key in _GENERIC_KEYS) or base.startswith("fbgemm_")
            keys = [key for key in _DENSE_KEYS if is_generic or has_kernel(full_name, key)]
            keys += [key for key in _OTHER_KEYS if has_kernel(full_name, key)]
            schema = torch._C._get_schema(*full_name.partition(".")[::2])
            is_view = any(each.alias_info and not each.alias_info.is_write for each in schema.arguments)
            for key in [] if is_view else keys:
                yield full_name, key, _Override(base, schema, key in _DENSE_KEYS, _kernel_of(full_name, key), admit)


def _kernel_of(full_name: str, key: str) -> Any:
    # Not every key is a member of Python's enumeration.
    return torch.library.get_kernel(full_name, torch._C._parse_dispatch_key(key) or key)


def _for_each(full_name: str) -> Function:
    """The generic kernel, which a CPU has, calls the plain operator for each tensor."""
    generic, batched = (_kernel_of(full_name, key).call_boxed for key in _DENSE_KEYS)
    name, _, overload = full_name.removeprefix("aten::").partition(".")
    if overload not in EXACT_FOR_EACH.get(name.removesuffix("_"), ()):
        return generic  # type: ignore[no-any-return]

    def kernel(keys: Any, tensors: list[Tensor], *others: Any) -> Any:
        return (batched if all(each.dtype in FLOATS for each in tensors) else generic)(keys, tensors, *others)

    return kernel


def _without_keys(entry: Function) -> Function:
    return lambda keys, *arguments: entry(*arguments)


def _with_gradients(operator: Any, entry: Function) -> Function:
    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        is_ours = arguments[0].dtype in FLOATS and not _THREAD.is_passing
        result = entry(*arguments, **keywords) if is_ours else NotImplemented
        if result is NotImplemented:
            # Each operator that PyTorch splits it into is then judged by itself.
            return operator._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)
        return result

    return kernel


class _Override:
    """The kernel of one overload, for one dispatch key."""

    def __init__(self, name: str, schema: Any, is_dense: bool, original: Any, admit: Callable[[str], None]) -> None:
        self._name, self._schema, self._original, self._admit = name, schema, original, admit
        self._is_exact = EXACT_CALLS.get(name) if is_dense else None
        self._takes_any_type = name in ELEMENTWISE
        self._entry: Function | None = None
        if entry := is_dense and (ELEMENTWISE.get(name) or OF_FLOATS.get(name)):
            self._out_names = [argument.name for argument in schema.arguments if argument.is_out]
            has_outs = self._out_names or schema.name.endswith("_")
            self._entry = Kernel(partial(self._run_into_outs, entry) if has_outs else entry)

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._is_exact and self._is_exact(*arguments, **keywords):
            return self._original.call_boxed(keys, *arguments, **keywords)
        if _THREAD.is_passing:
            return self._run_original(keys, arguments, keywords)
        if self._entry and (self._takes_any_type or keywords.get("dtype", arguments[0].dtype) in FLOATS):
            try:
                result = self._entry(*arguments, **keywords)
            except ValueError:
                # Forward mode gives a constant a tangent without memory. Looking for those first would slow down every call.
                if not any(map(_lacks_memory, arguments)):
                    raise
                real = [torch.zeros_like(each) if _lacks_memory(each) else each for each in arguments]
                result = self._entry(*real, **keywords)
            if result is not NotImplemented:
                return result
        if self._name == "arange":
            return self._arange(keys, arguments, keywords)

        has_floats = _has_floats([*arguments, *keywords.values()])
        if has_floats:
            self._admit(self._name)
        _THREAD.is_passing = True
        try:
            result = self._run_original(keys, arguments, keywords)
        finally:
            _THREAD.is_passing = False
        if not has_floats and _has_floats([result]):
            self._admit(self._name)
        return result

    def _arange(self, keys: Any, numbers: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Every other overload ends in the one that has a start and `out`."""
        if len(numbers) > 1 and "out" in keywords and keywords["out"].dtype in FLOATS:
            return formulas.fill_range(keywords["out"], *numbers)
        return self._original.call_boxed(keys, *numbers, **keywords)

    def _run_into_outs(self, entry: Function, *arguments: Any, **keywords: Any) -> Any:
        if self._out_names:
            outs = [keywords[name] for name in self._out_names]
            keywords = {name: value for name, value in keywords.items() if name not in self._out_names}
            if self._name in TYPED_BY_OUT:
                keywords.setdefault("dtype", outs[0].dtype)
        elif isinstance(entry, Pointwise) and entry.in_place(*arguments, **keywords) is not NotImplemented:
            return arguments[0]
        else:
            outs = [arguments[0]]
        if (result := entry(*arguments, **keywords)) is NotImplemented:
            return result
        for out, part in zip(outs, result if len(outs) > 1 else [result], strict=True):
            self._store(part, out)
        return tuple(outs) if len(outs) > 1 else outs[0]

    def _store(self, result: Tensor, out: Tensor) -> None:
        if not torch.can_cast(result.dtype, out.dtype) or (not self._out_names and out.shape != result.shape):
            found, wanted = (f"{each.dtype} of shape {list(each.shape)}" for each in (result, out))
            raise RuntimeError(f"{self._name} gives {found}, which cannot be stored in {wanted}")
        (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)

    def _run_original(self, keys: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A number that stood for a tensor has come as a Python number, and must go back as a tensor."""
        given = list(arguments)
        for position, value in enumerate(arguments):
            if isinstance(value, (int, float, complex)) and str(self._schema.arguments[position].type) == "Tensor":
                given[position] = _as_tensor(
                    value, next((each for each in arguments if isinstance(each, Tensor)), None)
                )
        return self._original.call_boxed(keys, *given, **keywords)


def _lacks_memory(argument: object) -> bool:
    return isinstance(argument, Tensor) and argument._is_zerotensor()


def _as_tensor(number: complex, partner: Tensor | None) -> Tensor:
    """With a type that gives the result the type which the number would."""
    widest = torch.tensor(
        number, dtype={float: torch.float64, complex: torch.complex128}.get(type(number)), device="cpu"
    )
    if partner is None or torch.result_type(partner, widest) == torch.result_type(partner, number):
        return widest
    return widest.to(torch.result_type(partner, number))


def _has_floats(values: Any) -> bool:
    return any(
        _has_floats(value)
        if isinstance(value, (list, tuple))
        else isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex() or value.is_quantized)
        for value in values
    )
