"""Group items into batches of a limited size."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def in_batches(
    sizes: Iterable[tuple[_Item, int]], most_bytes: int, most_items: int
) -> Iterator[list[_Item]]:
    """Group items, given with their sizes, into batches. An item that is too large goes alone."""
    batch: list[_Item] = []
    total = 0
    for item, size in sizes:
        if batch and (total + size > most_bytes or len(batch) == most_items):
            yield batch
            batch = []
            total = 0
        batch.append(item)
        total += size
    if batch:
        yield batch
