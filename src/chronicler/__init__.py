"""Archives Gemini CLI and Antigravity conversations. docs/python.md describes this API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chronicler.api.chronicle import Chronicle, ChroniclerError, Hit, Listing

__all__ = ["Chronicle", "ChroniclerError", "Hit", "Listing", "__version__"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    """Import the Python API on first use, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from chronicler.api import chronicle

    return getattr(chronicle, name)
