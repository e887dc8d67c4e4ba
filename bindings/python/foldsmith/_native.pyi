from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, final, overload

from foldsmith._reducer import Reducer

__all__ = [
    "Compiled",
    "Node",
    "__version__",
    "compile",
    "layer_norm",
    "log_softmax",
    "reduce",
    "rms_norm",
    "softmax",
    "targets",
]

# Among them are the CUDA arrays of PyTorch and CuPy.
class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

class _NumPyScalar(Protocol):
    @property
    def __array_struct__(self) -> object: ...

_Array: TypeAlias = _SupportsDLPack | _NumPyScalar
_Out: TypeAlias = _SupportsDLPack | Sequence[_SupportsDLPack | None] | None
_Ops: TypeAlias = str | Reducer | Sequence[str | Reducer]
_Traced: TypeAlias = Callable[..., Any]
_Transition: TypeAlias = Callable[[list[Node], list[Node]], list[Node]]
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

__version__: str

# A result's class follows the input's library, rank and type, and no library need be installed: hence Any.
@overload
def reduce(
    x: _Array,
    op: Literal["mean_var"],
    axis: _Axes = None,
    *,
    map: _Traced | None = None,
    after: None = None,
    write: None = None,
    accumulate: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    out: tuple[_SupportsDLPack, _SupportsDLPack] | None = None,
    correction: float = 0,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> tuple[Any, Any]: ...
@overload
def reduce(
    x: _Array | tuple[_Array | float, ...],
    op: _Ops,
    axis: _Axes = None,
    *,
    map: _Traced | None = None,
    after: _Traced | None = None,
    write: _Traced | None = None,
    accumulate: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    out: _Out = None,
    correction: float = 0,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def targets() -> list[str]: ...  # of the CPU only, though `reduce` also takes "cuda"
def compile(
    op: _Ops,
    axis: _Axes = None,
    *,
    map: _Traced | None = None,
    after: _Traced | None = None,
    write: _Traced | None = None,
    accumulate: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    correction: float = 0,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Compiled: ...
def softmax(
    x: _Array,
    axis: _Axes = -1,
    *,
    scale: float | None = None,
    mask: _Array | None = None,
    lengths: _Array | int | None = None,
    zeros_if_masked: bool = False,
    out: _SupportsDLPack | None = None,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def log_softmax(
    x: _Array,
    axis: _Axes = -1,
    *,
    scale: float | None = None,
    mask: _Array | None = None,
    lengths: _Array | int | None = None,
    zeros_if_masked: bool = False,
    out: _SupportsDLPack | None = None,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def rms_norm(
    x: _Array,
    weight: _Array | None = None,
    eps: float = 1e-6,
    *,
    bias: _Array | None = None,
    residual: _Array | None = None,
    return_stats: bool = False,
    axis: _Axes = -1,
    out: _Out = None,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def layer_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: float = 1e-5,
    *,
    residual: _Array | None = None,
    return_stats: bool = False,
    axis: _Axes = -1,
    out: _Out = None,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...

@final
class Compiled:
    def __call__(self, *items: _Array | float, out: _Out = None) -> Any: ...

@final
class Node:
    @staticmethod
    def constant(value: object) -> Node | None: ...
    @staticmethod
    def index(axis: int | None) -> Node: ...
    @staticmethod
    def apply(function: str, operands: list[Node]) -> Node: ...
    def cast(self, dtype: object) -> Node: ...
    def reduce(self, op: str, dtype: str | None, correction: float) -> list[Node]: ...
    @staticmethod
    def fold(
        init: list[Node], join: _Transition, step: _Transition | None, exact: bool, element: list[Node]
    ) -> list[Node]: ...
