"""Read the token counts that Gemini CLI records with each reply."""

from chronicler.clients.gemini.content import Json, string
from chronicler.conversation import Usage, token_counts

_TOKEN_FIELDS = ("input", "cached", "output", "thoughts", "tool", "total")


def record_usage(record: Json, usage: dict[str, Usage]) -> None:
    """Store a message's token counts in `usage`, under its id or else its timestamp.

    The client writes a message several times, and the latest counts replace earlier ones. A message
    that the client reissues under a new id has no counts, so nothing is counted twice.
    """
    tokens = record["tokens"]
    key = record.get("id") or record.get("timestamp")
    if not (isinstance(tokens, dict) and isinstance(key, str)):
        return
    if key in usage and usage[key].total == tokens.get("total"):
        return
    input, cached, output, thoughts, tool, total = token_counts(map(tokens.get, _TOKEN_FIELDS))
    if _lacks_cached(input, cached, output, thoughts + tool, total):
        input += cached
    if not total:
        total = input + output + thoughts + tool
    if total:
        time = string(record.get("timestamp"))
        model = string(record.get("model"))
        usage[key] = Usage(time, model, input, cached, output, thoughts, tool, total)


def _lacks_cached(input: int, cached: int, output: int, others: int, total: int) -> bool:
    """Return True if a request's total shows that its input was stored without the cached part."""
    beyond_output = total - input - cached - output
    # An input that is smaller than its cached part cannot include it, whatever else the total has.
    if cached > input:
        return not total or beyond_output >= 0
    return beyond_output == others
