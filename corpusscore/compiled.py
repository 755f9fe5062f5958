"""numba's `njit`, with its cache on disk wherever there is a folder to keep one in."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles a function on first use, to run free of the GIL. It takes njit's options.

    Give no `fastmath` to a function that sums and that other kernels call. Each caller optimises a copy of
    it, so its rounding would depend on whether this process compiled it or read it from the cache.
    """

    def decorate(function: Function) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # numba found no folder that it can write
            _explain_slow_start()
            return njit(nogil=True, **options)(function)

    return decorate


@cache
def _explain_slow_start() -> None:
    logging.getLogger("corpusscore").warning(
        "corpusscore has no folder to keep compiled code in, so every start compiles it again. "
        "To save that time, set NUMBA_CACHE_DIR to a folder that you can write."
    )
