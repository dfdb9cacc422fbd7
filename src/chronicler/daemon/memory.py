"""Give the memory that the daemon has freed back to the system."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release() -> None:
    """Return the free pages that glibc keeps. Other C libraries return them by themselves.

    Otherwise an idle daemon would stay as large as its largest conversation once made it.
    """
    if _trim:
        _trim(0)
