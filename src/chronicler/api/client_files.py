"""Search the clients' own files for an exact text, without changing any of them."""

import os
import stat
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from chronicler import clients
from chronicler.archive.ledger import Ledger
from chronicler.clients import exact_text
from chronicler.clients.base import OnError
from chronicler.clients.homes import Discovery
from chronicler.clients.places import matching
from chronicler.settings import Settings


class ClientFiles(NamedTuple):
    """The result of a search of the clients' files."""

    holders: tuple[str, ...] = ()
    """The files that have the text in their contents or in their names."""
    unsearched: tuple[str, ...] = ()
    """The links, which are not followed, and the files and folders that cannot be read."""


def search(settings: Settings, ledger: Ledger, text: bytes) -> ClientFiles:
    """Search the files in which any client keeps conversations, even one that is not archived."""
    holders = set()
    unsearched = set()
    for path in set(_candidates(settings, ledger, lambda folder, _: unsearched.add(folder))):
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                unsearched.add(path)
            elif stat.S_ISREG(mode) and _holds(path, text):
                holders.add(path)
        except FileNotFoundError:
            continue
        except OSError:
            unsearched.add(path)
    return ClientFiles(tuple(sorted(holders)), tuple(sorted(unsearched)))


def _holds(path: str, text: bytes) -> bool:
    return text in os.fsencode(os.path.basename(path)) or exact_text.file_holds(path, text)


def _candidates(settings: Settings, ledger: Ledger, on_error: OnError) -> Iterator[str]:
    for client, home in product(clients.ALL, _homes(settings, ledger)):
        yield from (path for path, _ in client.scan(home, settings.archive, on_error))
        yield from client.files_with_text(home, settings.archive, on_error)
    for client, folder in product(clients.ALL, settings.sandboxes):
        yield from filter(_is_own, matching(folder, client.error_reports, on_error))


def _homes(settings: Settings, ledger: Ledger) -> list[str]:
    """Return the homes under the roots, and those that `gather` or other roots have led to."""
    recorded = {clients.source_at(path).home for path in ledger.sources} - {""}
    by_target: dict[str, str] = {}
    for home in (*Discovery(settings).search([]), *sorted(recorded)):
        by_target.setdefault(os.path.realpath(home), home)
    return list(by_target.values())


def _is_own(path: str) -> bool:
    """Return False for another user's file, as all users share the temporary folder."""
    try:
        return os.lstat(path).st_uid == os.getuid()
    except OSError:
        return False
