"""The registry of clients. Nothing outside this package imports one, or knows its files."""

from functools import lru_cache

from chronicler.clients.antigravity import Antigravity
from chronicler.clients.base import Client, FileName, SourceFile
from chronicler.clients.gemini import GeminiCli
from chronicler.settings import Settings

ALL: tuple[Client, ...] = (Antigravity(), GeminiCli())
"""Those with the more particular file names come first."""
_REMEMBERED = 256  # every stage asks about each file of a batch


def chosen(settings: Settings) -> list[Client]:
    """Those whose conversations are archived."""
    return [client for client in ALL if client.name in settings.clients]


@lru_cache(_REMEMBERED)
def of(name: str) -> Client:
    """The client that writes files of this name. The last takes whatever no other does."""
    return next((client for client in ALL[:-1] if client.parse(name).extension), ALL[-1])


def named(name: str) -> Client:
    """An index of format 1 names none, as there was only the last."""
    return next((client for client in ALL if client.name == name), ALL[-1])


@lru_cache(_REMEMBERED)
def parse(name: str) -> FileName:
    return of(name).parse(name)


@lru_cache(_REMEMBERED)
def classify(path: str) -> SourceFile | None:
    return next(filter(None, (client.classify(path) for client in ALL)), None)


def member(path: str) -> SourceFile:
    """Blank for a path that is no source's."""
    return classify(path) or SourceFile()


def entry_for(source: str) -> str:
    """The name that a source's copy is to have; for a side file, one that tells its client."""
    return member(source).name or source.rpartition("/")[2]


def folder_of(source: str) -> str:
    return member(source).folder
