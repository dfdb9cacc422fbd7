"""Check that a caller learns which values were hidden."""

import re

from chronicler.redaction import Secret, redact, redact_matches

TOKEN = "ghp_" + "Sy7qLm2Xc" * 4


def test_each_hidden_value_is_reported_with_its_kind():
    found = []
    redact(f"{TOKEN} db://ann:s3same@db ACME-12 API_SECRET='a b'", [re.compile(r"ACME-\d+")], found)
    assert sorted(found) == [
        Secret("ACME-12", "pattern"),
        Secret("a b", "secret"),
        Secret(TOKEN, "GitHub token"),
        Secret("s3same", "password"),
    ]


def test_a_match_of_a_pattern_is_reported_whole_when_a_rule_hides_part_of_it():
    found = []
    redact(f"{TOKEN}:zorb", [re.compile(r"\w+:zorb")], found)
    assert set(found) == {Secret(f"{TOKEN}:zorb", "pattern"), Secret(TOKEN, "GitHub token")}


def test_patterns_alone_report_their_matches():
    found = []
    assert redact_matches("a zorb", [re.compile("z...")], found) == "a [redacted: pattern]"
    assert found == [Secret("zorb", "pattern")]


def test_a_value_that_ends_in_a_token_gets_one_whole_marker():
    assert redact(f"DB_PASSWORD=ab:{TOKEN} run") == "DB_PASSWORD=[redacted: password] run"


def test_a_marker_is_never_reported():
    found = []
    redact(f"PASSWORD='x {TOKEN}'", (), found)
    assert found == [Secret(TOKEN, "GitHub token")]
