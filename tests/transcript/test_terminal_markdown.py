"""The Markdown that `show` and `browse` draw on a terminal keeps all of its text."""

import pytest
from rich.console import Console

from chronicler.browse import blocks
from chronicler.cli import reading
from chronicler.transcript.markdown import contain


def in_the_browser(markdown):
    return "\n".join(line.plain for line in blocks.render(blocks.Block(markdown), 60, None))


def by_show(markdown):
    console = Console(width=60, color_system=None)
    with console.capture() as drawn:
        reading._print_markdown(console, markdown)
    return drawn.get()


@pytest.fixture(params=[in_the_browser, by_show])
def draw(request):
    def drawn(reply):
        lines = request.param(contain(reply)).splitlines()
        return "\n".join(line.strip() for line in lines).strip()

    return drawn


@pytest.mark.parametrize(
    "reply",
    [r"Open C:\work\.cache\__init__.py now", r"So $\{x\}_1 * y_2$", "Name: a\nSize: List<int>"],
)
def test_paths_formulas_and_lines_read_as_they_were_written(draw, reply):
    assert draw(reply) == reply


def test_bold_text_beside_chinese_punctuation_has_no_asterisks(draw):
    assert draw("**注意：**这个") == "注意：这个"


def test_an_entity_does_not_become_a_control_character(draw):
    assert draw("a&#x202e;b") == "ab"


@pytest.mark.parametrize(
    "reply",
    [
        f"| a | b |\n|-|-|\n| {'x' * 90} | {'x' * 70} |",
        "|x" * 40 + "|\n" + "|-" * 40 + "|\n" + "|xxx" * 40 + "|",
        ">" * 40 + " xxx",
        "- " * 30 + "xxx",
        ">" * 200 + " xxx",
    ],
    ids=["long cells", "many columns", "deep quote", "deep list", "too intricate"],
)
def test_nothing_is_cut_for_lack_of_room(draw, reply):
    assert draw(reply).count("x") == reply.count("x")
