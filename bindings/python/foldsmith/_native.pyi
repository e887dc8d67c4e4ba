from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, final, overload

from foldsmith._reducer import Reducer
from foldsmith._source import Explanation, Export

__all__ = [
    "Analysis",
    "CheckedRanges",
    "Compiled",
    "DeviceRows",
    "DlpackArray",
    "Formula",
    "InspectionRequest",
    "Kernel",
    "Node",
    "Operator",
    "ShardState",
    "__version__",
    "attention",
    "attention_gradients",
    "borrow_torch_threads",
    "cache_stats",
    "combine_slices",
    "compile",
    "compile_function",
    "describe",
    "layer_norm",
    "layer_norm_kernel",
    "log_softmax",
    "matmul",
    "matmul_kernel",
    "multiply",
    "op_name",
    "reduce",
    "reduce_list",
    "reduce_segments",
    "reduction_kernel",
    "rms_norm",
    "rms_norm_kernel",
    "set_cache_capacity",
    "shard",
    "softmax",
    "softmax_kernel",
    "targets",
    "token_logprobs",
    "topk",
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
    op: Literal["mean_var", "mean_std"],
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
def cache_stats() -> dict[str, int]: ...
def set_cache_capacity(entries: int) -> None: ...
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
def compile_function(
    traced: object, axis: _Axes, is_matmul: bool, keepdims: bool, order: str, threads: int | None, target: str | None
) -> Compiled: ...
def softmax(
    x: _Array,
    axis: _Axes = -1,
    *,
    scale: _Array | float | None = None,
    mask: _Array | None = None,
    lengths: _Array | int | None = None,
    starts: _Array | int | None = None,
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
    scale: _Array | float | None = None,
    mask: _Array | None = None,
    lengths: _Array | int | None = None,
    starts: _Array | int | None = None,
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
def matmul(
    a: _Array,
    b: _Array,
    *items: _Array | float,
    bias: _Array | None = None,
    after: _Traced | None = None,
    dtype: object = None,
    out: _Out = None,
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def attention(
    query: _Array,
    key: _Array,
    value: _Array,
    *,
    mask: _Array | None = None,
    causal: bool = False,
    offset: int | None = None,
    scale: float | None = None,
    out: _SupportsDLPack | None = None,
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...
def attention_gradients(
    query: _Array,
    key: _Array,
    value: _Array,
    mask: _Array | None,
    output: _Array,
    upstream: _Array,
    offset: int | None,
    scale: float | None,
    threads: int,
) -> Any: ...
def topk(
    x: _Array,
    k: int,
    axis: int = -1,
    *,
    largest: bool = True,
    out: _Out = None,
    threads: int | None = None,
    target: str | None = None,
) -> tuple[Any, Any]: ...
def combine_slices(
    x: _Array,
    op: str = "sum",
    *,
    out: _SupportsDLPack | None = None,
    accumulate: bool = False,
    dtype: object = None,
    target: str | None = None,
) -> Any: ...
def token_logprobs(
    logits: _Array,
    tokens: _Array,
    *,
    dtype: object = None,
    wait: bool = True,
    out: _Out = None,
    threads: int | None = None,
    target: str | None = None,
) -> Any: ...

@final
class Kernel:
    def __new__(cls, function: Callable[..., Any]) -> Kernel: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

@final
class Operator:
    def __new__(cls, kernel: Kernel, overload: Callable[..., Any]) -> Operator: ...
    @property
    def kernel(self) -> Kernel: ...
    def record_with(self, recorder: Callable[..., Any]) -> None: ...
    def __call__(self, *arguments: Any) -> Any: ...
    def autograd_kernel(self, general: Callable[..., Any], keys: object, *arguments: Any) -> Any: ...

@final
class Formula:
    def __new__(
        cls, name: str, axis: _Axes, per_row: Sequence[int], dtypes: Sequence[object], threads: int
    ) -> Formula: ...
    def __call__(self, first: _Array, *others: _Array | float | None, out: _Out = None) -> tuple[Any, ...]: ...

@final
class Compiled:
    def __call__(self, *items: _Array | float, out: _Out = None) -> Any: ...
    def explain(self, *items: _Array | float, out: _Out = None, target: str | None = None) -> Explanation: ...
    def export(self, *items: _Array | float, out: _Out = None, target: str | None = None) -> Export: ...

@final
class InspectionRequest:
    def __new__(cls, target: str | None, *, exports: bool) -> InspectionRequest: ...

@final
class CheckedRanges:
    def __new__(
        cls, source_lengths: list[int], destination_length: int, requests: Iterable[Sequence[int]]
    ) -> CheckedRanges: ...
    def table(self) -> tuple[int, int]: ...
    def copy(
        self,
        sources: list[_SupportsDLPack],
        out: _SupportsDLPack,
        table_on: Callable[[Any, int], _SupportsDLPack],
        accumulate: bool,
        coalesce: bool,
        threads: int | None,
        target: str | None,
    ) -> Any: ...

@final
class Node:
    @staticmethod
    def constant(value: object) -> Node | None: ...
    @staticmethod
    def index(axis: int | None) -> Node: ...
    @staticmethod
    def apply(function: str, operands: list[Node]) -> Node | None: ...
    def cast(self, dtype: object) -> Node: ...
    def max_and_sum_exp(self) -> list[Node]: ...
    def reduce(self, op: str, dtype: object, correction: float) -> list[Node]: ...
    @staticmethod
    def fold(
        init: list[Node], join: _Transition, step: _Transition | None, exact: bool, element: list[Node]
    ) -> list[Node]: ...

def op_name(spelling: str) -> str: ...

@final
class DlpackArray:
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Analysis:
    def __new__(cls, offsets: _SupportsDLPack | list[int]) -> Analysis: ...
    @staticmethod
    def grouping(index: _SupportsDLPack | list[int], rows: int) -> Analysis: ...
    def gathering(self, indices: _SupportsDLPack | list[int], sources: int) -> Analysis: ...
    def transposed(self) -> Analysis: ...
    @property
    def rows(self) -> int: ...
    @property
    def entries(self) -> int: ...
    def explain(self) -> str: ...
    def tables(self) -> list[tuple[int, int]]: ...

@final
class DeviceRows:
    @staticmethod
    def analysed(device: int, analysis: Analysis, tables: list[_SupportsDLPack]) -> DeviceRows: ...
    @staticmethod
    def unanalysed(
        device: int, offsets: _SupportsDLPack, entries: int, status: _SupportsDLPack | None
    ) -> DeviceRows: ...
    @staticmethod
    def grouping(device: int, index: _SupportsDLPack, rows: int, status: _SupportsDLPack | None) -> DeviceRows: ...
    def gathering(self, indices: _SupportsDLPack, sources: int) -> DeviceRows: ...
    def analysis_bytes(self) -> list[int]: ...
    def analyse(self, table: _SupportsDLPack, summary: _SupportsDLPack) -> None: ...
    def with_analysis(self, table: _SupportsDLPack, summary: list[int]) -> DeviceRows | None: ...

def reduction_kernel(op: str, input: _Array, dims: Sequence[int], keepdim: bool, dtype: object) -> Any: ...
def softmax_kernel(logarithms: bool, input: _Array, dims: Sequence[int]) -> Any: ...
def rms_norm_kernel(input: _Array, dims: Sequence[int], weight: _Array | None, eps: float) -> Any: ...
def layer_norm_kernel(
    input: _Array, dims: Sequence[int], weight: _Array | None, bias: _Array | None, eps: float
) -> Any: ...
def matmul_kernel(input: _Array, other: _Array, bias: _Array | None) -> Any: ...
def borrow_torch_threads(parallel_for: int, count_threads: int) -> None: ...
def describe(array: _Array) -> tuple[str, tuple[int, ...], int | None, bool]: ...
def multiply(
    rows: Analysis | DeviceRows,
    values: _SupportsDLPack,
    x: _SupportsDLPack,
    y: _SupportsDLPack | None,
    scalars: list[float],
    conjugate: bool,
    threads: int | None,
    target: str | None,
) -> Any: ...
def reduce_list(
    objects: Sequence[_Array],
    op: object,
    contiguous: Callable[[Any], Any],
    dtype: object,
    correction: float,
    threads: int | None,
    target: str | None,
) -> Any: ...
def reduce_segments(
    rows: Analysis | DeviceRows,
    values: _SupportsDLPack,
    op: object,
    weights: list[_SupportsDLPack],
    fill: float | None,
    dtype: object,
    out: _Out,
    correction: float,
    threads: int | None,
    target: str | None,
) -> Any: ...

@final
class ShardState:
    @property
    def rows(self) -> list[range]: ...
    @property
    def end(self) -> int: ...
    def merge(self, *others: ShardState) -> None: ...
    def finish(self, *, keepdims: bool = False, like: _Array | None = None) -> Any: ...
    def to_arrays(self) -> tuple[Any, Any]: ...
    @staticmethod
    def from_arrays(header: _SupportsDLPack, payload: _SupportsDLPack) -> ShardState: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes | bytearray) -> ShardState: ...

def shard(
    x: _Array,
    op: str,
    axis: _Axes = None,
    *,
    offset: SupportsIndex,
    total: SupportsIndex | None = None,
    dtype: object = None,
    correction: float = 0,
    threads: int | None = None,
    target: str | None = None,
) -> ShardState: ...
