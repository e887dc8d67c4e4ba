"""`reproducible`, which puts foldsmith's kernels under PyTorch's own operators.

`table` says what each operator computes, and `exact` which ones need nothing. `overrides` registers a kernel for all the others.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from fnmatch import fnmatchcase

import torch

from foldsmith.torch._mode.overrides import overridden


class NotReproducibleError(RuntimeError):
    """An operator whose bits may vary was called within `reproducible`."""

    __module__ = "foldsmith.torch"


class reproducible:
    """Within it, PyTorch's operators give the same bits on any CPU, NVIDIA GPU, batch and thread count, or raise an error.

    It holds for all threads of the process. Use it in a `with` statement, or call `enable`.

    allow: operators that may run PyTorch's own kernels although their bits may vary. `*` is a wildcard.
    """

    __module__ = "foldsmith.torch"

    def __init__(self, *, allow: str | Iterable[str] = ()) -> None:
        self._allowed = [name.strip().lower() for name in ([allow] if isinstance(allow, str) else allow)]
        self._passed: Counter[str] = Counter()

    def enable(self) -> reproducible:
        """Switches it on until `disable`."""
        with _LOCK:
            if not _ACTIVE:
                _take_over()
            _ACTIVE.append(self)
        return self

    def disable(self) -> None:
        """Undoes one `enable`. PyTorch is as it was once no `reproducible` is left on."""
        with _LOCK:
            if self in _ACTIVE:
                _ACTIVE.remove(self)
            if not _ACTIVE:
                _CHANGES.close()

    def report(self) -> dict[str, int]:
        """The operators that `allow` has let through, and how often."""
        return dict(self._passed)

    def __enter__(self) -> reproducible:  # noqa: PYI034 (Python 3.10 has no Self)
        return self.enable()

    def __exit__(self, *exception: object) -> None:
        self.disable()


_LOCK = threading.Lock()
_ACTIVE: list[reproducible] = []
_CHANGES = ExitStack()


def _take_over() -> None:
    with ExitStack() as changes:
        # Compiled code and the fast path of `nn.TransformerEncoderLayer` call no operator that could be replaced.
        changes.enter_context(torch.compiler.set_stance("force_eager"))
        changes.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        changes.enter_context(overridden(_admit))
        _CHANGES.enter_context(changes.pop_all())


def _admit(name: str) -> None:
    """Raises unless some mode lets this operator through."""
    modes = list(_ACTIVE)
    if modes and not any(fnmatchcase(name, pattern) for mode in modes for pattern in mode._allowed):
        is_attention = name.startswith(("_safe_softmax", "_scaled_dot_product"))
        cause = ". Attention calls it if it has dropout, or a mask that needs a gradient" if is_attention else ""
        raise NotReproducibleError(
            f"the bits of {name} may differ between machines, and foldsmith has no kernel for this call of it; "
            f"reproducible(allow=[{name!r}]) lets it through{cause}"
        )
    for mode in modes:
        mode._passed[name] += 1
