from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, overload

__all__ = ["__version__", "reduce", "targets"]

# Among them are the CUDA arrays of PyTorch and CuPy.
class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

class _NumPyScalar(Protocol):
    @property
    def __array_struct__(self) -> object: ...

_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

__version__: str

# A result's class follows the input's library, rank and type, and no library need be installed: hence Any.
@overload
def reduce(
    x: _SupportsDLPack | _NumPyScalar,
    op: Literal["mean_var"],
    axis: _Axes = None,
    *,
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
    x: _SupportsDLPack | _NumPyScalar,
    op: str,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    out: _SupportsDLPack | Sequence[_SupportsDLPack] | None = None,
    correction: float = 0,
    order: Literal["logical", "memory"] = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def targets() -> list[str]: ...  # of the CPU only, though `reduce` also takes "cuda"
