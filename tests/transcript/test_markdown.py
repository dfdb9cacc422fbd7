"""Check with real Markdown parsers that no message can affect the transcript outside its turn."""

import re

import cmarkgfm
import pytest
import yaml
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from chronicler.transcript.blocks import BlockScanner
from chronicler.transcript.markdown import contain
from tests.support.sessions import body, call, gemini, header, markdown, shell_report, user

PARSERS = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable(["table", "strikethrough"])]
PIECES = [
    *["\n"] * 14,
    *[" "] * 4,
    *[
        "\n\n",
        "  ",
        "   ",
        "    ",
        "\t",
        "\r",
        "\u2028",
        "\xa0",
        "a",
        "word",
        "\\",
        "|",
        ":",
        '"',
        "'",
    ],
    *[
        "`",
        "`",
        "``",
        "```",
        "```",
        "````",
        "~~~",
        "```py",
        "#",
        "# ",
        "## User",
        "---",
        "===",
        "***",
    ],
    *[
        "-",
        "- ",
        "- ",
        "* ",
        "+ ",
        "1. ",
        "2. ",
        "10) ",
        ">",
        "> ",
        "> ",
        "-|-",
        "| a | b |\n|-|-|\n",
    ],
    *[
        "<",
        "<b>",
        "<!--",
        "-->",
        "<script>",
        "<pre",
        "<?",
        "<![CDATA[",
        "</div>",
        "<http://a.b/",
        "@a.b>",
    ],
    *["[", "]", "(", ")", "](", "![", "!", "[ref]", "[ref]: /x", "]: ", "![a](http://x/y.png)"],
    *["%", "%%", "$$", "$", "&lt;", "*", "_", "\x1b[31m", "\x00", "\ud83d", "- " * 12, "> " * 25],
    *["http://a.b/", "www.a.b", "- [x] ", "[^1]", "[^1]: ", "`" * 81, "`" * 300, "\n  ", ":-"],
]
hostile = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text(max_size=30)
"""This strategy generates texts that are full of Markdown syntax."""


def assert_contained_on_github(text, headings):
    """Make the checks of `assert_contained` with GitHub's parser."""
    options = Options.CMARK_OPT_FOOTNOTES | Options.CMARK_OPT_SOURCEPOS
    extensions = ["table", "autolink", "strikethrough", "tasklist"]
    page = cmarkgfm.markdown_to_html_with_extensions(f"{text}\n[ref]\n", options, extensions)
    found = re.findall(r'<(h[12]) data-sourcepos="\d+:(\d+)[^>]*>([^ <]*)', page)
    assert [(tag, int(column) - 1, word) for tag, column, word in found] == headings
    assert not re.search("<!-- raw HTML|<img|<section", page)
    assert re.search(r">The end\.</p>\n<p[^>]*>\[ref]</p>\n\Z", page)


def assert_contained(text, headings):
    """Assert that the Markdown has exactly these top headings, and no HTML, image or definition.

    The last paragraph must also still be "The end.", outside any other block.
    """
    assert_contained_on_github(text, headings)
    for parser in PARSERS:
        environment = {}
        tokens = parser.parse(text, environment)
        spans = [child for token in tokens for child in token.children or ()]
        found = [
            (token.tag, token.level, tokens[n + 1].content.partition(" ")[0])
            for n, token in enumerate(tokens)
            if token.type == "heading_open" and token.tag in ("h1", "h2")
        ]
        assert found == headings
        assert not {"html_block", "html_inline", "image"} & {t.type for t in [*tokens, *spans]}
        assert not environment.get("references")
        assert [(t.content, t.level) for t in tokens if t.type == "inline"][-1] == ("The end.", 1)


@settings(max_examples=settings().max_examples * 4)
@given(hostile, hostile, hostile, st.sampled_from([0, 20]))
@example("", "- a", "  ```\nb\n  ```", 0)
@example("http://a.b/`<b>`", "http://a.b/<b> www.a.b/`<b>`", "www.a.b/<b>", 0)
@example("", "- [x] [ref]: /x", "`" * 300 + "\n" + "`" * 260, 0)
def test_no_text_changes_the_structure_outside_its_turn(prompt, reply, other, limit):
    tool = call("c", other, name=other, args={other: other, "command": reply}, status=other)
    todos = {"todos": [{"description": other, "status": reply}]}
    text = markdown(
        header(session=other or "s", summary=prompt),
        user("1", f"x\n\n{prompt}", shell_report(other, reply), other),
        gemini("2", reply, model=other, thoughts=[{"description": other}]),
        gemini("3", other),
        gemini("4", prompt, toolCalls=[tool, call("d", None, "write_todos", todos)]),
        gemini("5", reply, toolCalls=[call("w", "", "write_file", {"file_path": f"x{other}"})]),
        user("6", "The end."),
        thoughts=True,
        max_block_characters=limit,
        tool_calls="brief" if len(prompt) % 3 == 1 else "full",
    )
    front, rest = text.removeprefix("---\n").split("\n---\n", 1)
    fields = yaml.safe_load(front)
    assert isinstance(fields["title"], str)
    assert fields["source"] == "session.jsonl"
    assert fields.keys() <= {
        *(
            "title",
            "kind",
            "session",
            "project",
            "started",
            "updated",
            "models",
            "changed",
            "source",
        )
    }
    assert [type(path) for path in fields["changed"]] == [str]
    turns = [("h2", 0, speaker) for speaker in ("User", "Gemini", "User")]
    assert_contained(rest, [("h1", 0, "Session:"), *turns])


@pytest.mark.parametrize(
    "text",
    [
        "Some **bold**, a [link](https://a.b/c_(d)), <https://a.b> and a < b.",
        "Use `<div>` or ``a ` <b>`` and `%%`.",
        "*   one\n    ```html\n    <b># not a heading</b>\n    ```\n*   two",
        "> quoted\n> ```\n> <i>\n> ```",
        "> quoted\n```\n> code\n```",
        "Code:\n\n    <pre>\n\t# tab",
        "| a | b |\n|---|---|\n| `<i>` | 2 |",
        "Steps:\n2. not a list\n    # nor this a heading",
        "$$\nx^2\n$$",
    ],
)
def test_harmless_markdown_and_code_are_left_as_they_are(text):
    assert contain(text) == text


@pytest.mark.parametrize(
    ("text", "contained"),
    [
        ("# One\n## Two\n##### Five", "### One\n#### Two\n###### Five"),
        ("Title\n===\nPart\n---", "### Title\n#### Part"),
        ("one\ntwo\n---", "one\ntwo\n\\---"),
        ("```js\nlet a", "```js\nlet a\n```"),
        ("1. x\n   ~~~~\n   y", "1. x\n   ~~~~\n   y\n   ~~~~"),
        ("<b>x</b> <!-- y", "\\<b>x\\</b> \\<!-- y"),
        ("![pixel](http://a.b/p.png)", "\\![pixel](http://a.b/p.png)"),
        ("a %% b %%% c", "a %\\% b %\\%\\% c"),
        ("[1]: http://a.b", "\\[1]: http://a.b"),
        ("pid $$", "pid $\\$"),
    ],
)
def test_markup_that_could_affect_other_turns_is_closed_demoted_or_escaped(text, contained):
    assert contain(text) == contained


LINES = [
    "",
    "a",
    "- a",
    "* a",
    "-",
    "- ",
    "  a",
    "  - a",
    "> a",
    "1. a",
    "```",
    "- ```",
    "  ```",
    "=",
]


@settings(max_examples=settings().max_examples * 10)
@given(st.lists(st.sampled_from(LINES), max_size=8))
@example(["```", "- a ```", "a"])
def test_the_scanners_fast_paths_agree_with_its_general_path(lines):
    quick, general = BlockScanner(), BlockScanner()
    for line in lines:
        assert quick.scan(line) == general._scan(line)
        for state in ("containers", "fence", "left_container"):
            assert getattr(quick, state) == getattr(general, state)


def test_a_reply_does_not_join_the_list_in_which_the_last_one_ended():
    text = body(gemini("1", "- a"), gemini("2", "- b"), gemini("3", "c"), gemini("4", "- d"))
    assert text.endswith("- a\n\n___\n\n- b\n\nc\n\n- d\n")
