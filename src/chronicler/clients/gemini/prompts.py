"""Separate what the user typed from the other text in a Gemini CLI message of the user's role."""

import re
from collections.abc import Iterator

from msgspec import Struct, field

from chronicler.clients.gemini import openings
from chronicler.clients.gemini.openings import END_OF_FILES, TextKind
from chronicler.conversation import Attachment, ShellRun
from chronicler.text import without_overwritten

_FILES_STARTS = openings.starts(TextKind.FILES)
_FILE_HEADING = re.compile(r"\nContent from @(.*):\n")
_HOOK_END = re.compile(r"</hook_context>(?=\n|\s*+\Z)")
_OPTIONAL_FENCE = re.compile(r"\s*+(?:```\w*+\s*+)?")
_FLATTENED_RESPONSE = re.compile(r"\[Function Response: ([\w.-]++)\]")
_FLATTENED_MEDIA = re.compile(r"<[\w.+/-]++>")
_JOB_ENDED = "[Background command completed"
_ESCAPED = re.compile(r"\\([\\`])")


class Prompt(Struct):
    """Holds the text parts of one message of the user's role, grouped by kind."""

    texts: list[str] = field(default_factory=list)
    """The texts that the user typed, and the reports of the user's shell commands."""
    files: list[Attachment] = field(default_factory=list)
    """The contents of the files that the prompt names with `@`."""
    outputs: list[tuple[str, str]] = field(default_factory=list)
    """The name and output of each tool whose response was recorded as text.

    Gemini CLI 0.8 records a message of tool responses as one string.
    """
    summary: str = ""
    """The summary of a compressed history, if the message holds one."""
    has_context: bool = False
    """True if the message includes the client's `<session_context>` block."""
    may_be_client_text: bool = False
    """True if a text was kept although it begins like one of the client's notices."""


def classify(parts: list[str]) -> Prompt:
    """Group the text parts of a user message by kind, dropping the client's context and notices."""
    prompt = Prompt()
    file_parts: list[str] | None = None
    for text in parts:
        if file_parts is None:
            before, rest = _split_at_files(text)
            _classify_text(before, prompt)
            if rest is None:
                continue
            file_parts = []
            text = rest
        body, ended, after = text.rpartition(f"\n{END_OF_FILES}")
        if ended and not after.strip():
            prompt.files += _split_files("".join([*file_parts, body]))
            file_parts = None
        elif (
            file_parts
            and not _FILE_HEADING.fullmatch(file_parts[-1])
            and not _FILE_HEADING.match(text)
        ):
            # The files had no end marker. This part is neither a file's heading nor its body, so it
            # is a further prompt.
            prompt.files += _split_files("".join(file_parts))
            file_parts = None
            _classify_text(text, prompt)
        elif text:
            file_parts.append(text)
    if file_parts:
        prompt.files += _split_files("".join(file_parts))
    return prompt


def trim(text: str) -> str:
    """Remove leading line breaks and trailing whitespace, keeping the first line's indentation."""
    return text.rstrip().lstrip("\r\n")


def without_steering(text: str) -> str:
    """Extract what the user typed from a steering message. Any other text is returned unchanged.

    A steering message is the client's wrapper around what the user types while the model works. The
    client reports the end of a background job in the same wrapper, and such reports are removed.
    """
    opening = openings.find(text)
    if not opening or opening.kind is not TextKind.STEERING:
        return text
    lead, _, rest = text.partition("<user_input>")
    if lead.rstrip() != opening.start:
        return text
    first, *outputs = rest.rpartition(opening.followed_by)[0].split("<output>")
    kept = [first]
    for output in outputs:
        is_job = output.lstrip().startswith(_JOB_ENDED)
        kept.append(output.partition("</output>")[2] if is_job else f"<output>{output}")
    typed = "".join(kept).strip()
    # The client formats the hints as a bulleted list.
    if opening.start == "User hints:":
        return "\n".join(hint.removeprefix("- ") for hint in typed.split("\n"))
    return "" if typed.startswith(_JOB_ENDED) else typed


def shell_run(text: str) -> ShellRun | None:
    """Parse the client's report of a `!` shell command, or return None for any other text."""
    opening = openings.find(text)
    if not opening or opening.kind is not TextKind.SHELL:
        return None
    start = f"{opening.start}\n```sh\n"
    end = "\n```"
    command, found, output = text.partition(f"\n```\n\n{opening.followed_by}\n```\n")
    if not (found and command.startswith(start) and output.endswith(end)):
        return None
    command = command.removeprefix(start)
    output = output.removesuffix(end)
    without_escapes = _ESCAPED.sub("", f"{command}\n{output}")
    # A bare backslash or backtick means that an older client wrote the report, without escaping.
    if "\\" not in without_escapes and "`" not in without_escapes:
        command = _ESCAPED.sub(r"\1", command)
        output = _ESCAPED.sub(r"\1", output)
    return ShellRun(command, without_overwritten(output))


def _split_at_files(text: str) -> tuple[str, str | None]:
    """Split a text at the line that introduces the contents of `@` files.

    Returns the text before that line and the text after it, or `(text, None)` if there is no such
    line. The line is a part of its own, except that old clients join it to the prompt.
    """
    for start in _FILES_STARTS:
        if start not in text:
            continue
        if text.strip() == start:
            return "", ""
        before, found, rest = text.partition(f"\n{start}")
        if found and "@" in before and text.rstrip().endswith(END_OF_FILES):
            return before, rest
    return text, None


def _split_files(text: str) -> Iterator[Attachment]:
    """Yield an attachment for each file in the joined contents of a prompt's `@` files."""
    before, *named = _FILE_HEADING.split(text)
    if before.strip():
        yield Attachment("referenced files", trim(before))
    for name, body in zip(named[::2], named[1::2], strict=True):
        yield Attachment(name, trim(body))


def _classify_text(text: str, prompt: Prompt) -> None:
    """Store one text in `prompt` as typed text, a summary or tool output, or else drop it."""
    if "_context>" in text:
        prompt.has_context |= text.startswith("<session_context>")
        text = _without_context(text)
    text = trim(text)
    opening = openings.find(text)
    if opening and opening.kind is TextKind.NOTICE:
        if re.search(opening.confirmation, text):
            return
        prompt.may_be_client_text = True
    if opening and opening.kind is TextKind.NUDGE and text == opening.start:
        return
    if (opening or text.endswith((">", "`"))) and _is_summary(text):
        prompt.summary = text
    elif _is_flattened_response(text):
        prompt.outputs += _flattened_outputs(text)
    else:
        typed = without_steering(text) if opening else text
        if typed:
            prompt.texts.append(typed)


def _is_flattened_response(text: str) -> bool:
    """Return True if a text starts with the tag of a tool's response, and no space follows it."""
    tag = _FLATTENED_RESPONSE.match(text)
    return tag is not None and not text[tag.end() : tag.end() + 1].isspace()


def _flattened_outputs(text: str) -> Iterator[tuple[str, str]]:
    """Yield the tool's name and the output of each response in a text, unless it is only media."""
    _, *named = _FLATTENED_RESPONSE.split(text)
    for name, output in zip(named[::2], named[1::2], strict=True):
        if _FLATTENED_MEDIA.sub("", output):
            yield name, output


def _is_summary(text: str) -> bool:
    """Return True if the text is the summary of a compressed history.

    The model writes the summary, and may put it in a code fence.
    """
    fence = _OPTIONAL_FENCE.match(text)
    opening = openings.find(text[fence.end() :] if fence else text)
    if not opening or opening.kind is not TextKind.SUMMARY:
        return False
    return text.rstrip("` \t\r\n").endswith(opening.followed_by)


def _without_context(text: str) -> str:
    """Remove the context blocks that the client and its hooks have joined to a prompt."""
    opening = openings.find(text.lstrip())
    if opening and opening.kind is TextKind.CONTEXT and opening.start != "<hook_context>":
        is_all = text.rstrip().endswith(opening.followed_by)
        text = "" if is_all else text.partition(opening.followed_by)[2]
    # A hook's context may stand before the prompt or after it.
    text = f"\n\n{text}"
    kept = []
    position = 0
    while (start := text.find("\n\n<hook_context>", position)) >= 0:
        end = _HOOK_END.search(text, start)
        if not end:
            break
        kept.append(text[position:start])
        position = end.end()
    return "".join([*kept, text[position:]])
