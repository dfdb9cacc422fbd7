"""Which hidden values are hidden everywhere else, and in which spellings."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from chronicler.redaction import Secret
from chronicler.redaction.known import KnownValues, is_distinctive

MARKER = "[redacted: password]"


def knowing(*values):
    known = KnownValues()
    known.add(Secret(value, "password") for value in values)
    return known


def test_real_passwords_are_distinctive():
    values = """hunter2! hunter2 Tr0ub4dor correct-horse-battery-9 correct-horse-battery-staple
        correcthorsebatterystaple Summer2024 s3cr3t P@ssw0rd xkqjzvbw aBcXyZqRsT 8402715936
        admin8842 пароль2024 {Xy7#kQ $ecret!9 wJalrXUtnFEMI/K7MDENG/bPxRfiCYzzz 3f9a1c77e2b0"""
    assert [value for value in values.split() if not is_distinctive(value)] == []


def test_words_defaults_numbers_names_and_paths_are_not():
    values = """postgres password swordfish Administrator changeme admin123 password1 test1234 1234
        482913 12345678 00000000 my-db-secret db-secret-v2 accessToken settings.database.password
        get_password() DB_PASSWORD $DB_PASSWORD /run/secrets/db config/keys/prod ~/.ssh/id_rsa
        ******** python3 localhost aes-256-gcm my-secret-pw strengths args.pw os.environ['PW']"""
    assert [value for value in values.split() if is_distinctive(value)] == []


@pytest.mark.parametrize("value", ["Tr0ub4dor", 'p@ss w*rd_"9&é/x', "back\\slash#9"])
def test_a_value_is_hidden_however_it_is_escaped(value):
    in_markdown = "".join(each if each.isalnum() else f"\\{each}" for each in value)
    in_json = json.dumps(value)[1:-1]
    spellings = [value, in_markdown, in_json, json.dumps(in_json)[1:-1], html.escape(value)]
    for spelling in [*spellings, quote(value), quote_plus(value)]:
        assert knowing(value).hide(f"a\\b -p{spelling}\\n") == f"a\\b -p{MARKER}\\n"


def test_a_password_from_a_url_is_hidden_when_it_is_decoded():
    assert knowing("p%40ss%21x9").hide("type p@ss!x9") == f"type {MARKER}"


def test_a_number_is_not_hidden_within_a_longer_one():
    assert knowing("84027159").hide("84027159 184027159") == f"{MARKER} 184027159"


@pytest.mark.parametrize("count", [3, 5000])
def test_any_number_of_values_is_hidden(count):
    values = [f"{number * 7919}-Zq!x" for number in range(1, count + 1)]
    assert knowing(*values).hide(" ".join(values)) == " ".join([MARKER] * count)
