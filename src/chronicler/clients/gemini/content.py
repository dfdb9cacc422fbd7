"""Take a message's content apart: text, thoughts, media, tool calls and their responses."""

import json
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from chronicler.clients.gemini import openings, prompts
from chronicler.conversation import Attachment

Json = dict[str, Any]

INJECTED_MEDIA = "__binary_injection__"

_ACKNOWLEDGEMENTS = openings.starts(openings.TextKind.ACKNOWLEDGEMENT)
_CONTEXT_ACKNOWLEDGEMENTS = tuple(text for text in _ACKNOWLEDGEMENTS if text.startswith("Got it."))
_OUTPUT_FOLLOWS = {"output": "Tool execution succeeded."}
_MEDIA_ANNOUNCEMENT = re.compile(r"Binary content (?:provided \((\d{1,4}) item|of type )")


class Response(Struct):
    """A tool's response, with the parts beside it that belong to it."""

    id: str
    name: str
    body: object
    texts: list[str]
    media: list[Attachment]


class Content(Struct):
    """The parts of one message, by kind."""

    texts: Sequence[str] = ()
    summary: str = ""
    has_context: bool = False
    may_be_client_text: bool = False
    thoughts: Sequence[str] = ()
    attachments: Sequence[Attachment] = ()
    calls: Sequence[Json] = ()
    responses: Sequence[Response] = ()


def split(content: object, report: Callable[[str], None], *, is_prompt: bool = False) -> Content:
    """Sort the parts of `content`: a string, a part, or a list of either."""
    found = Content()
    if not content:
        return found
    if isinstance(content, str):
        texts = [content]
    elif (part := _only_part(content)) and isinstance(body := part.get("functionResponse"), dict):
        found.responses = [_response(body)]
        return found
    elif part and isinstance(text := part.get("text"), str):
        texts = [text]
    else:
        texts = _classify_parts(content if isinstance(content, list) else [content], found, report)
    if texts and is_prompt:
        _classify_prompt(texts, found)
    elif texts and (reply := prompts.trim("".join(texts))):
        if reply not in _ACKNOWLEDGEMENTS:
            found.texts = (reply,)
        elif reply in _CONTEXT_ACKNOWLEDGEMENTS and isinstance(
            content, str
        ):  # the client's own come as parts
            found.texts, found.may_be_client_text = (reply,), True
    return found


def thoughts(records: object) -> tuple[str, ...]:
    found = []
    for record in records if isinstance(records, list) else ():
        if isinstance(record, dict):
            subject, description = string(record.get("subject")), string(record.get("description"))
            found.append(f"**{subject}** {description}" if subject else description)
        else:
            found.append(string(record))
    return tuple(found)


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def items(value: object, kind: type) -> list[Any]:
    """Those of this kind, if the value is a list."""
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def dump(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, indent=2)
    except RecursionError:
        return "(nested too deeply to show)"


def field_names(record: Json) -> str:
    """The first keys of a record, for the log. Only identifiers, which are not what was said."""
    return ", ".join(key for key in list(record)[:3] if re.fullmatch(r"\$?\w{1,30}", key, re.ASCII))


def _only_part(content: object) -> Json | None:
    """Most messages are one part with one field, which needs no sorting."""
    if isinstance(content, list) and len(content) == 1:
        part = content[0]
        if isinstance(part, dict) and len(part) == 1:
            return part
    return None


def _classify_parts(
    parts: list[object], found: Content, report: Callable[[str], None]
) -> list[str]:
    """Returns the texts, which are still to be sorted."""
    texts: list[str] = []
    attachments: list[Attachment] = []
    responses: list[Response] = []
    thoughts, calls = [], []
    last: Response | None = None
    for part in parts:
        if isinstance(part, str):
            part = {"text": part}
        if not isinstance(part, dict):
            if part is not None:
                report("an unknown part")
        elif isinstance(text := part.get("text"), str):
            if part.get("thought"):
                thoughts.append(text)
            else:  # only old clients put output beside a response; newer ones, the next prompt
                (last.texts if last and last.body == _OUTPUT_FOLLOWS else texts).append(text)
        elif isinstance(response := part.get("functionResponse"), dict):
            responses.append(last := _response(response))
        elif isinstance(call := part.get("functionCall"), dict):
            calls.append(call)
        elif media := _media(part):
            (last.media if last and not texts else attachments).append(media)
        elif part.keys() - {"thoughtSignature", "thought"}:
            report(f"an unknown part ({field_names(part)})")
    if responses and not texts:
        responses[0].media += attachments
        attachments = []
    if last and last.media:
        _distribute_media(responses)
    found.thoughts, found.attachments = thoughts, attachments
    found.calls, found.responses = calls, responses
    return texts


def _response(record: Json) -> Response:
    body, nested = record.get("response"), record.get("parts")
    response = Response(string(record.get("id")), string(record.get("name")), body, [], [])
    if nested:
        response.media += filter(None, map(_media, items(nested, dict)))
    if isinstance(body, dict) and INJECTED_MEDIA in body:
        response.media += filter(None, map(_media, items(body[INJECTED_MEDIA], dict)))
        response.body = {key: value for key, value in body.items() if key != INJECTED_MEDIA}
    return response


def _media(part: Json) -> Attachment | None:
    media = part.get("inlineData") or part.get("fileData")
    if not isinstance(media, dict):
        return None
    kind, size = string(media.get("mimeType")) or "media", len(string(media.get("data"))) * 3 // 4
    return Attachment(f"{kind}, {size:,} bytes" if size else kind)


def _distribute_media(responses: list[Response]) -> None:
    """Where the media of a batch come after all its responses, each takes what it announces."""
    unassigned = deque(responses[-1].media)
    for response in responses[:-1]:
        output = response.body.get("output") if isinstance(response.body, dict) else ""
        if not response.media and (announced := _MEDIA_ANNOUNCEMENT.match(string(output))):
            number = min(int(announced[1] or 1), len(unassigned))
            response.media = [unassigned.popleft() for _ in range(number)]
    responses[-1].media = list(unassigned)


def _classify_prompt(texts: list[str], found: Content) -> None:
    prompt = prompts.classify(texts)
    found.texts, found.summary, found.has_context = prompt.texts, prompt.summary, prompt.has_context
    found.may_be_client_text = prompt.may_be_client_text
    if prompt.files:
        found.attachments = [*found.attachments, *prompt.files]
    if prompt.outputs:
        outputs = (Response("", name, output, [], []) for name, output in prompt.outputs)
        found.responses = [*found.responses, *outputs]
