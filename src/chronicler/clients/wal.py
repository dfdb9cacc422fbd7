"""Read the long rows in the write-ahead log (WAL) of another program's SQLite database.

SQLite splits a long row over several pages, so a search of the file's bytes may miss a text in it.
SQLite itself cannot read a WAL without writing beside it, and a copy would spread the text. So the
pages are joined here, as https://www.sqlite.org/fileformat.html describes them.
"""

import os
from collections.abc import Iterator

from chronicler import files

_MAGIC = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
_HEADER = 32
_FRAME_HEADER = 24
_PAGE_SIZES = [1 << power for power in range(9, 17)]
_TABLE_LEAF = 13
_LEAF_HEADER = 8
_POINTER = 4  # The number of a page takes this many bytes.


def split_rows(path: str) -> Iterator[Iterator[bytes]]:
    """Yield the pieces of each split row, even if it was deleted. Any other file yields nothing."""
    with files.opened(path) as file:
        header = os.pread(file, _HEADER, 0)
        size = int.from_bytes(header[8:12])
        if not header.startswith(_MAGIC) or size not in _PAGE_SIZES:
            return
        for written in _transactions(file, size):
            for offset in written.values():
                for start, following in _split_cells(os.pread(file, size, offset)):
                    if following in written:  # Otherwise an earlier transaction wrote the row.
                        yield _pieces(file, size, written, start, following)


def _transactions(file: int, size: int) -> Iterator[dict[int, int]]:
    """Yield the pages that each transaction wrote, as the offset of each page by its number."""
    written = {}
    for offset in range(_HEADER, os.fstat(file).st_size, _FRAME_HEADER + size):
        frame = os.pread(file, _FRAME_HEADER, offset)
        written[int.from_bytes(frame[:4])] = offset + _FRAME_HEADER
        is_commit = any(frame[4:8])
        if is_commit:
            yield written
            written = {}
    yield written


def _split_cells(page: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield the start of each row that goes on elsewhere, with the number of its next page."""
    if not page or page[0] != _TABLE_LEAF:
        return
    cells = min(int.from_bytes(page[3:5]), len(page) // 2)
    for position in range(_LEAF_HEADER, _LEAF_HEADER + 2 * cells, 2):
        cell = int.from_bytes(page[position : position + 2])
        length, rowid_at = _varint(page, cell)
        _, start = _varint(page, rowid_at)
        kept = _bytes_in_leaf(length, len(page))
        if kept < length:
            end = start + kept
            yield page[start:end], int.from_bytes(page[end : end + _POINTER])


def _bytes_in_leaf(length: int, size: int) -> int:
    """Return how much of a row stays in its leaf page, by the file format's formula."""
    most = size - 35
    if length <= most:
        return length
    least = (size - 12) * 32 // 255 - 23
    filling = least + (length - least) % (size - _POINTER)
    return filling if filling <= most else least


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Return the variable-length integer at `start`, and the position after it."""
    value = 0
    for count, byte in enumerate(page[start : start + 8], 1):
        value = value << 7 | byte & 127
        if byte < 128:
            return value, start + count
    return value, start + 9


def _pieces(
    file: int, size: int, written: dict[int, int], start: bytes, following: int
) -> Iterator[bytes]:
    """Yield a row's start, and then each page of its chain without the pointer to the next."""
    yield start
    seen = set()
    while following in written and following not in seen:
        seen.add(following)
        page = os.pread(file, size, written[following])
        following = int.from_bytes(page[:_POINTER])
        yield page[_POINTER:]
