import re

import pytest

from chronicler.errors import UsageError
from chronicler.redaction import redact
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.transcript.filters import Filters
from tests.support.sessions import body, call, gemini, transcript, user

# The keys are assembled at run time, so that no secret scanner finds one in this file.
BODY = "Sy7qLm2Xc" * 6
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
        ("glpat-" + BODY[:20], "GitLab token"),
        ("sk_" + "live_" + BODY[:24], "Stripe key"),
        ("1//0" + BODY, "Google token"),
        ("xoxb-12345-" + BODY[:20], "Slack token"),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY}", "JWT"),
        (f"-----BEGIN {PEM}\n{BODY}\nab==\n-----END {PEM}", "private key"),
        (f"-----BEGIN {PEM}\n{BODY}\n{BODY}", "private key"),
    ],
)
def test_a_key_is_replaced_by_its_kind(secret, kind):
    assert redact(f"use\\n{secret} now") == f"use\\n[redacted: {kind}] now"


def test_a_secret_after_a_nul_is_redacted():
    assert redact("a\0b password: " + "hunt" + "er2024") == "ab password: [redacted: password]"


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
def test_text_that_only_resembles_a_secret_is_kept(text):
    assert redact(text) == text


def test_a_key_is_redacted_in_the_title_arguments_truncated_results_and_passages():
    key = "AIza" + BODY[:35]
    tool = call("c", "x" * 2490 + key + "x " * 3000, args={"token": key})
    records = [user("1", key[:9] + "\x1b[0m" + key[9:]), gemini("2", toolCalls=[tool])]
    assert "AIza" not in repr(transcript(*records))
    assert key in transcript(*records, redact=False).title


@pytest.mark.parametrize("prefix", ["-", "+ ", "     7\t", "keys/a.pem-12-", "> "])
@pytest.mark.parametrize("part", [slice(None), slice(-1), slice(1, None)])
def test_a_private_key_is_redacted_with_prefixed_lines_or_a_missing_end(prefix, part):
    lines = [f"-----BEGIN {PEM}", BODY, BODY, BODY, f"-----END {PEM}"][part]
    text = redact("before\n" + "".join(f"{prefix}{line}\n" for line in lines) + "after")
    assert BODY[:9] not in text and text.startswith("before\n") and text.endswith("\nafter")


@pytest.mark.parametrize(
    "form",
    [
        "credentials: { secretAccessKey: '§' }",
        'os.environ["AWS_SECRET_ACCESS_KEY"] = "§"',
        'os.getenv("API_KEY", "§")',
        "SIGNING_KEY            = §",
        "- name: DB_PASSWORD\n  value: §\n",
        r"{\"refresh_token\": \"§\"}",
        "export GITHUB_TOKEN=§ && make",
        "MAPS_KEY=§",
        "db_password: §\nport: 5",
        'client_secret: str = "§"',
        "'password' => '§',",
        "<password>§</password>",
        "mysql --password=§ -h db",
        "login --password § now",
        "Server=db;Password=§;Port=5",
        "https://a.b/c?access_token=§&d=e",
        "curl -H 'Authorization: Bearer §'",
        '{"authorization": "Basic §"}',
        r"postgres:\/\/app:§@db\/x",
    ],
)
@pytest.mark.parametrize("secret", [BODY[:40], "hunt" + "er2024"])
def test_a_literal_assigned_to_a_secret_name_is_redacted(form, secret):
    before, after = form.split("§")
    text = redact(before + secret + after)
    assert text.startswith(f"{before}[redacted: ") and text.endswith(f"]{after}")
    assert secret not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("POSTGRES_PASSWORD: postgres", "POSTGRES_PASSWORD: [redacted: password]"),
        ("DB_PASSWORD=correct.horse", "DB_PASSWORD=[redacted: password]"),
        ("APP_SECRET = Swordfish", "APP_SECRET = [redacted: secret]"),
        ("MAPS_KEY: 'abcdefghijklm'", "MAPS_KEY: '[redacted: key]'"),
        ("DB_PASS=a&b;c(d", "DB_PASS=[redacted: password]"),
        ('PASSWORD="two words"', 'PASSWORD="[redacted: password]"'),
        ("db://app:a/b@host/x", "db://app:[redacted: password]@host/x"),
        (f'key = "{BODY}"', 'key = "[redacted: key]"'),
    ],
)
def test_a_secret_need_not_be_letters_and_digits(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "code",
    [
        "curl -H 'Authorization: Bearer $TOKEN' -d API_KEY=${API_KEY}",
        'headers = {"Authorization": f"Bearer {token}"}  # Bearer authentication',
        "def login(password: str, token: Token | None = None, secret: SecretStr):",
        "password: str\nAPI_KEY: string\nsecret: bytes",
        "max_tokens = 4096\nMAX_TOKENS=4096\ntoken = base64EncodedToken",
        'API_KEY = os.environ["API_KEY"]\nSECRET_KEY=os.getenv("SECRET_KEY")',
        "const token = process.env.TOKEN;\nconnect(password=password, api_key=self.key)",
        'sorted(a, key=len)\nSORT_KEY = "name"\nprimary_key=True\n{"key": "value"}',
        'password = ""\nDB_PASSWORD=\nAPI_KEY=<your key>\nTOKEN=your-token-here',
        "password: ${{ secrets.PASSWORD }}\ndb://app:${DB_PASSWORD}@db/x",
        'if password == "": label = {"password": "Enter your password"}',
        "hasApiKey = !!process.env.A;\nthis.accessToken = value3;\nsecret: this.#a.b\n",
        "f(API_KEY=self.key, TOKEN=env['A'])\nset DB_PASSWORD=%OTHER%",
        "Set db://<user>:<password>@host-1 with -e KEY=value, or ${MY_TOKEN:-a-default}.",
        "Enter the password: it is on the card. All tests pass: 1234",
        f'if a.startswith("-----BEGIN {PEM}") and a.endswith("-----END {PEM}"):',
    ],
)
def test_code_that_only_names_a_secret_stays(code):
    assert redact(code) == code


def test_the_users_patterns_apply_and_an_empty_match_changes_nothing():
    patterns = (r"ACME-\d+", r"\d*", "^", "x?|red")
    text = body(gemini("1", "See ACME-12 and 7."), redact_patterns=patterns, redact=False)
    assert text.endswith("\nSee [redacted: pattern] and [redacted: pattern].\n")


@pytest.mark.parametrize("pattern", ["(a", "a{99999999999999999999}"])
def test_a_bad_pattern_is_refused_with_the_reason(tmp_path, pattern):
    (tmp_path / "config.toml").write_text(f"redact_patterns = ['{pattern}']")
    with pytest.raises(UsageError, match=r"`redact_patterns` cannot hold '.*': \w+"):
        Options(tmp_path / "config.toml", {}).load()


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("DB_PASSWORD='§'", "$ecr3t!x"),
        ('DB_PASSWORD="§"', "{9xk!Pq2"),
        ('DB_PASSWORD="§" run', 'ab\\"cd99'),
        ("password: §\nport: 5", "Tr0ub4dor&3,x"),
        ("SECRET_KEY_BASE=§", BODY),
        ("API_KEY2=§", BODY),
        ("Authorization: Bearer §", f"12|{BODY}"),
        ("Authorization: Bearer §", f"{BODY}%2B{BODY}"),
        ("Authorization: ApiKey §", BODY),
        ("ENV DB_PASSWORD §", "hunter2x"),
        ('#define WIFI_PASSWORD "§"', "hunter2x"),
        ("- **DB_PASSWORD**: `§`", "hunter2x"),
        ("**Password:** §", "hunter2x"),
        ('string Password = @"§";', "hunter2x"),
        ('PASSWORD = """§"""', "hunter2x"),
        ('char API_KEY[] = "§";', "hunter2x"),
        ('const API_KEY: &\'static str = "§";', "hunter2x"),
        ('var apiKey string = "§"', "hunter2x"),
        ('api_key <- "§"', "hunter2x"),
        ("DB_PASSWORD=${DB_PASSWORD:-§}", "hunter2x"),
        ("it's PASSWORD='§'", "hunter2x"),
        ("net use /password:§", "hunter2x"),
        ('"run": "API_KEY=\\"§\\""', f"+{BODY}"),
        ("AZURE_STORAGE_KEY=§", BODY),
    ],
)
def test_the_whole_secret_is_redacted_in_many_syntaxes(form, secret):
    before, after = map(re.escape, form.split("§"))
    assert re.fullmatch(rf"{before}\[redacted: \w+\]{after}", redact(form.replace("§", secret)))


@pytest.mark.parametrize(
    "code",
    [
        'pw = getpass("Password: "); print("ok")',
        "log('access_token=' + token + '&a=1')",
        'key = input("API_KEY=").strip()',
        'type: hidden ? "password" : "text",',
        'PASSWORD="$pw" TOKEN="$HOME/a" SECRET="{name}-1" API_KEY="<key>"',
        "privateKey: Uint8Array",
        "password: &str,",
        "a.nextPageToken = e3.nextPageToken",
        "MAX_TOKEN = 4096",
        "const STORAGE_KEY = 'userPreferences';",
        "SORT_KEY=created_at",
        "ACCESS_TOKEN = 'access_token'\nRESET_PASSWORD: '/auth/reset-password'",
        "password: 'Password must have 8 characters'",
        'BAD_PASSWORD = "The password is wrong."',
        'Key: "uploads/2024/01/15/photo.jpg"',
        "SSH_KEY=deploy.pem",
        "TOKEN=`cat token.txt`",
        "WHERE password = :password",
        "/etc/passwd:root:x:0:0",
        '"registry-auth-token": "^5.0.2",',
        "'password' => 'required|min:8',",
        "Authorization: Bearer access_token",
        f"API_KEY_ID={BODY} PASSWORD_LENGTH=1024",
    ],
)
def test_ordinary_code_next_to_a_secret_name_is_kept(code):
    assert redact(code) == code


@pytest.mark.parametrize("tool_calls", ["full", "brief"])
def test_a_password_argument_of_a_tool_is_redacted_even_if_it_reads_like_prose(tool_calls):
    tool = call("c", "ok", "login", {"password": "Correct horse battery"})
    assert "orse" not in body(gemini("1", toolCalls=[tool]), tool_calls=tool_calls)


@pytest.mark.parametrize(
    "text",
    [
        r'minisign --generate-key "C:\Users\dev2\Documents1\MyApplicationKeys\release"',
        "minisign --generate-key C:/Users/dev2/Documents1/release",
        "sign --secret-key /Users/dev2/Documents1/release",
        "sign --api-token /Workspace1/dev2/Documents1/token",
        "play --private-key keys/deploy --signing-key release-2024.gpg",
        "play --private-key id_ed25519 --private-key=.ssh/work",
        "gpg --export-secret-key 3AA5C34371567BD2 --recv-key 3AA5C34371567BD2",
        "psql --no-password db1 && wget --ask-password host1",
        "docker build --secret id=npm,src=.npmrc .",
        "SSH_KEY=ssh-ed25519\nHOST_KEY=ecdsa-sha2-nistp256,rsa-sha2-512",
        f'SSH_KEY="ssh-ed25519 AAAA{BODY} ann@laptop"',
        "private_key: sk-ssh-ed25519@openssh.com\nencryption_key: aes-256-gcm\nsecret: HS256",
        "**Private key**: ssh-ed25519, `signing_key`: `ECDSA_P256`, or a bearer ssh-ed25519.",
    ],
)
def test_a_path_a_key_name_or_an_algorithm_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("--private-key §", f"/{BODY[:20]}/{BODY[:20]}"),
        ("--private-key §", f"ed25519:{BODY}"),
        ("--api-key §", "team/summer2024"),
        ("--password §", "summer/winter2024"),
        ("--password '§'", "hunter2.txt"),
        ("--export-password §", "hunter2x"),
        ("DB_PASSWORD=§", "rsa-2024"),
        ('SECRET_KEY="§"', f"aes-256-gcm {BODY}"),
    ],
)
def test_a_secret_that_resembles_a_path_or_an_algorithm_is_redacted(form, secret):
    assert re.sub(r"\[redacted: \w+\]", "§", redact(form.replace("§", secret))) == form


@pytest.mark.parametrize(
    "sentence",
    [
        "the wifi password is §, try it",
        "My Password was §.",
        "Is it true that the password's §?",
        "(the passphrase for the db on prod.example.com is §)",
        "The **password** is now: §",
        "The password I use at work is still § and it works",
        "password set to §",
        "The password here is, I think, §",
        "the password is - (§)",
        "Your passcode has been changed to §; log in again",
        "I reset the admin password to §",
        "Change the password for ann to §.",
        "Changed the password from § to §.",
        "Password for the database: §",
        "Log in as ann with password § and look",
        "Use § as the password.",
        "I think § is my old password.",
        "The password is:\n\n```\n§\n```",
        r'{"text": "the password is §\nThanks"}',
    ],
)
@pytest.mark.parametrize("form", ["§", "'§'", '"§"', "`§`", "**§**", "**`§`**", "“§”"])
@pytest.mark.parametrize("secret", ["hunter2!x", "Tr0ub4dor&3", "pa$$word", "Summer2024!"])
def test_a_password_in_a_sentence_is_redacted(sentence, form, secret):
    text = sentence.replace("§", form)
    assert redact(text.replace("§", secret)) == text.replace("§", "[redacted: password]")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('the password is "§"', "swordfish"),
        ("the passphrase is '§'.", "correct horse battery staple"),
        ("the passphrase is §.", "correct-horse-battery-staple"),
        ("the passcode is §.", "493817"),
        ("the password is §", "xKqPzLmWvB"),
        ("the password is §", "aB3(x9.k,Q"),
        ("the password is §", "$ecr3t!x"),
        ("the password is §", "contraseña1"),
        ("CREATE USER ann WITH PASSWORD '§';", "swordfish"),
        ("my API key is §.", BODY),
        ("The access token for staging is `§`", BODY),
    ],
)
def test_a_stated_secret_has_many_shapes(form, secret):
    assert re.sub(r"\[redacted: \w+\]", "§", redact(form.replace("§", secret))) == form


@pytest.mark.parametrize(
    "text",
    [
        "the password is stored in the keychain",
        "The password is wrong! The password was **expired**. The password is case-sensitive.",
        "The password is 12 characters, the passphrase is 128-bit, the password is 1024 bytes.",
        "The password is base64-encoded. The password is SHA-256 hashed. The password is UTF-8.",
        'If the password is `None`, or the password is "incorrect", or the password is "", ask.',
        "The password is $DB_PASS1, the password is <pass1>, the password is ********.",
        "The password is `args.password`, the password is argv[1], the password is `getpass()`.",
        "The password is `db_password`. The password is `--password`. The password is /etc/pw1.",
        'print("The password is " + pw + "."); log("password is %s", pw); f"password is {pw1}"',
        "Send the password to server1, and set the password to expire after 90d.",
        "Send the password reset to ann2@example.com. The password for user1 is required.",
        "We need a password for that. It is python3. The password field is input2.",
        'The prompt for the password is "Enter your password:".',
        "Use bcrypt as the password hash, and `argv2` as the password argument.",
        f"The public key is {BODY}, the cache key is {BODY}, and the token is utf8mb4.",
        "printf(&quot;Password is correct.&quot;); or log in with password C<$pass>.",
        "The password is AES-256-encrypted. The password is >=12 long. The password is `db_pw`.",
        "The password is [redacted: password].",
    ],
)
def test_an_ordinary_sentence_about_a_password_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("the password is zorb1 blax7741 ok", "zorb1 blax7741", "the password is <pattern> ok"),
        ("the password is zorb1 blax ok", "b1 blax", "the password is <pattern> ok"),
        ("the password is zorb1 blax", "(?<=b1 )blax", "the password is <password> <pattern>"),
        ("the password is zorb1 ok", "password is", "the <pattern> <password> ok"),
        ("the password is zorb1 ok", "is zo", "the password <pattern> ok"),
        ("§ a §:zorb b §", r"AKIA\w+:zorb", "<AWS access key> a <pattern> b <AWS access key>"),
        (
            "§ db://a:b1@c TOKEN=d1e2 f",
            "1@c|2 f",
            "<AWS access key> db://a:<pattern> TOKEN=<pattern>",
        ),
        (f"eyJ{BODY}.eyJ{BODY}.c d e", r"\.c d", "<pattern> e"),
        (f"-----BEGIN {PEM}\n{BODY}\n-----END {PEM} a b", "- a", "<pattern> b"),
        ("\x1b[0m§:zo\0rb", r"AKIA\w+:zorb", "<pattern>"),
        ("§ 7 §", r"\d", "<AWS access key> <pattern> <AWS access key>"),
        ("§zorb", "zorb", "<AWS access key><pattern>"),
    ],
)
def test_a_pattern_and_a_built_in_rule_both_hide_all_that_they_match(text, pattern, expected):
    text = text.replace("§", "AKIA" + BODY[:16].upper())
    shown = Filters(Settings(redact_patterns=(pattern,))).safe(text)
    assert shown == expected.replace("<", "[redacted: ").replace(">", "]")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *(("the password is §.", each) for each in ("$uperS3cret", "$ecret123", "Winter2024(!)")),
        *((f"the {noun} is §", "hunter2!x") for noun in ("pwd", "pass", "secret", "token")),
        *((f"the password is{gap}§", "hunter2") for gap in ("\n\n", "\t", "\xa0", "  ", r"\n")),
        *((f"the password{gap}is §", "hunter2") for gap in ("\n", "\t", "\xa0", "\n  ")),
        ("(the password is §)", "Winter2024[!]"),
        ("PW is '§'", "swordfish"),
        ("my pw is §", "hunter2"),
        ("I changed the pwd to §", "hunter2"),
        ("the pass for the wifi is §", "sunshine99"),
        ("the passwords are §, `§` and §, so try them", "hunter2!x"),
        ("the tokens were § and §", "hunter2!x"),
        ("here is the password §", "hunter2!x"),
        ("user admin password §", "hunter2"),
        ("ssh to it, root password §", "Tr0ub4dor&3"),
        ("the API key is §", "abc123def456"),
        ("The value of the password is '§'", "swordfish"),
        ("The login for staging and password is '§'", "swordfish"),
        ("For staging the password is '§'", "swordfish"),
        ("The reminder of my password is §", "hunter2!x"),
    ],
)
def test_a_secret_is_found_in_a_loosely_worded_sentence(form, secret):
    assert re.sub(r"\[redacted: \w+\]", "§", redact(form.replace("§", secret))) == form


@pytest.mark.parametrize(
    "text",
    [
        "The type of password is `SecretStr`",
        "The column for the password is `pwd_hash`",
        "The regex for the password is `^[a-z]{8,}$`",
        'The error for a wrong password is "Access denied"',
        "The minimum length of the password is 1024",
        "The HTTP status for a wrong password is 401/403",
        "The exit code for a bad password is 0x80070056",
        "Change the type of the password from `bytearray` to `SecretStr`",
        *(f"the password is {term}" for term in ("UTF-16LE", "base64'd", "OAuth2-only", "E2EE")),
        *(f"the password is {term}" for term in ("NIST-800-63B", "1Password's job", "i18n-safe")),
        "The password is $pass1, the password is $arg1, the password is $DB1, the pw is $hashed.",
        "The pwd is `src/app2`, the pwd is `build`, the pass is `mem2reg`, the pass is O(n^2).",
        "The token is `IDENT`, the token is uint256, the secret is `db-creds`, the pass is 10ms.",
        "The bypass is route66, the upward is 1234, and the user forgot password `links`.",
        "The passwords are hashed, and the passwords are 8-64 characters.",
        "Ask what the password is\n\n**Next step**",
    ],
)
def test_a_sentence_that_describes_a_secret_is_kept(text):
    assert redact(text) == text
