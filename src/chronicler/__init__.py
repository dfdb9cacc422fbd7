"""Archives Gemini CLI and Antigravity conversations. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chronicler.api.changes import Change
    from chronicler.api.chronicle import Chronicle, ChroniclerError, Hit, Listing
    from chronicler.api.projects import Folder, Project
    from chronicler.transcript.exchanges import Exchange
    from chronicler.transcript.messages import Message, ToolCall

__all__ = [
    "Change",
    "Chronicle",
    "ChroniclerError",
    "Exchange",
    "Folder",
    "Hit",
    "Listing",
    "Message",
    "Project",
    "ToolCall",
    "__version__",
]
__version__ = "0.4.0"

_MODULES = {
    "Change": "api.changes",
    "Exchange": "transcript.exchanges",
    "Folder": "api.projects",
    "Message": "transcript.messages",
    "Project": "api.projects",
    "ToolCall": "transcript.messages",
}


def __getattr__(name: str) -> object:
    """Import the Python API on first use, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'api.chronicle')}"), name)
