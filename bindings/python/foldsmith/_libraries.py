"""What segments need of each array library, beyond reading and allocating. None of them is imported here."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from foldsmith._native import reduce

Table = tuple[int, int]
"""An address in CPU memory, and a number of bytes."""

WORD_BYTES = 4
# An empty array has no address, and a kernel's tables need one.
LEAST_TABLE_BYTES = 16
# Page-locked memory makes a copy several times faster, but PyTorch never gives it back.
MOST_PINNED_BYTES = 64 << 20
CAPTURE_ADVICE = (
    "segments cannot be analysed or copied while a graph is captured; use Segments, once before the capture"
)


class Library:
    """Any library that speaks DLPack, with its arrays in CPU memory."""

    def contiguous(self, array: Any) -> Any:
        # A reduction over no axes is a row-major copy.
        return reduce(array, "max", ())

    def stack(self, arrays: Sequence[Any]) -> Any:
        if not hasattr(arrays[0], "__array_namespace__"):
            raise TypeError("a list result needs an array library that can stack; return a tuple")
        return arrays[0].__array_namespace__().stack(arrays, axis=-1)

    def to_host(self, array: Any) -> Any:
        return array

    def to_list(self, array: Any) -> list[int]:
        return list(array.tolist())

    def words(self, count: int, device: int, is_shared: bool) -> Any:
        """Room for int32 on a GPU. If it `is_shared`, it may be used on any stream, with `guard`."""
        raise ValueError(f"expected a PyTorch tensor or a CuPy array on cuda:{device}")

    def upload(self, tables: Sequence[Table], device: int) -> list[Any]:
        """Copies that any stream may read. It does not wait for the work on the current one."""
        raise ValueError(f"expected a PyTorch tensor or a CuPy array on cuda:{device}, but got an array on cpu")

    def owned_copy(self, array: Any) -> Any:
        """A row-major copy that any stream may read, with `guard`. Outside a capture, it waits for the copy."""
        return reduce(array, "max", ())

    def guard(self, arrays: Sequence[Any], device: int) -> Callable[[], None]:
        """What to call before each use of shared arrays, so that freeing them is safe on the current stream."""
        return lambda: None


class NumPy(Library):
    def __init__(self, module: Any) -> None:
        self._module = module

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy()

    def owned_copy(self, array: Any) -> Any:
        return array.copy()

    def stack(self, arrays: Sequence[Any]) -> Any:
        return self._module.stack(arrays, axis=-1)

    def as_pairs(self, vector: Any) -> Any:
        """A contiguous complex vector as reals, in the same memory."""
        return vector.reshape(-1, 1).view(vector.real.dtype)

    def as_complex(self, pairs: Any) -> Any:
        return pairs.view(f"c{2 * pairs.itemsize}").reshape(-1)


class CuPy(NumPy):
    def contiguous(self, array: Any) -> Any:
        if array.flags.c_contiguous:
            return array
        with array.device:
            return array.copy()

    def stack(self, arrays: Sequence[Any]) -> Any:
        with arrays[0].device:
            return super().stack(arrays)

    def to_host(self, array: Any) -> Any:
        with array.device:
            return array.get()

    def to_list(self, array: Any) -> list[int]:
        return super().to_list(self.to_host(array))

    def words(self, count: int, device: int, is_shared: bool) -> Any:
        cuda = self._module.cuda
        with cuda.Device(device):
            if self._is_capturing():
                raise RuntimeError(CAPTURE_ADVICE)
            return self._module.ndarray((count,), "int32", self._unpooled(WORD_BYTES * count) if is_shared else None)

    def owned_copy(self, array: Any) -> Any:
        with array.device:
            if self._is_capturing():
                return array.copy()
            copy = self._module.ndarray(array.shape, array.dtype, self._unpooled(max(array.nbytes, LEAST_TABLE_BYTES)))
            copy[...] = array
            self._module.cuda.get_current_stream().synchronize()
        return copy

    def upload(self, tables: Sequence[Table], device: int) -> list[Any]:
        cuda = self._module.cuda
        with cuda.Device(device):
            copies = [self.words(max(size, LEAST_TABLE_BYTES) // WORD_BYTES, device, True) for _, size in tables]
            stream = cuda.Stream(non_blocking=True)
            for copy, (address, size) in zip(copies, tables, strict=True):
                copy.data.copy_from_host_async(address, size, stream)
            stream.synchronize()
        return copies

    def guard(self, arrays: Sequence[Any], device: int) -> Callable[[], None]:
        def before_use() -> None:
            pass

        # PyTorch's allocator knows nothing of CuPy's streams, so its tensors are kept until the device is idle.
        if tensors := [array for array in arrays if not isinstance(array, self._module.ndarray)]:
            wait = self._module.cuda.Device(device).synchronize
            weakref.finalize(before_use, lambda _kept: wait(), tensors).atexit = False
        return before_use

    def _is_capturing(self) -> bool:
        current = self._module.cuda.get_current_stream()
        return bool(current.ptr and current.is_capturing())

    def _unpooled(self, size: int) -> Any:
        """Freeing this waits for the device. The pool would hand memory out again while another stream reads it."""
        return self._module.cuda.MemoryPointer(self._module.cuda.Memory(size), 0)


class Torch(Library):
    def __init__(self, module: Any) -> None:
        self._module = module
        self._upload_streams: dict[int, Any] = {}

    def contiguous(self, array: Any) -> Any:
        return array.contiguous().resolve_conj()

    def owned_copy(self, array: Any) -> Any:
        torch = self._module
        copy = array.clone(memory_format=torch.contiguous_format)
        if copy.is_cuda:
            with torch.cuda.device(copy.device):
                if not torch.cuda.is_current_stream_capturing():
                    torch.cuda.current_stream().synchronize()
        return copy

    def stack(self, arrays: Sequence[Any]) -> Any:
        return self._module.stack(arrays, dim=-1)

    def as_pairs(self, vector: Any) -> Any:
        # The values of a sparse tensor refuse this view while they are attached to it.
        return self._module.view_as_real(vector.detach().requires_grad_(vector.requires_grad))

    def as_complex(self, pairs: Any) -> Any:
        return self._module.view_as_complex(pairs)

    def to_host(self, array: Any) -> Any:
        if not array.is_cuda or array.nbytes > MOST_PINNED_BYTES:
            return array.cpu()
        return self._module.empty(array.shape, dtype=array.dtype, device="cpu", pin_memory=True).copy_(array)

    def words(self, count: int, device: int, is_shared: bool) -> Any:
        if self._module.cuda.is_current_stream_capturing():
            raise RuntimeError(CAPTURE_ADVICE)
        return self._module.empty(count, dtype=self._module.int32, device=device)

    def upload(self, tables: Sequence[Table], device: int) -> list[Any]:
        torch, copies = self._module, []
        with torch.cuda.device(device):
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError(CAPTURE_ADVICE)
            # The allocator caches by stream, so there is just one. Few programs use those of high priority.
            if device not in self._upload_streams:
                self._upload_streams[device] = torch.cuda.Stream(device, priority=-1)
            with torch.cuda.stream(self._upload_streams[device]):
                for address, size in tables:
                    copies.append(torch.empty(max(size, LEAST_TABLE_BYTES), dtype=torch.uint8, device=f"cuda:{device}"))
                    if size:
                        table = torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)
                        copies[-1][:size].copy_(table)  # This waits for the copy.
        return copies

    def guard(self, arrays: Sequence[Any], device: int) -> Callable[[], None]:
        torch, known = self._module, set()
        tensors = [array for array in arrays if isinstance(array, torch.Tensor)]
        # The public way takes microseconds.
        find_stream = getattr(torch._C, "_cuda_getCurrentRawStream", torch.cuda.current_stream)

        def record_stream() -> None:
            if (stream := find_stream(device)) not in known:
                for tensor in tensors:
                    tensor.record_stream(torch.cuda.current_stream(device))
                known.add(stream)

        return record_stream


_KINDS = (("numpy", "ndarray", NumPy), ("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy))
_BY_CLASS: dict[type, Library] = {}
_OTHER = Library()


def library_of(array: object) -> Library:
    if (known := _BY_CLASS.get(type(array))) is not None:
        return known
    for name, class_name, library in _KINDS:
        base = getattr(sys.modules.get(name), class_name, None)
        if base is not None and isinstance(array, base):
            return _BY_CLASS.setdefault(base, library(sys.modules[name]))
    return _OTHER
