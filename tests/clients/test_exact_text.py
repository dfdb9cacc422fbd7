"""Test that a text is found however it is escaped, and wherever a read happens to end."""

import json
import re
import tracemalloc

import pytest

from chronicler import files
from chronicler.clients.exact_text import file_holds, stream_holds

TEXT = 'pa"ss\\n/<é😀>\n\t`x\\'
ESCAPED = json.dumps(TEXT)
SPELLINGS = {
    "plain": TEXT,
    "ASCII": ESCAPED,
    "UTF-8": json.dumps(TEXT, ensure_ascii=False),
    "upper case": re.sub(r"(?<=\\u)....", lambda digits: digits[0].upper(), ESCAPED),
    "slash": ESCAPED.replace("/", "\\/"),
    "Go": ESCAPED.replace("<", "\\u003c").replace(">", "\\u003e"),
    "all": "".join(f"\\u{unit}" for unit in TEXT.encode("utf-16-be").hex(" ", 2).split()),
    "nested": json.dumps(json.dumps(ESCAPED)),
    "shell report": json.dumps(TEXT.replace("\\", "\\\\").replace("`", "\\`")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_found_with_every_size_of_chunk(spelling):
    data = b"\xff\\ud83d \\q " + SPELLINGS[spelling].encode()
    for size in range(1, len(data) + 1):
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert stream_holds(chunks, TEXT.encode())
        assert not stream_holds(chunks, TEXT.replace("p", "P").encode())


def test_a_large_file_needs_little_memory(tmp_path):
    (path := tmp_path / "log").write_bytes((b"x" * 1000 + b"\\n") * 30_000 + b"\\u0073ecret")
    tracemalloc.start()
    try:
        assert file_holds(str(path), b"secret")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "spelt", [rb"pass\u00e9word", rb"\u0070ass\u00E9word", rb"pass\u005cu00e9word"]
)
def test_the_quick_pass_misses_no_escaped_word_at_the_end_of_a_chunk(tmp_path, spelt):
    for cut in range(len(spelt)):
        (tmp_path / "file").write_bytes(b" " * (files.CHUNK - cut) + spelt)
        assert file_holds(str(tmp_path / "file"), "passéword".encode())
