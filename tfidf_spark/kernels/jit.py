"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing: their callers hand them NumPy buffers. That lets Numba drop reference
# counting (`_nrt`), which would otherwise run for each array of each tuple on each call.
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy"}

signed: Callable[[Any], int] = cast(Any, np.int64)
"""A cast for kernels. Numba's `int` keeps a number unsigned, and a signed plus an unsigned one is a float."""


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where that is possible."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No writable folder, as on an executor with no home: compile in each worker.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def step(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))
