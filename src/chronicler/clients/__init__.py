"""Everything that knows a client's folders, file formats and quirks.

`base.py` defines the protocol, each subpackage implements it for one client, and this module is
the registry through which all other code reaches them. The package only reads a client's files,
except when it restores a conversation, and it never changes the archive.
"""

from functools import lru_cache

from chronicler.clients.antigravity import Antigravity
from chronicler.clients.base import HOME as HOME
from chronicler.clients.base import Client, FileName
from chronicler.clients.gemini import GeminiCli
from chronicler.clients.sources import SourceFile
from chronicler.settings import Settings

ALL: tuple[Client, ...] = (Antigravity(), GeminiCli())
"""Every client. The last one takes each file name that no other client recognises."""
_CACHE_SIZE = 256  # The writer asks about each file of a batch many times.


def enabled(settings: Settings) -> list[Client]:
    """Return the clients whose conversations the settings say to archive."""
    return [client for client in ALL if client.name in settings.clients]


@lru_cache(_CACHE_SIZE)
def for_file(name: str) -> Client:
    """Return the client that writes conversation files with this name."""
    return next((client for client in ALL[:-1] if client.parse_name(name).extension), ALL[-1])


def named(name: str) -> Client:
    """Return the client whose `Client.name` this is."""
    return next(client for client in ALL if client.name == name)


@lru_cache(_CACHE_SIZE)
def parse_name(name: str) -> FileName:
    """Split the name of a conversation file, as the client that writes it would."""
    return for_file(name).parse_name(name)


@lru_cache(_CACHE_SIZE)
def classify(path: str) -> SourceFile | None:
    """Return the source that a change at this path concerns, or None if it concerns none."""
    return next(filter(None, (client.classify(path) for client in ALL)), None)


def source_at(path: str) -> SourceFile:
    """Return the source at a path that a scan has found, which may be only a link to a folder."""
    return classify(path) or SourceFile(path=path, client=ALL[-1].name)


def folder_of(path: str) -> str:
    """Return the client's folder for the project that a source is in, or "" if there is none."""
    source = classify(path)
    return source.folder if source else ""
