"""Test how the HTML page shows a reply's Markdown, a prompt's pasted text and hostile input."""

import html
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from chronicler.transcript.html import Converter
from chronicler.transcript.markdown import contain


def page(reply, redact=str):
    return Converter(redact).markdown(contain(reply))


def visible(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup)).strip()


PATHS = [
    r"C:\work\ferry\.cache\_old\times.csv",
    r"C:\_a\__init__.py",
    r"C:\Program Files (x86)\My App\.config",
    r"C:\Users\<name>\[id]\*.txt",
    r"\\server\share\.git\#1",
    r"\\?\C:\$Recycle.Bin",
    r"\\.\pipe\_x",
    r"\\wsl$\Ubuntu\.ssh",
    r"..\..\.env",
    r".\_build",
    r"~\.gemini",
    r"%APPDATA%\.cache",
    r"$env:TEMP\_x",
    r"src\.cache",
    r"src\_old\times.csv",
    r"HKLM\Software\{1234}",
    "D:\\out\\",
]
FORMULAS = [
    r"$\{x \mid a_1 * b_2 * c\}$",
    r"$50\% \, a<b$",
    r"$$a \\ b\_c$$",
    r"\(a*b*c\)",
    r"\[ x\;y \]",
    r"\[x^2\]",
]


@pytest.mark.parametrize("text", PATHS + FORMULAS)
def test_a_path_or_a_formula_reads_as_it_was_written(text):
    assert visible(page(f"See {text} and {text}\nnow.")) == f"See {text} and {text}\nnow."
    assert f"<strong>{html.escape(text)}</strong>" in page(f"- **{text}**")
    assert f"これは{text}" in visible(page(f"これは{text}です"))


@pytest.mark.parametrize(
    ("opener", "closer"), [("$$", "$$"), (r"\[", r"\]"), (r"\begin{align*}", r"\end{align*}")]
)
def test_a_formula_on_lines_of_its_own_is_one_block(opener, closer):
    formula = f"{opener}\na_1 \\\\\n=\nb<c\n- \\{{d\\}}\n{closer}"
    assert visible(page(f"So:\n{formula}\n**Done**")) == f"So:\n{formula}\nDone"


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (r"my\_name, \*a\*, 1\. and \[1\]", "my_name, *a*, 1. and [1]"),
        (r"C:\\Users\\me\\.cache\\my\_file", r"C:\Users\me\.cache\my_file"),
        (r"\\\\server\\share", r"\\server\share"),
        (r"\$5, or $6 and *then* $7", "$5, or $6 and then $7"),
        ("**$5**/**6$**", "$5/6$"),
        (r"[C:\a\_b](https://example.invalid/) _C:\a_", r"C:\a\_b C:\a"),
    ],
)
def test_other_markup_still_works(reply, shown):
    assert visible(page(reply)) == shown


@pytest.mark.parametrize("form", [r"C:\a\{}", "${}$", "$$\n{}\n$$", "> " * 95 + "{}"])
@pytest.mark.parametrize("secret", [r"ACME\-123456", "ACME&#45;123456", "ACME-*123456*"])
def test_text_that_is_shown_as_written_hides_no_secret(form, secret):
    shown = page(form.format(secret), lambda text: re.sub(r"ACME-\d{6}", "[redacted: x]", text))
    assert "[redacted: x]" in shown and "123456" not in shown


@pytest.mark.parametrize(
    ("before", "words", "after"),
    [
        ("", "注意：", "冬"),
        ("表は", "「標準時」", "で"),
        ("这是", "“标准”", "时间"),
        ("", "시간(UTC)", "은"),
        ("a", "（b）", "c"),
        ("𠮷", "(b)", "𠮷"),
    ],
)
@pytest.mark.parametrize(("mark", "tag"), [("**", "strong"), ("*", "em"), ("~~", "s")])
def test_emphasis_works_beside_cjk_text(before, words, after, mark, tag):
    reply = f"{before}{mark}{words}{mark}{after}" * 2
    expected = f"{before}<{tag}>{words}</{tag}>{after}" * 2
    assert page(reply) == f"<p>{expected}</p>\n"


def test_a_star_between_spaces_is_no_emphasis():
    assert visible(page("単価 * 数量 * 率, a*(b)*c")) == "単価 * 数量 * 率, a*(b)*c"


@pytest.mark.parametrize(
    "pasted",
    [
        "NAME    READY\nweb-1   1/1",
        'Traceback:\n  File "a.py", line 1, in <module>\nKeyError',
        "$ make\ncc: *** [all] <none>",
    ],
)
def test_pasted_output_is_a_code_block(pasted):
    markup = Converter(str).typed(f"Why?\n\n{pasted}\n\nThanks.")
    assert re.findall("^<(p|pre)[ >]", markup, re.MULTILINE) == ["p", "pre", "p"]
    assert visible(markup) == f"Why?\n{pasted}\nThanks."


def test_a_lexer_that_is_too_slow_leaves_its_block_plain_and_the_next_one_coloured():
    converter = Converter(str)
    handler = signal.getsignal(signal.SIGVTALRM)
    slow = f"a{' ' * 19_000}b;"
    assert converter.code(slow, "c") == f"<pre><code>{slow}</code></pre>\n"
    assert '"keyword"' in converter.code(f"int a; // {'word ' * 3000}", "c")
    assert signal.getsignal(signal.SIGVTALRM) == handler
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def test_another_thread_gets_the_code_too():
    with ThreadPoolExecutor() as pool:
        assert visible(pool.submit(page, "```c\nint a;\n```").result()) == "int a;"


@pytest.mark.parametrize(
    "reply",
    ["> # a\nb\n" * 500, "a|" * 200 + "\n" + "-|" * 200 + "\n" + "a\n" * 200, "> " * 200 + "deep"],
    ids=["quotes that read ahead", "a table of short rows", "deep quotes"],
)
def test_markdown_that_would_take_quadratic_work_is_shown_as_its_source(reply):
    assert visible(Converter(str).markdown(reply)) == reply.strip()


def test_a_link_works_after_many_brackets_and_with_some_in_its_label():
    markup = page("a " + "[" * 500 + " [b[c[0]]](https://example.invalid/)")
    assert markup == f'<p>a {"[" * 500} <a href="https://example.invalid/">b[c[0]]</a></p>\n'
