import pytest

from chronicler.transcript.secrets import redact
from tests.support.sessions import call, gemini, transcript, user

BODY = "Sy7qLm2Xc" * 6  # keys are put together here, so that no scanner finds one in the source
PEM = "RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("secret", "kind"),
    [
        ("AIza" + BODY[:35], "Google API key"),
        ("ya29." + BODY, "Google token"),
        ("ghp_" + BODY[:36], "GitHub token"),
        ("github_pat_" + BODY, "GitHub token"),
        ("AKIA" + BODY[:16].upper(), "AWS access key"),
        ("sk-" + BODY[:48], "OpenAI key"),
        ("sk-proj-" + BODY, "OpenAI key"),
        ("sk-ant-api03-" + BODY, "Anthropic key"),
        ("xoxb-12345-" + BODY[:20], "Slack token"),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY}", "JWT"),
        (f"-----BEGIN {PEM}\n{BODY}\nab==\n-----END {PEM}", "private key"),
        (f"-----BEGIN {PEM}\n{BODY}\n{BODY}", "private key"),
    ],
)
def test_a_key_is_replaced_by_its_kind(secret, kind):
    assert redact(f"use\\n{secret} now") == f"use\\n[redacted: {kind}] now"


def test_only_the_password_of_a_url_is_replaced():
    assert (
        redact("postgres://ann:p@ss@db:5432/x") == "postgres://ann:[redacted: password]@db:5432/x"
    )


@pytest.mark.parametrize(
    "text",
    [
        "task-" + BODY,
        "https://a.b:8080/@c",
        "http://a.b:80?to=c@d.e",
        "ssh://git@a.b:22/c",
        "sk-learn-is-a-library-for-python-users",
    ],
)
def test_look_alikes_stay(text):
    assert redact(text) == text


def test_a_key_is_gone_from_the_title_the_arguments_the_cut_and_the_index():
    key = "AIza" + BODY[:35]
    tool = call("c", "x" * 2490 + key + "x " * 3000, args={"token": key})
    records = [user("1", key[:9] + "\x1b[0m" + key[9:]), gemini("2", toolCalls=[tool])]
    assert "AIza" not in repr(transcript(*records))
    assert key in transcript(*records, redact=False).title
