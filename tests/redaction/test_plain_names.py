"""Check that a name stays, and that what could be a secret in the same place does not."""

import pytest

from chronicler.redaction import redact

RANDOM = "Sy7qLm2Xc" * 3


@pytest.mark.parametrize(
    "text",
    [
        "JIRA_ISSUE_KEY=OPS-4821",
        'export TICKET_KEY="WEB2-17" JIRA_KEY=OPS-1 SONAR_PROJECT_KEY=acme_shop',
        "ROUTING_KEY=orders.created S3_KEY=report-2024.csv CACHE_KEY=v2-deps",
        "RELEASE_KEY=OPS-4821\ncredentialsSecret: aws-creds",
        "imagePullSecret: regcred",
        "IMAGE_PULL_SECRET=regcred helm install --set image.pullSecret=ghcr-login",
        'existingSecret: "db-auth"\ntlsSecret: shop-tls\nexistingAuthSecret: redis-v2',
        "secretKey: postgres-password",
        "--image-pull-secret regcred-2",
        'EOS_TOKEN = "###"',
        "ALLOW_EMPTY_PASSWORD=yes",
        'Choose 1Password\'s "SSH Key" category.',
        "1Password’s `op` CLI, 1Password is 'locked down', and 1Password's v8 app",
        'Open 1Password: "Private vault"',
        "Sign in with 1Password `op signin`",
        'The password\'s "strength" meter',
    ],
)
def test_a_plain_name_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("JIRA_API_KEY=§", "OPS-4821"),
        ("WIFI_KEY=§", "HOME-2024"),
        ("DB_PASSWORD=§", "OPS-4821"),
        ("ROUTING_KEY=§", RANDOM),
        ("imagePullSecret: §", RANDOM),
        ("tlsSecret: §", "Hunter2!x"),
        ("clientSecret: §", "regcred"),
        ("AZURE_STORAGE_KEY=§", "hunter2x"),
        ("My 1Password password is '§'", "swordfish"),
        ("My 1Password is §", "Tr0ub4dor&3"),
        ("DB1PASSWORD=§", "swordfish"),
        ("the password's '§', try it", "swordfish"),
        ("the password's '§' and it works", "swordfish"),
    ],
)
def test_what_could_be_a_secret_is_redacted(form, secret):
    assert secret not in redact(form.replace("§", secret))
