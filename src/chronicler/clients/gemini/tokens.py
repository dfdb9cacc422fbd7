"""The tokens that a reply cost."""

from chronicler.clients.gemini.content import Json, string
from chronicler.conversation import Usage, token_count

_KINDS = ("input", "cached", "output", "thoughts", "tool", "total")


def note(record: Json, usage: dict[str, Usage]) -> None:
    """A message is written several times. One that is issued again has no count."""
    tokens, time = record["tokens"], string(record.get("timestamp"))
    if not isinstance(tokens, dict) or not (key := string(record.get("id")) or time):
        return
    if key in usage and usage[key].total == tokens.get("total"):
        return
    input, cached, output, thoughts, tool, total = (token_count(tokens.get(k)) for k in _KINDS)
    if total := total or input + output + thoughts + tool:
        model = string(record.get("model"))
        usage[key] = Usage(time, model, input, cached, output, thoughts, tool, total)
