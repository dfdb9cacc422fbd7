"""Count the conversations that a client has encrypted, which can be neither read nor kept.

No scan looks for them, so they cost an idle daemon nothing.
"""

from collections.abc import Iterable
from itertools import product

from chronicler import clients
from chronicler.logs import log
from chronicler.settings import Settings


def count(homes: Iterable[str], settings: Settings) -> int:
    """Count the encrypted conversations in these .gemini directories, each only once."""
    pairs = product(clients.enabled(settings), homes)
    return len({each for client, home in pairs for each in client.metadata(home).encrypted()})


def report(homes: Iterable[str], settings: Settings) -> int:
    """Count the encrypted conversations, and log `scan.encrypted` if there are any."""
    number = count(homes, settings)
    if number:
        log.info("scan.encrypted", count=number)
    return number
