"""Check that no repeated text makes redaction quadratic, and that redacting twice changes nothing.

A rule that read the rest of the text at each piece would need minutes for these tests.
"""

import random

import pytest

from chronicler.redaction import redact, shell

SIZE = 100_000
PIECES = [
    *("mysql -u ", "curl -u a", 'curl "-u ', "curl -b a=b;", "docker login -p ", "echo a |"),
    *("sudo -S <<<", "htpasswd -b a ", "net use \\\\a ", "mysql \\\n", "sqlplus a/", "$(curl -d "),
    *("cookie:a=b;", "Cookie: ", "\tTRUE\t1\t", ":5432:a", "a:a@tcp(", "identified by '"),
    *("user=a;password=", "password='", "machine a login ", "pgpass:1:", "?pwd=", "hf_", "-us"),
    *("Q~", "M.", "1234567:A", "sig=", "nvapi-", "hvs.", ".atlasv1.", "EAAB", "discord.com/api/"),
    *("conn a/", 'db.auth("a",', ":6379> auth ", "smbclient //a ", "password for "),
    *("a", " ", "-", "'", " -a", "a,", "pass", "\\"),
]


@pytest.mark.parametrize("piece", PIECES)
def test_a_repeated_piece_is_read_in_linear_time(piece):
    text = piece * (SIZE // len(piece))
    assert redact(f"{'a' * 20} {text}\nThe end.").endswith("\nThe end.")


@pytest.mark.parametrize("start", ["curl -d ", "htpasswd -b", "vault login ", "sudo -S", "Cookie:"])
@pytest.mark.parametrize("piece", ["a", " ", " -a", "a=a&"])
def test_a_long_command_is_read_in_linear_time(start, piece):
    text = start + piece * (SIZE // len(piece))
    assert redact(f"{text}\nThe end.").endswith("\nThe end.")


@pytest.mark.parametrize("piece", ["echo,", "curl <", "docker login,"])
def test_a_run_of_names_costs_little_more_than_a_list_of_them(piece, monkeypatch):
    outline = shell.outline

    def characters_read(text):
        lengths = []

        def counted(text, start):
            arguments = outline(text, start)
            lengths.append(len(piece) + len(arguments))
            return arguments

        monkeypatch.setattr(shell, "outline", counted)
        redact(text)
        return sum(lengths)

    assert characters_read(piece * 4000) < 10 * characters_read(f"{piece};\n" * 4000)


def test_redacting_twice_changes_nothing():
    starts = ["mysql -p", "curl -u a:", "sshpass -p ", "Cookie: sid=", "host=a password=", "TOKEN="]
    starts += ["uid=a;pwd=", "IDENTIFIED BY ", "machine a login b password ", "db:5432:a:b:", ""]
    values = ["hunter2x", "'a b1c'", '"x9!yz"', "hf_" + "Sy7qLm2Xc" * 4, "$A", "x://a:b1@c"]
    dice = random.Random(0)
    for _ in range(1000):
        parts = [dice.choice(starts) + dice.choice(values) for _ in range(3)]
        shown = redact(dice.choice([" ", "\n", "; "]).join(parts))
        assert redact(shown) == shown
