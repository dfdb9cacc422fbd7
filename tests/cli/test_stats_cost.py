"""Test `stats --cost` and the `prices` setting, with the real list of prices."""

import subprocess
import sys
import tomllib
from datetime import datetime
from itertools import count

import genai_prices
import msgspec
import pytest

from chronicler.errors import UsageError
from chronicler.settings import Settings, toml_file
from chronicler.settings.config import Options
from tests.support import antigravity
from tests.support.sessions import FILLER, gemini, header, log, user
from tests.support.world import on_a_terminal

PRO = "gemini-3-pro-preview"
PRICES = """
[prices."my-model-1.5"]
input = 1
cached = 0.1
output = 10
long = { above = 1000, input = 2, output = 20 }
"""
_numbers = count()


def request(model=PRO, time="2026-03-01T09:00:00", **tokens):
    """Return a prompt and a reply with these token counts."""
    number = next(_numbers)
    reply = gemini(f"g{number}", f"Re {number}. {FILLER}", model=model, tokens=tokens)
    return [each | {"timestamp": f"{time}.000Z"} for each in (user(f"u{number}", "Ask"), reply)]


def archive(world, *requests, name="a", project="shop"):
    records = (record for each in requests for record in each)
    world.write(log(header(name), *records), f"session-{name}.jsonl", project)
    world.sync()


def add_to_config(world, text):
    world.config.write_text(world.config.read_text() + text)


def costs(world, by="model", **filters):
    return {row.key: row.cost for row in world.chronicle.stats(by, cost=True, **filters)}


def run_after(world, script, *args):
    """Run the command line in a process that has first run `script`."""
    script = f"import sys\n{script}\nfrom chronicler.cli import main\nmain()"
    command = [sys.executable, "-c", script, *args]
    return subprocess.run(command, env=world.env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("requests", "cost"),
    [
        ([{"input": 100_000, "cached": 50_000, "output": 10_000}], 0.23),
        ([{"input": 100_000, "cached": 50_000, "output": 4000, "thoughts": 6000}], 0.23),
        ([{"input": 300_000}], 1.2),
        ([{"input": 150_000}] * 2, 0.6),
        ([{"input": 200_000}, {"input": 200_001}], 1.200004),
        ([{"input": 200_000, "tool": 100_000}, {"input": 100_000}], 1.4),
        ([{"input": 10, "cached": 1000}], 0.00022),  # This input is without its cached part.
    ],
)
def test_each_request_is_priced_by_itself(world, requests, cost):
    archive(world, *(request(**tokens) for tokens in requests))
    assert costs(world) == {PRO: cost}


@pytest.mark.parametrize("model", ["gemini-2.5-pro", "gemini-3.8-flash", "gemini-2.0-flash-lite"])
def test_the_cost_is_the_one_that_the_package_calculates_for_the_time_of_the_request(world, model):
    times = [
        "2026-03-01T09:00:00",
        "2026-11-30T23:59:59",
        "2026-12-01T00:00:00",
        "2027-01-01T00:00:00",
    ]
    archive(world, *(request(model, time, input=250_000, cached=70, output=9) for time in times))
    usage = genai_prices.Usage(input_tokens=250_000, cache_read_tokens=70, output_tokens=9)
    for time in times:
        price = genai_prices.calc_price(
            usage, model, provider_id="google", genai_request_timestamp=datetime.fromisoformat(time)
        )
        assert costs(world, "day")[time[:10]] == float(price.total_price)


def test_a_shared_request_costs_once_and_the_time_filters_apply_to_each_request(world):
    early = request(time="2026-03-01T09:10:00", input=300_000)
    late = request(time="2026-03-01T09:40:00", input=100_000)
    archive(world, early, late)
    archive(world, early, late, request(input=1000), name="b", project="zoo")
    assert costs(world, "project") == {"/projects/shop": 1.4, "/projects/zoo": 0.002}
    assert costs(world, since="2026-03-01 09:30") == {PRO: 0.2}
    assert costs(world, until="2026-03-01 09:30") == {PRO: 1.202}


def test_a_name_that_only_resembles_a_listed_model_is_unpriced(world):
    priced = ["gemini-2.5-pro-preview-05-06", "gemini-3.1-pro-preview-customtools"]
    priced += ["gemini-2.0-flash-001", "gemini-3-pro-text-preview"]
    unpriced = ["gemini-2.5-pro-ultra", "gemini-3.8-flash-lite", "gemini-pro-latest", "auto", ""]
    unpriced += ["gemini-embedding-001"]
    archive(world, *(request(model, input=100) for model in priced + unpriced))
    assert {model for model, cost in costs(world).items() if cost} == set(priced)
    (row,) = world.chronicle.stats(cost=True)
    assert (row.unpriced, row.unpriced_models) == (600, sorted(m or "unknown" for m in unpriced))


def test_tokens_of_an_unknown_kind_are_unpriced(world):
    archive(world, request(input=1000, total=1500))
    (row,) = world.chronicle.stats(cost=True)
    assert (row.cost, row.unpriced, row.unpriced_models) == (0.002, 500, [PRO])


def ask_antigravity(world, *models):
    """Archive a reply of 100,000 input tokens from each model."""
    conversation = antigravity.Conversation(world.gemini)
    for number, model in enumerate(models):
        reply = antigravity.reply(2 * number + 1, FILLER, input_tokens=100_000)
        conversation.append(antigravity.prompt(2 * number, "Hello", model), reply)
    world.sync()


def test_a_model_has_one_row_and_one_price_whatever_its_thinking_level(world):
    flash = ["Gemini 3.5 Flash (High)", "gemini-3.5-flash-low", "gemini-3.5-flash"]
    claude = ["Claude Sonnet 4.6 (Thinking)", "claude-sonnet-4-6-thinking"]
    pro = ["Gemini 3.1 Pro (High)", "Gemini 3.1 Pro (Low)", "gemini-3.1-pro-high"]
    unlisted = ["Gemini 3.5 Flash (Fast)", "mistral-medium", "new-9-high", "new-9-minimal"]
    ask_antigravity(world, *flash, *claude, *pro, *unlisted)
    unpriced = ["gemini-3.5-flash-fast", "mistral-medium", "new-9"]
    priced = {"gemini-3.5-flash": 0.45, "claude-sonnet-4-6": 0.6, "gemini-3.1-pro": 0.6}
    assert costs(world) == priced | dict.fromkeys(unpriced, 0)
    assert world.chronicle.stats(cost=True)[0].unpriced_models == unpriced


def test_an_own_price_covers_every_level_however_its_key_is_spelled(world):
    ask_antigravity(world, "Gemini 3.1 Pro (High)", "gemini-3.1-pro-low", "gemini-3.1-pro")
    config = world.config.read_text()
    keys = ["Gemini 3.1 Pro", "GEMINI 3.1 PRO (LOW)", "gemini-3.1-pro", "gemini-3.1-pro-high"]
    for key in [*keys, "gemini-3-1-pro", "gemini-3.1-pro-preview"]:
        world.config.write_text(f'{config}[prices."{key}"]\ninput = 10\noutput = 0\n')
        assert costs(world) == {"gemini-3.1-pro": 3}, key


@pytest.mark.parametrize(
    ("tokens", "whole_input"),
    [
        ({"input": 200, "cached": 800, "output": 10, "total": 1010}, 1000),
        ({"input": 800, "cached": 200, "output": 4, "thoughts": 5, "tool": 1, "total": 1010}, 1000),
        ({"input": 200, "cached": 800, "output": 10, "total": 0}, 1000),
        ({"input": 0, "cached": 1000, "output": 10, "total": 1010}, 1000),
        ({"input": 1000, "cached": 800, "output": 10, "total": 1010}, 1000),
        ({"input": 1000, "cached": 5, "output": 5, "thoughts": 5, "total": 1010}, 1000),
        ({"input": 900, "cached": 50, "output": 10, "total": 1010}, 900),
    ],
)
def test_the_total_shows_whether_the_input_includes_its_cached_part(world, tokens, whole_input):
    archive(world, request(**tokens))
    (row,) = world.chronicle.stats(cost=True)
    assert (row.input, row.total, row.unpriced) == (whole_input, 1010, 1000 - whole_input)
    assert "tokens: 1010" in world.text()


def test_the_settings_add_and_override_prices_without_rebuilding_a_transcript(world):
    short, long = ({"input": n, "cached": 500, "output": 100} for n in (1000, 2000))
    archive(world, *(request("my-model-1.5", **n) for n in (short, long)), request(input=300_000))
    (transcript,) = world.archive.glob("md/*.md")
    before = transcript.stat().st_ctime_ns, world.ledger.read_bytes()
    add_to_config(world, f"{PRICES}[prices.{PRO}]\ninput = 0\noutput = 0\n")
    world.sync()
    assert costs(world) == {"my-model-1.5": 0.00755, PRO: 0}
    assert world.chronicle.stats(cost=True)[0].unpriced == 0
    assert (transcript.stat().st_ctime_ns, world.ledger.read_bytes()) == before


def test_the_cost_is_in_the_json_the_pipe_and_the_table(world):
    other_day = request("mystery", "2026-03-02T09:00:00", input=70)
    archive(world, request(input=300_000), request("mystery", input=5), other_day)
    added = {"cost": 1.2, "unpriced": 5, "unpriced_models": ["mystery"]}
    rows = world.json("stats", "--cost")
    assert rows[0] == world.json("stats")[0] | added
    assert rows == [row.as_dict() for row in world.chronicle.stats(cost=True)]
    piped, plain = world.run("stats", "--cost"), world.run("stats")
    assert piped.stdout.split("\n")[0] == plain.stdout.split("\n")[0] + "\t1.2\t5\tmystery"
    shown = on_a_terminal(world, "stats", "--cost", NO_COLOR="1", COLUMNS="80")
    table = [line.split()[-3:] for line in shown.splitlines()[:4]]
    assert table[0][1:] == ["COST", "UNPRICED"] and table[1][:2] == ["$1.20", "5"]
    assert table[2][:2] == ["-", "70"] and table[3][1:] == ["$1.20", "75"]
    assert max(map(len, shown.splitlines())) <= 80
    for text in piped.stderr, shown:
        assert "list price" in text and "not a bill" in text and "mystery" in text


def test_only_the_cost_needs_the_extra_and_its_absence_is_explained(world):
    archive(world, request(input=1))
    without = "sys.modules['genai_prices'] = None"
    assert run_after(world, without, "stats").returncode == 0
    done = run_after(world, without, "stats", "--cost")
    assert done.returncode == 1 and "pip install 'gemini-chronicler[cost]'" in done.stderr


def test_the_cost_is_found_without_a_socket(world):
    archive(world, request(input=300_000))
    hook = "import os; sys.addaudithook(lambda name, _: name.startswith('socket.') and os._exit(9))"
    done = run_after(world, hook, "stats", "--cost")
    assert done.returncode == 0 and "\t1.2\t" in done.stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("prices = 3", ["`prices`", "a table"]),
        ("prices.m = 3", ["'m'", "a table"]),
        ("prices.m = { input = 1 }", ["'m'", "`output`"]),
        ("prices.m = { input = -1, output = 1 }", ["'m'", "`input`", "0 or more"]),
        ("prices.m = { input = 1, output = nan }", ["'m'", "`output`"]),
        ("prices.m = { input = 1, output = 1, cache = 1 }", ["'m'", "`cache`"]),
        ("prices.m = { input = 1, output = 1, long = { input = 2, output = 2 } }", ["`above`"]),
        ("[prices.gemini-2.5-pro]\ninput = 1\noutput = 1", ["'gemini-2'", "in quotes"]),
    ],
)
def test_a_wrong_price_is_refused_with_the_model_and_the_key(world, text, words):
    add_to_config(world, text)
    with pytest.raises(UsageError) as caught:
        Options(world.config, {}).load()
    message = f"{caught.value} {caught.value.remedy}"
    assert all(word in message for word in [str(world.config), *words]), message


def test_the_prices_survive_the_commands_that_print_or_write_the_settings(world):
    world.config.unlink()
    world.run("config", "--init", "--root", world.home, "--archive", world.archive)
    assert "prices" not in tomllib.loads(world.config.read_text())  # Release 0.2.0 refuses the key.
    add_to_config(world, PRICES)
    settings = Options(world.config, {}).load()
    assert settings.prices["my-model-1.5"].long.above == 1000
    assert msgspec.convert(tomllib.loads(world.run("config").stdout), Settings) == settings
    world.config.write_text(PRICES)
    toml_file.save_roots_and_archive(world.config, settings)
    saved = Options(world.config, {}).load()
    assert (saved.prices, saved.archive) == (settings.prices, settings.archive)


def test_on_a_narrow_terminal_the_bars_give_way_to_the_names_of_the_models(world):
    archive(world, request("gemini-2.5-flash", input=1), request("mystery", input=5))
    shown = on_a_terminal(world, "stats", "--cost", "--by=model", NO_COLOR="1", COLUMNS="80")
    assert "gemini-2.5-flash " in shown and "<$0.01" in shown
    assert max(map(len, shown.splitlines())) <= 80
