"""Test `show --json` and `show --html`, which must show what the transcript shows and no more."""

import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronicler import ChroniclerError
from chronicler.settings import Settings
from chronicler.transcript.html import Converter
from chronicler.transcript.messages import message
from chronicler.transcript.render import Origin, Renderer
from tests.support.browser import open_browser
from tests.support.sessions import (
    FILLER,
    call,
    checkpoint,
    gemini,
    header,
    log,
    notice,
    read,
    shell_report,
    talk,
    user,
)

ID = "0c85ff30"
KEY = "AIza" + "Sy0123456789abcdefghijklmnopqrstuvw"
MARKUP = (
    "<script>document.title = 'ran'</script><img src=cat.png><style>*{display:none}</style>"
    "</code></pre></title></details>\" ' &lt; ![cat](cat.png) [a](javascript:void(0)) "
    "[b](file:///cart.py) [c](data:text/html,x) [d](#turn-1) [e](https://example.invalid/)"
)
EDIT = {"file_path": "/projects/shop/cart.py", "old_string": "rate = 1", "new_string": "rate = 2"}
TABLE = "| a | b |\n|:-:|--:|\n| " + "wide" * 60 + " | 2 |"


def archive(world, *records, **settings):
    world.configure(**settings)
    world.write(log(header(), *records))
    world.sync()
    return world.chronicle


@pytest.fixture
def chronicle(world):
    shell = call("c1", "3 passed", "run_shell_command", {"command": "pytest -q"})
    edit = call("c2", "No such file.", "replace", EDIT, status="error")
    thought = {"subject": "Plan", "description": "Pondering."}
    return archive(
        world,
        user("u1", "Fix <b>__init__</b>:\n- now"),
        gemini("g1", "# Plan\n\nUse <T>.", toolCalls=[shell, edit], thoughts=[thought]),
        gemini("g2", f"```python\ndef total(): return '{'long ' * 60}'\n```\n\n{TABLE}"),
        notice("n1", "Quota is low.", "warning"),
        *talk("mistake"),
        {"$rewindTo": "u-mistake"},
        user("u2", shell_report("ls", "cart.py")),
        *talk("tax", "tips"),
        timezone="Asia/Tokyo",
    )


def test_json_has_the_listing_and_one_message_for_each_heading(world, chronicle):
    shown = world.json("show", ID)
    messages = shown.pop("messages")
    assert [shown] == world.json("list")
    assert messages == [each.as_dict() for each in chronicle.messages(ID)]
    assert len(messages) == world.text().count("\n## ")
    assert messages[0] == {
        "turn": 1,
        "role": "user",
        "time": "2026-03-01T18:00:00+09:00",
        "rewound": False,
        "text": "Fix <b>__init__</b>:\n- now",
        "tool_calls": [],
    }
    assert messages[1]["text"].startswith("# Plan\n\nUse <T>.\n\n```python\n")
    assert messages[1]["tool_calls"] == [
        {
            "name": "run_shell_command",
            "arguments": {"command": "pytest -q"},
            "status": "success",
            "result": "3 passed",
        },
        {
            "name": "replace",
            "arguments": {"file_path": EDIT["file_path"], "diff": "-rate = 1\n+rate = 2"},
            "status": "error",
            "result": "No such file.",
        },
    ]
    assert [(each["turn"], each["role"], each["rewound"]) for each in messages[2:4]] == [
        (2, "warning", False),
        (3, "user", True),
    ]


def test_the_flags_of_show_apply(world, chronicle):
    assert [each.turn for each in chronicle.messages(ID, turns="2-3")] == [2, 2, 3]
    assert "Pondering" in chronicle.messages(ID, full=True)[1].text
    brief = world.json("show", ID, "--brief", "--turns", 2)["messages"][0]["tool_calls"][0]
    assert (brief["arguments"], brief["result"]) == ({"summary": "pytest -q"}, None)
    page = world.run("show", ID, "--html", "--brief", "--full", "--turns", 2).stdout
    assert all(text in page for text in ("pytest -q", "Pondering", "turn 2 of 9"))
    assert not any(text in page for text in ("3 passed", "Asking tax", "<nav", "<details"))
    assert "is number 9." in world.run("show", ID, "--json", "--turns", 99, status=1).stderr
    assert "only one" in world.run("show", ID, "--json", "--html", status=2).stderr


def test_a_checkpoint_has_no_times(world):
    world.write(checkpoint("tax"), "checkpoint-wip.json")
    world.sync()
    assert [each.time for each in world.chronicle.messages("wip")] == [None, None]
    assert "<time" not in world.chronicle.html("wip")


@pytest.mark.parametrize("flags", [{}, {"brief": True}, {"full": True}])
def test_every_form_hides_the_same_text(world, flags):
    text = f"{KEY} \x1b[31mred\x1b[0m \ud83d ticket-42"
    long = f"{'a ' * 2000}middle{' z' * 2000}"
    args = {"password": "swordfish", text: text, "first": "b" * 4000, "second": long}
    todos = {"todos": [{"description": text, "status": text}]}
    calls = [
        call("c1", f"{text}\n{long}", text, args, status=text),
        call("c2", text, "run_shell_command", {"command": text}),
        call("c3", "", "write_file", {"file_path": text, "content": text}),
        call("c4", "", "write_todos", todos),
        call("c5", "recalled", "mcp_chronicler_search"),
    ]
    chronicle = archive(
        world,
        *(user(f"u{n}", f"{text}\n# Session: noisy\n{long}") for n in range(5)),
        gemini("g", f"{text}\nSESSION LOG BELOW noisy\n{long}", toolCalls=calls, model=text),
        redact_patterns=[r"ticket-\d+"],
    )
    messages = json.dumps([each.as_dict() for each in chronicle.messages(ID, **flags)])
    for form in chronicle.read(ID, **flags), chronicle.html(ID, **flags), messages:
        assert not re.search(r"AIza|swordfish|ticket-42|\[31m|ud83d|recalled", form)
        assert "[redacted" in form
        assert ("noisy" in form) == ("middle" in form) == ("full" in flags)
    assert messages.count("TRONCAMENTO") == chronicle.read(ID, **flags).count("TRONCAMENTO")


def test_a_meta_session_needs_full(world):
    chronicle = archive(world, user("u", f"You are the CHIEF ARCHIVIST. {FILLER}"))
    for show in chronicle.messages, chronicle.html:
        with pytest.raises(ChroniclerError, match="meta_markers"):
            show(ID)
        assert show(ID, full=True)


def shown_arguments(values, **settings):
    """Return the arguments of a tool call as its message has them."""
    renderer = Renderer(Settings(**settings), "Gemini", structured=True)
    reader = read(log(header(), gemini("g", toolCalls=[call("c", "ok", "file_issue", values)])))
    (section,) = renderer.render(reader.replay.conversation, Origin("session.jsonl")).structure
    return message(section).tool_calls[0].arguments


@given(
    st.dictionaries(
        st.sampled_from(["a", "b", "a b", "a: b", "  a", "a\nb"]),
        st.lists(st.sampled_from(["a: ", "b: |", "\n", " ", '"', "|", "x"])).map("".join),
        min_size=1,
    )
)
def test_arguments_survive_being_written_as_lines(values):
    assert shown_arguments(values) == {key: value.rstrip("\n") for key, value in values.items()}


def test_truncation_leaves_each_argument_its_name_and_its_own_text():
    shown = shown_arguments({"title": "Tax", "body": "b" * 6000, "labels": "l" * 3000})
    assert (shown["title"], shown["labels"]) == ("Tax", "l" * 3000)
    assert re.fullmatch(r"b+\n\[TRONCAMENTO .*\]\nb+", shown["body"])


def test_redaction_leaves_each_argument_its_name_and_its_own_text():
    values = {"a": "1", "id-1": "2", "id-2": "3", "pin": "4", "user": "5", "code": "6", "z": "7"}
    patterns = [r"id-\d", r"pin: \d", r"(?<=user: 5\ncode: )\d"]
    assert shown_arguments(values | {"password": "swordfish"}, redact_patterns=patterns) == {
        "a": "1",
        "[redacted: pattern]": "2",
        "[redacted: pattern] (2)": "3",
        "pin": "[redacted: argument]",
        "user": "5",
        "code": "[redacted: argument]",
        "z": "7",
        "password": "[redacted: password]",
    }


class Parsed(HTMLParser):
    """A parsed page lists its elements, its attributes and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


PIECES = [*MARKUP.split(" "), *'\n\n<>[]()!`*\\"|-', "```", "html\n", "[r]: ", "[r]", "JAVASCRIPT:"]
texts = st.lists(st.sampled_from(PIECES)).map("".join)


@given(texts)
def test_no_markdown_gives_active_html(text):
    page = Parsed(Converter(str).markdown(text))
    assert not page.tags & {"script", "img", "style", "details", "title"}
    for name, value in page.attributes:
        assert name in ("class", "title", "start") or (name, value[:8]) == ("href", "https://")


@given(texts, st.sampled_from(["html", "python", "diff", "console", "raw", "", '"><b>']))
def test_highlighting_keeps_the_code_as_it_is(code, language):
    page = Parsed(Converter(str).code(code, language))
    assert page.text.rstrip("\n") == code.rstrip("\n") and page.tags <= {"pre", "code", "span"}


@pytest.mark.parametrize(
    "reply",
    [
        "ghp\\_" + "aB3d" * 9,
        "ACME\\-123456 and ACME&#45;123456",
        "ACME-**123456**",
        "| a |\n|---|\n| ACME\\-123456 |",
        "[a](https://example.invalid/ACME\\-123456) [b](file:///ACME&#45;123456)",
        "<https://example.invalid/ACME%2D123456>",
        '[a](https://example.invalid/ "ACME\\-123456")',
        "> ```\n> PIN\n> 123456\n> ```",
    ],
)
def test_the_page_redacts_what_markdown_had_disguised(world, reply):
    patterns = [r"ACME-\d{6}", r"PIN\n\d+"]
    page = archive(world, *talk("tax"), gemini("g", reply), redact_patterns=patterns).html(ID)
    assert "[redacted: " in page and not re.search("aB3d|123456", page)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


def saved_page(world):
    (path := world.root / "page.html").write_text(world.run("show", ID, "--html").stdout)
    return path


def each(browser, selector, expression):
    """Evaluate an expression for each element `e` that matches a CSS selector."""
    return browser.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")


def test_a_browser_shows_markup_as_text_and_loads_nothing(world, browser):
    calls = [call("c", MARKUP, MARKUP, {MARKUP: MARKUP}, status=MARKUP)]
    reply = gemini("g", f"x {MARKUP}\n\n```{MARKUP}\n{MARKUP}\n```", toolCalls=calls, model=MARKUP)
    archive(world, *(user(f"u{n}", MARKUP) for n in range(5)), reply)
    browser.open(path := saved_page(world))
    assert each(browser, "script, img, body style", "e.tagName") == []
    assert browser.evaluate("document.title").startswith("<script>")
    assert each(browser, ".user .text", "e.innerText.trim()") == [MARKUP] * 5
    assert each(browser, ".result", "e.textContent.trim()") == [MARKUP]
    assert each(browser, ".text a[href]", "e.href") == ["https://example.invalid/"]
    requests = browser.events("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [path.as_uri()]
    assert browser.events("Log.entryAdded") == []


def test_a_browser_enforces_the_policy(world, chronicle, browser):
    path = saved_page(world)
    path.write_text(path.read_text().replace("<main>", "<script>document.title='ran'</script>"))
    browser.open(path)
    assert browser.evaluate("document.title") != "ran"
    assert "Content Security Policy" in str(browser.events("Log.entryAdded"))


def test_the_page_is_easy_to_find_ones_way_in(world, chronicle, browser):
    browser.open(saved_page(world))
    assert browser.events("Log.entryAdded") == []
    assert each(browser, "[id]", "e.id") == [f"turn-{number}" for number in range(1, 10)]
    assert each(browser, "nav a", "document.querySelector(e.hash).classList[0]") == ["user"] * 5
    assert each(browser, "nav a", "e.innerText")[2] == "Ran in the shell: ls"
    assert each(browser, ".rewound .badge", "e.innerText") == ["rewound"] * 2
    assert each(browser, "details", "[e.open, e.innerText.split(/\\s+/).join(' ')]") == [
        [False, "run_shell_command pytest -q"],
        [False, "replace error cart.py"],
    ]
    assert len(set(each(browser, "pre, .keyword, .string", "getComputedStyle(e).color"))) >= 3
    assert len(set(each(browser, ".added, .removed", "getComputedStyle(e).background"))) == 2


def test_the_page_fits_a_phone_and_follows_the_colour_scheme(world, chronicle, browser):
    path, backgrounds = saved_page(world), []
    for scheme, media in ("light", "screen"), ("dark", "screen"), ("dark", "print"):
        browser.open(path, width=360, scheme=scheme, media=media)
        each(browser, "details", "e.open = true")
        assert browser.evaluate("document.documentElement.scrollWidth") == 360
        backgrounds += each(browser, "body", "getComputedStyle(e).backgroundColor")
    light, dark, printed = backgrounds
    assert light == printed != dark
    assert not any(each(browser, "pre, .table", "e.scrollWidth > e.clientWidth"))


def test_a_table_loses_no_text_and_is_readable_on_a_phone(world, browser):
    rows = ["`int | None` | a \\| b | last", "1 | 2 | 3 | 4", f"{'wide' * 20} | {FILLER} | `x`"]
    table = "".join(f"> | {row} |\n" for row in ["a | b | c", "-|-|-", *rows])
    archive(world, user("u", "Compare."), gemini("g", table))
    browser.open(saved_page(world), width=360)
    cells = each(browser, "td", "e.innerText")
    assert cells[:6] == ["int | None", "a | b", "last", "1", "2", "3 | 4"]
    assert each(browser, "td", "e.clientWidth")[7] > 150


def test_a_reply_keeps_its_lines_and_labels_its_images(world, browser):
    reply = (
        "**Cause:** tax\n**Fix:** none\n\n![Chart](https://example.invalid/a) ![](b.png) [](c.py)"
        " (https://example.invalid/b?c&d)."
        "\n\n- [x] tests\n- [ ] docs\n\n```sh as root\nls\n```"
    )
    archive(world, *talk("tax"), user("u", "Why?"), gemini("g", reply))
    browser.open(saved_page(world))
    assert each(browser, "#turn-4 :is(p, li)", "e.innerText") == [
        *("Cause: tax\nFix: none", "Image: Chart Image c.py (https://example.invalid/b?c&d)."),
        *("☑ tests", "☐ docs", "sh as root"),
    ]
    assert each(browser, ".text a[href]", "e.pathname + e.search") == ["/a", "/b?c&d"]
    assert len(browser.events("Network.requestWillBeSent")) == 1


def test_a_prompt_is_text_except_for_its_own_fences(world, browser):
    typed = "Fix **these**:\n- tax\n    - tips"
    archive(world, user("u", f"{typed}\n\n```python\npass\n```\n# Thanks"), gemini("g", FILLER))
    browser.open(saved_page(world))
    assert each(browser, ".user .text > *", "[e.tagName, e.innerText.trim()]") == [
        *(["P", typed], ["PRE", "pass"], ["P", "# Thanks"])
    ]
