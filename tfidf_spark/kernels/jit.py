"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing: their callers hand them NumPy buffers. That lets Numba drop reference
# counting (`_nrt`), which would otherwise run for each array of each tuple on each call.
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy"}

signed: Callable[[Any], int] = cast(Any, np.int64)
"""A cast for kernels. Numba's `int` keeps a number unsigned, and a signed plus an unsigned one is a float."""


@cache
def _source_digest() -> str:
    """A fingerprint of all the source that a kernel can call into."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]


class _FilesNamedBySource(CompileResultCacheImpl):  # type: ignore[misc]
    """Numba checks only a kernel's own file, though the machine code holds the functions that it calls too.

    The fingerprint goes in the files' names, not in the index: Numba writes a new index before the code that it
    lists, so another worker could load old code through it.
    """

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_source_digest()}"


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _FilesNamedBySource

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba would go by the source's time of change, which does not survive being packed for a cluster.
        self._cache_file._source_stamp = _source_digest()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where that is possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable folder, as on an executor with no home: compile in each worker.
        compiled._cache = _KernelCache(function)  # This is all that `cache=True` does, with Numba's own class.
    return cast(Function, compiled)


def has_cached_kernels() -> bool:
    """Whether any kernel of this source has been compiled here before."""
    with suppress(RuntimeError):
        return any(Path(_KernelCache(step).cache_path).glob(f"*{_source_digest()}*"))
    return False


def step(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))
