"""List the sources that the clients have in some .gemini directories."""

import os
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from chronicler import clients
from chronicler.settings import Settings


class Scan(NamedTuple):
    """The sources that were found in some .gemini directories."""

    homes: list[str]
    sources: dict[str, os.stat_result]
    unreadable: dict[str, OSError]
    """The error for each folder that could not be read."""


def scan(homes: Iterable[str], settings: Settings) -> Scan:
    """List the sources in these .gemini directories. This needs neither the lock nor the ledger."""
    found = Scan(list(homes), {}, {})
    for client, home in product(clients.enabled(settings), found.homes):
        found.sources.update(client.scan(home, settings.archive, found.unreadable.__setitem__))
    return found
