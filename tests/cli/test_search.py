"""Tests `search`: matching, ranking, filters, and opening the turn that a hit names."""

import itertools

import pytest

from chronicler import Chronicle
from tests.support import antigravity
from tests.support.sessions import FILLER, call, gemini, header, log, talk, user
from tests.support.world import World, on_a_terminal

_ids = (f"m{number}" for number in itertools.count())


def write_chat(world, name, *texts, project="shop", time="2026-03-01T09:00:00.000Z", **fields):
    """Write a session whose texts alternate between prompt and reply. A list is a reply's calls."""
    messages = [
        gemini(next(_ids), toolCalls=text)
        if isinstance(text, list)
        else (gemini if n % 2 else user)(next(_ids), text)
        for n, text in enumerate((*texts, *("Thanks", FILLER)[len(texts) % 2 :]))
    ]
    records = header(name, time=time, **fields), *(m | {"timestamp": time} for m in messages)
    return world.write(log(*records), f"session-{name}.jsonl", project)


def write_file_call(path, content="", name="write_file", **more):
    args = {"file_path": path, "content": content}
    return call(next(_ids), "Written.", name, args) | more


@pytest.fixture(scope="module")
def sample_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("filled"))
    write_chat(world, "key", "Help me log in", "Done.", summary="Fix PAM configuration for YubiKey")
    write_chat(world, "wifi", "The laptop drops wifi", "Powersave is the culprit.")
    write_chat(world, "tool", "Run it", [call("c", "OSError: ENOSPC on quaydisk")])
    write_chat(
        world,
        "code",
        "Write it",
        [write_file_call("src/tide.py", "def ebbtable(): ..."), write_file_call("/etc/a")],
    )
    write_chat(world, "refused", "Write it", [write_file_call("src/tide.py", status="error")])
    write_chat(world, "garden", "Write it", [write_file_call("lib/src/tide.py")], project="garden")
    write_chat(world, "past", "I bought a kayak", "Good.")
    write_chat(world, "long", "moorage one", "two", "moorage three", "four", "five", "moorage six")
    write_chat(world, "accents", "Καλημέρα, ёлка, שָׁלוֹם, مَرْحَبًا", "Hello.")
    write_chat(world, "bare", "οδος, еж, ספר, كتاب", "Hello.")
    write_chat(world, "chinese", "请解释购物车的总价", "好")
    steps = [
        antigravity.prompt(0, f"Edit the chart. {FILLER}"),
        antigravity.reply(
            1,
            "",
            antigravity.call("write_to_file", TargetFile="/sea/chart.py", CodeContent="buoy = 1"),
            antigravity.call("write_to_file", TargetFile="/sea/unlogged.py", CodeContent=""),
        ),
        antigravity.result(2, "Created."),
    ]
    antigravity.Conversation(world.gemini).append(*steps)
    world.sync()
    return world


def ids(world, *args, **options):
    return [each["id"] for each in world.json(*args, status=None, **options)]


def sync_and_rank(world, query):
    world.sync()
    return [hit.id for hit in Chronicle(config=world.config).search(query, any=True)]


@pytest.mark.parametrize(
    ("query", "wanted", "role"),
    [
        ("fixed yubikey", "key", "title"),
        ("laptop powersave", "wifi", "model"),
        ("enospc", "tool", "tool"),
        ("ebbtable", "code", "tool"),
        ("When did I buy that boat?", "past", "user"),
        ("购物车多少钱", "chinese", "user"),
        ("buoys", "7a1b2c3d", "tool"),
    ],
)
def test_any_finds_what_a_plain_search_does_not(sample_world, query, wanted, role):
    best = sample_world.json("search", "--any", query)[0]
    assert (best["id"], best["role"], best["exact"]) == (wanted, role, False)
    assert "--any" in sample_world.run("search", query, status=1).stderr


@pytest.mark.parametrize("query", ['"', "", "*", "NOT", "';--", "%", "zz " * 500], ids=range(7))
def test_any_says_when_nothing_matches(sample_world, query):
    assert "no conversation matches" in sample_world.run("search", "--any", query, status=1).stderr


@pytest.mark.parametrize("flags", [(), ("--any",)])
def test_accents_do_not_matter_in_any_script(sample_world, flags):
    for query in ("καλημερα", "ΚΑΛΗΜΈΡΑ", "елка", "שלום", "مرحبا"):
        assert ids(sample_world, "search", *flags, query) == ["accents"]
    for query in ("οδός", "ёж", "סֵפֶר", "كِتَاب"):
        assert ids(sample_world, "search", *flags, query) == ["bare"]


def test_exact_matches_come_first_and_a_quoted_phrase_is_not_split(world):
    write_chat(world, "forms", *["rounded carts, and rounding a cart's carts"] * 2, "cart", "round")
    write_chat(world, "exact", f"{FILLER * 9} The cart. {FILLER * 9} We round it.")
    write_chat(world, "phrase", "Why round the cart?")
    assert sync_and_rank(world, "cart round the")[2] == "forms"
    assert sync_and_rank(world, '"round the cart"') == ["phrase"]
    first, *rest = world.json("search", "--any", "we round")
    assert (first["id"], first["exact"]) == ("exact", True) and not any(h["exact"] for h in rest)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("keel with rust, the bilge pump", "bilge with rust, the keel pump"),
        ("pump out the bilge", f"pump out the bilge {'and so on ' * 300}"),
    ],
    ids=["in a row", "short"],
)
def test_a_turn_ranks_higher_if_it_is_short_or_has_the_words_in_a_row(world, better, worse, order):
    for name, text in [("better", better), ("worse", worse)][::order]:
        write_chat(world, name, "Hello", text)
    assert sync_and_rank(world, "bilge pumps") == ["better", "worse"]


def test_a_turn_with_all_the_words_comes_first_however_their_weights_round(world):
    words = ["keel", "mast", "sail", "deck", "hull", "rope", "flag", "boom"]
    write_chat(world, "together", f"{' '.join(words)} {'and so on ' * 300}")
    for number in range(1, len(words)):  # Each word gets a different weight.
        write_chat(world, f"apart{number}", *[" ".join(words[:number])] * 9, *words * 3)
    for count in range(3, len(words) + 1):
        for start in range(count - 1):
            query = " ".join(f"{word}s" for word in [*words[start : count - 1], words[-1]])
            assert sync_and_rank(world, query)[0] == "together", query


def test_a_message_outranks_tool_results_that_have_the_words_by_chance(world):
    source = "class Server:\n  timeout = 3\n" + "  pad = 1\n" * 300 + "  def connection(self): ..."
    for number in range(45):
        write_chat(
            world, f"n{number}", "Tidy up", [call(str(n), source) for n in range(number + 1)]
        )
    write_chat(
        world, "said", "The server keeps dropping the connection", "That is its idle timeout."
    )
    write_chat(world, "error", "Run it", [call("c", "Error: timeout on server connection 7")])
    assert sync_and_rank(world, "server connection timeout")[0] == "said"
    assert sync_and_rank(world, "timeout on server connection")[0] == "error"


def test_a_query_with_too_many_words_is_refused_and_leaves_the_index_alone(sample_world):
    index = sample_world.archive / ".chronicler/index.db"
    before = index.stat().st_mtime_ns
    for flags in (), ("--any",):
        query = " ".join(f"w{number}#" for number in range(1100))
        assert "at most 500" in sample_world.run("search", *flags, query, status=1).stderr
    assert index.stat().st_mtime_ns == before


def test_naming_a_month_ranks_its_conversations_higher(world):
    for name in ("2025-05", "2026-05", "2026-06"):
        write_chat(world, name, "The bilge pump", time=f"{name}-02T09:00:00.000Z")
    assert sync_and_rank(world, "bilge in May 2025")[0] == "2025-05"
    assert (
        sync_and_rank(world, "the bilge, in May")[2]
        == sync_and_rank(world, "it may be bilge")[0]
        == "2026-06"
    )


def test_each_conversation_comes_once_even_if_too_many_match_to_be_reranked(world):
    for number in range(45):
        write_chat(world, f"n{number}", "bilge pump" if number == 7 else "bilge")
    world.sync()
    found = ids(world, "search", "--any", "bilges pumps", "--limit", "99")
    assert found[0] == "n7" and sorted(found) == sorted(f"n{number}" for number in range(45))


@pytest.mark.parametrize("order", ["abcd", "dcba", "cadb"])
def test_ties_are_ordered_by_time_and_name_whatever_the_order_of_archiving(world, order):
    days = {"a": 1, "b": 3, "c": 2, "d": 2}
    for name in order:
        write_chat(world, name, "bilge -> pump", time=f"2026-03-0{days[name]}T09:00:00.000Z")
        world.sync()
    search = Chronicle(config=world.config).search
    for query, any_word in itertools.product(("bilge", "->"), (False, True)):
        assert [hit.id for hit in search(query, any=any_word)] == ["b", "d", "c", "a"]
        assert [hit.id for hit in search(query, any=any_word, limit=2)] == ["b", "d"]
        assert [hit.id for hit in search(query, any=any_word, until="2026-03-02")] == [*"dca"]


def test_on_a_terminal_the_closest_matches_follow_under_a_heading(sample_world):
    shown = on_a_terminal(sample_world, "search", "fixed", "yubikey", NO_COLOR="1")
    assert shown.index("No exact match") < shown.index("Fix PAM") and "error" not in shown
    shown = on_a_terminal(sample_world, "search", "drops", "laptop", "kayak", NO_COLOR="1")
    assert shown.index("wifi") < shown.index("past")
    piped = sample_world.run("search", "write", "it").stdout
    assert "losest" not in piped and "  User: Write it\n" in piped


def test_the_turn_number_of_a_hit_opens_that_turn_in_show(sample_world):
    hits = sample_world.json("search", "--in", "long", "moorage")
    assert [(hit["turn"], hit["role"]) for hit in hits] == [(1, "user"), (3, "user"), (6, "model")]
    for hit in hits:
        body = sample_world.run("show", "long", "--turns", hit["turn"]).stdout.split("\n## ")[1:]
        assert len(body) == 1 and hit["snippet"] in body[0]
    span = sample_world.run("show", "long", "--turns", "2-4").stdout.partition("\n## ")[2]
    assert [word for word in ("one", "two", "three", "four", "five") if word in span] == [
        *("two", "three", "four")
    ]
    assert "no turn of that" in sample_world.run("search", "--in", "long", "zzz", status=1).stderr
    assert (
        "last turn is number 8" in sample_world.run("show", "long", "--turns", "9", status=1).stderr
    )
    for wrong in ("0", "4-2", "x"):
        assert "7-12" in sample_world.run("show", "long", "--turns", wrong, status=2).stderr


@pytest.mark.parametrize("flag", ["--full", "--brief"])
def test_a_turn_keeps_its_number_whatever_is_shown(world, flag):
    thinking = gemini("g", thoughts=[{"subject": "Hm", "description": "Well"}])
    world.write(log(header(), user("n", "# Session: noise"), thinking, *talk("a", "moorage")))
    world.sync()
    hit = world.json("search", "asking moorage")[0]
    shown = world.run("show", "latest", flag, "--turns", hit["turn"]).stdout
    assert shown.partition("\n## ")[2].endswith("Asking moorage\n")


def test_latest_means_the_newest_session_that_is_not_a_subagent(world):
    (
        write_chat(world, "new", "Newer", time="2026-04-01T09:00:00.000Z"),
        write_chat(world, "old", "Older"),
    )
    world.write(log(header("sub", time="2026-05-01T09:00:00Z"), *talk("x")), "old/sub.jsonl")
    world.sync()
    assert "Newer" in world.run("show", "latest").stdout
    assert "`latest` cannot be erased" in world.run("forget", "latest", "--yes", status=1).stderr


def test_the_file_filter_finds_the_conversations_that_changed_a_file(sample_world):
    changed = {each["id"]: each["changed"] for each in sample_world.json("list") if each["changed"]}
    assert changed == {
        "code": ["/projects/shop/src/tide.py", "/etc/a"],
        "garden": ["/projects/garden/lib/src/tide.py"],
        "7a1b2c3d": ["/sea/chart.py"],
    }
    assert 'changed: ["/sea/chart.py"]\n' in sample_world.text()
    for path, wanted in {
        "/projects/shop/src/tide.py": {"code"},
        "/projects/garden/": {"garden"},
        "src/tide.py": {"code", "garden"},
        "ide.py": set(),
        "/projects/shop/src/tide": set(),
    }.items():
        assert set(ids(sample_world, "list", "--file", path)) == wanted
    assert ids(sample_world, "search", "write", "--file", "a", cwd="/etc") == ["code"]


def test_the_client_filter_keeps_only_that_clients_conversations(sample_world):
    assert ids(sample_world, "list", "--client", "antigravity") == ["7a1b2c3d"]
    assert "7a1b2c3d" not in ids(sample_world, "search", "voucher", "--client", "gemini")
    assert ids(sample_world, "search", "voucher", "--client", "antigravity") == ["7a1b2c3d"]
    assert "antigravity, gemini" in sample_world.run("list", "--client", "agy", status=2).stderr


def test_redacted_and_truncated_parts_of_a_tool_result_are_not_found(world):
    token = "ghp_" + "a" * 36
    write_chat(
        world, "a", "Run it", [call("c", f"{token} outset {'pad ' * 999}amidst {'pad ' * 999}")]
    )
    assert sync_and_rank(world, "outset") == ["a"]
    assert sync_and_rank(world, "amidst") == sync_and_rank(world, token) == []
    world.run("forget", "a", "--yes")
    assert not world.holders("outset")


def test_a_search_in_a_conversation_without_a_transcript_names_the_flag_that_it_needs(world):
    world.write(log(header(), user("u", "tiny")))
    world.sync()
    error = world.run("search", "--in", "0c85", "tiny", status=1).stderr
    assert "no turn of that" in error and "no transcript. Add --all" in error
    assert "tiny" in world.run("search", "--in", "0c85", "tiny", "--all").stdout


@pytest.mark.parametrize("limit", [2**63, 10**30])
@pytest.mark.parametrize("flags", [(), ("--any",), ("--in", "long")])
def test_a_huge_limit_gives_every_hit(sample_world, limit, flags):
    expected = sample_world.json("search", *flags, "moorage")
    assert expected and sample_world.json("search", *flags, "moorage", "--limit", limit) == expected


def test_a_huge_limit_gives_every_result_in_python(sample_world):
    chronicle = Chronicle(config=sample_world.config)
    for any_word in (False, True):
        expected = chronicle.search("voucher", any=any_word, limit=None)
        assert expected and chronicle.search("voucher", any=any_word, limit=10**30) == expected
    for by in ("day", "project"):
        assert chronicle.stats(by, limit=10**30) == chronicle.stats(by)


@pytest.mark.parametrize(
    "error", ["keydb_search_first failed", "Segmentation fault", "it may fail", "tide_table_v2"]
)
def test_a_tool_result_with_the_whole_query_outranks_messages_with_some_words(world, error):
    some = "Search the keydb first", "A fault failed", "Segmentation of the tide table", "v2 may"
    for number in range(6):
        write_chat(world, f"n{number}", *some)
    output = f"{FILLER} gpg: {error}: No such file"
    write_chat(world, "pasted", "Run that", [call("c", output)])
    ranked = sync_and_rank(world, error)
    assert ranked[0] == "pasted"
