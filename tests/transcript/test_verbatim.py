"""Check that a prompt reads as it was typed, both in the Markdown file and when it is rendered."""

import html
import re

import cmarkgfm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from chronicler.transcript.terminal import TerminalMarkdown
from tests.support.sessions import body, markdown, user

TYPED = [
    "Why does pump/__init__.py fail?",
    r"It is in C:\Users\dev\.config",
    'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\nKeyError: rate',
    "# a comment\nrate = 4",
    "first line\nsecond line",
    "2*3*4 and ~old~ and &amp; and [a](b)",
    "1. one\n1. one again",
    "a | b\n--|--",
    "```error: no such file\nx\n```",
]
PIECES = [
    *["\n", "\n", "\n\n", " ", " ", "  ", "a", "word", "é", "1", ".", ":", "|", "-", "=", "+"],
    *["*", "**", "_", "__", "~", "\\", "<", ">", "&", "amp;", "#", "[", "]", "(", ")", "!", "@"],
    *["http://a.b/", "www.a.b", "^", "$", '"'],
]


def rendered(prompt):
    """Return a prompt's Markdown as HTML, once from GitHub's parser and once from markdown-it."""
    text = body(user("1", prompt)).split("\n", 3)[3]
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return cmarkgfm.github_flavored_markdown_to_html(text), parser.render(text)


def visible_lines(page):
    """Return the lines that a browser shows for the HTML. Outside code, only a tag ends a line."""
    pieces = re.split(r"(<pre.*?</pre>)", page, flags=re.DOTALL)
    pieces[::2] = [re.sub("<br />|</p>", "\n", piece.replace("\n", " ")) for piece in pieces[::2]]
    return non_blank_lines(html.unescape(re.sub("<[^>]*>", "", "".join(pieces))))


def non_blank_lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


def assert_reads_as_typed(prompt):
    assert all(line in body(user("1", prompt)) for line in non_blank_lines(prompt))
    for page in rendered(prompt):
        assert visible_lines(page) == non_blank_lines(prompt)


@pytest.mark.parametrize("prompt", TYPED)
def test_a_prompt_reads_as_it_was_typed(prompt):
    assert_reads_as_typed(prompt)


@settings(max_examples=settings().max_examples * 3)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_prompt_reads_as_it_was_typed(text):
    # Three tildes are a fence that the user typed, which is rendered as code and not as typed.
    if "~~~" not in text:
        assert_reads_as_typed(f"x\n\n{text}")


@pytest.mark.parametrize("prompt", TYPED)
def test_a_prompt_reads_as_it_was_typed_on_a_terminal(prompt):
    console = Console(width=80, color_system=None)
    with console.capture() as drawn:
        console.print(TerminalMarkdown(body(user("1", prompt))))
    _heading, *shown = non_blank_lines(drawn.get())
    assert shown == non_blank_lines(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "Rename max_retry_count in my_file.py (it's R&D's), if a < b and 2 * 3 * 4 > x.",
        "It costs $5 or $10; see https://a.b/c_d_e?f=1&g=2, ~/a and ~/b, *.py and *.js [1].",
        r"Why is `__init__` or `a*b*<c>` in C:\Users\dev? Issue #12!",
        "Look:\n\n```py\nif a < b:\n    __c__()\n```\n\nWhy?",
    ],
)
def test_plain_prose_and_the_users_own_code_stay_as_they_are(prompt):
    assert body(user("1", prompt)).endswith(f"00\n\n{prompt}\n")


def test_only_the_paragraphs_that_would_change_go_into_a_fence():
    text = body(user("1", "Why?\n\ndef f():\n    pass\n\n\nf(*a*b)\n\nThanks"))
    assert text.endswith("Why?\n\n```text\ndef f():\n    pass\n\n\nf(*a*b)\n```\n\nThanks\n")


def test_the_title_reads_as_it_was_typed():
    page = cmarkgfm.github_flavored_markdown_to_html(markdown(user("1", "Fix __init__ <b> #")))
    assert "<h1>Session: Fix __init__ &lt;b&gt; #</h1>" in page
