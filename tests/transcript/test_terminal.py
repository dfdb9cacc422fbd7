"""Check how code blocks are drawn on a terminal."""

import pytest
from rich.console import Console
from rich.text import Text

from chronicler.transcript.terminal import TerminalMarkdown


def drawn(markdown, width=80):
    console = Console(width=width, color_system="standard", force_terminal=True, no_color=False)
    with console.capture() as capture:
        console.print(TerminalMarkdown(markdown))
    return Text.from_ansi(capture.get())


def coloured_words(text):
    return [text.plain[span.start : span.end].strip() for span in text.spans]


def test_code_and_diffs_are_coloured():
    assert "return" in coloured_words(drawn("```c\nreturn a;\n```"))
    assert coloured_words(drawn("```diff\n-old\n same\n+new\n```")) == ["-old", "+new"]


def test_a_language_may_be_named_in_capitals():
    assert "return" in coloured_words(drawn("```Python\nreturn a\n```"))


def test_a_tab_is_four_columns_wide():
    assert drawn("```go\na\n\tb\n```").plain.split("\n")[2].rstrip() == "     b"


def test_a_lexer_that_is_too_slow_leaves_its_block_plain():
    text = drawn(f"```c\nreturn a{' ' * 8000}b;\n```")
    assert text.plain.split() == ["return", "a", "b;"]
    assert coloured_words(text) == []


@pytest.mark.parametrize("language", ["", "sh", "diff", "no-such-language"])
def test_a_long_line_of_code_is_folded_and_kept_whole(language):
    code = f"[bold]{'x' * 100}\n\tend :smile:"
    text = drawn(f"```{language}\n{code}\n```", width=30)
    assert "".join(text.plain.split()) == "".join(code.split())
