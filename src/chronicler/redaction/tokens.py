"""Find the tokens, keys and webhook URLs that have a documented shape."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chronicler.redaction.spans import Span

MIN_RUN = 15
"""A token has a run of this many letters, digits, `_`, `-` or `%`, or else `HINT_WITHOUT_RUN`.

Other texts are not searched.
"""
HINT_WITHOUT_RUN = "whsec_|Q~"
"""These tokens may have punctuation that breaks up every long run."""

_ALNUM = "[A-Za-z0-9]"
_KEY = "[A-Za-z0-9_-]"
_HEX = "[0-9a-fA-F]"
_BASE64 = "[A-Za-z0-9+/]"
_SLASH = r"\\?/"
_UNLIKE_WORDS = r"(?=[\w-]{0,60}(?:[A-Z]|\d[a-z]++\d))"
"""This pattern tells a key from a long name in snake case or kebab case."""


class Token(NamedTuple):
    """The shape of one kind of token."""

    kind: str
    hint: str
    """A literal part of every match, without spaces. It is far quicker to find than the pattern."""
    pattern: str
    """If the pattern has a group, only that is redacted, and nothing if it does not take part."""


def _word_start(start: str) -> str:
    """Return a pattern that matches the literal `start`, unless a letter or digit precedes it.

    An escape such as \\n or %3D may precede it, although that ends in a letter or digit.
    """
    literal = re.escape(start)
    return rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal})|(?<=%..{literal}))"


def _prefixed(kind: str, prefix: str, rest: str) -> Token:
    """Describe a token that starts a word with the literal `prefix`."""
    return Token(kind, prefix, _word_start(prefix) + rest)


def _after(kind: str, start: str, kept: str, secret: str) -> Token:
    """Describe a secret that follows the literal `start` and the pattern `kept`, which both stay.

    A slash in `kept` may be escaped, as in JSON.
    """
    return Token(kind, start, f"{re.escape(start)}{kept.replace('/', _SLASH)}({secret})")


_PATH = rf"(?:{_KEY}{{1,80}}+{_SLASH}){{1,4}}{_KEY}{{15,}}"
_DISCORD_TOKEN = (
    rf"{_ALNUM}{{22,27}}+\.{_KEY}{{6}}\.(?=[\w-]{{0,40}}(?:\d|[A-Z]{{2}})){_KEY}{{27,}}"
)

TOKENS = [
    # Clouds and hosting
    Token("Google API key", "AIza", rf"AIza{_KEY}{{35,}}"),
    Token("Google token", "ya29.", rf"ya29\.(?:\w\.)?{_KEY}{{20,}}(?:\.{_KEY}+)*"),
    Token("Google token", "1//0", rf"1//0{_KEY}{{30,}}"),
    Token("Google client secret", "GOCSPX-", rf"GOCSPX-{_KEY}{{20,}}"),
    Token("AWS access key", "AKIA", r"AKIA[0-9A-Z]{16}(?![0-9A-Z])"),
    _prefixed("AWS access key", "ASIA", r"[0-9A-Z]{16}(?![0-9A-Z])"),
    _after("AWS secret key", "secret_access_key", r"""["'\s:=]{1,9}""", f"{_BASE64}{{40,}}"),
    _after("AWS secret key", "SECRET_ACCESS_KEY", r"""["'\s:=]{1,9}""", f"{_BASE64}{{40,}}"),
    _after("AWS secret key", "SecretAccessKey", r"""["'\s:=]{1,9}""", f"{_BASE64}{{40,}}"),
    _prefixed("AWS Bedrock key", "ABSK", f"{_BASE64}{{100,}}=*"),
    Token("Azure client secret", "Q~", r"(?<![\w~.-])[\w~.-]{3}\dQ~[\w~.-]{31,34}(?![\w~-])"),
    _prefixed("Alibaba access key", "LTAI", f"{_ALNUM}{{20}}(?!{_ALNUM})"),
    Token("DigitalOcean token", "_v1_", f"do[opr]_v1_{_HEX}{{64,}}"),
    *(
        _prefixed("Cloudflare token", prefix, f"{_ALNUM}{{40,}}")
        for prefix in ("cfk_", "cfut_", "cfat_")
    ),
    _prefixed("Heroku key", "HRKU-", f"{_KEY}{{36,}}"),
    _prefixed("Fly.io token", "fo1_", f"{_KEY}{{43,}}"),
    _prefixed("Fly.io token", "fm2_", f"{_BASE64}{{100,}}=*"),
    _prefixed("Netlify token", "nfp_", f"{_ALNUM}{{36,}}"),
    _prefixed("Vercel token", "vc", f"[pik]_{_ALNUM}{{50,}}"),
    _prefixed("Render key", "rnd_", f"{_UNLIKE_WORDS}{_ALNUM}{{28,}}"),
    _prefixed("Mapbox token", "sk.eyJ", rf"{_KEY}{{30,}}+\.{_KEY}{{20,}}"),
    _prefixed("Docker Swarm token", "SWMTKN-", f"{_KEY}{{60,}}"),
    _prefixed("Tailscale key", "tskey-", f"[a-z]{{3,9}}-{_ALNUM}{{6,30}}-{_ALNUM}{{20,}}"),
    _prefixed("OpenShift token", "sha256~", f"{_KEY}{{43,}}"),
    _prefixed("Pulumi token", "pul-", f"{_HEX}{{40,}}"),
    Token("Terraform token", ".atlasv1.", rf"{_ALNUM}{{14}}\.atlasv1\.{_KEY}{{60,}}"),
    # Code, packages and builds
    Token("GitHub token", "gh", f"gh[pousr]_{_ALNUM}{{30,}}"),
    Token("GitHub token", "github_pat_", r"github_pat_[A-Za-z0-9_]{22,}"),
    Token(
        "GitLab token",
        "gl",
        rf"gl(?:pat|dt|rt|ptt|cbt|oas|soat|agent|ft|ffct|imt)-{_KEY}{{20,}}(?:\.\w+)*",
    ),
    _prefixed("GitLab token", "GR1348941", f"{_KEY}{{20,}}"),
    _prefixed("Atlassian token", "ATATT3", r"[\w=-]{100,}"),
    _prefixed("Atlassian token", "ATCTT3", r"[\w=-]{100,}"),
    _prefixed("Bitbucket password", "ATBB", f"{_ALNUM}{{28,}}"),
    _prefixed("npm token", "npm_", f"{_ALNUM}{{36,}}"),
    _prefixed("PyPI token", "pypi-Ag", f"{_KEY}{{50,}}"),
    _prefixed("RubyGems key", "rubygems_", f"{_HEX}{{48,}}"),
    _prefixed("NuGet key", "oy2", f"[a-z0-9]{{43}}(?!{_ALNUM})"),
    _prefixed("Docker token", "dckr_", f"[po]at_{_KEY}{{24,}}"),
    _prefixed("Artifactory token", "AKCp", f"{_ALNUM}{{69,}}"),
    _prefixed("Artifactory token", "cmVmdGtu", f"{_ALNUM}{{56,}}"),
    _prefixed("CircleCI token", "CCIPAT_", r"\w{40,}"),
    _prefixed("Buildkite token", "bkua_", f"{_ALNUM}{{40,}}"),
    _prefixed("SonarQube token", "sq", f"[upa]_{_HEX}{{40,}}"),
    _prefixed("Sourcegraph token", "sgp_", f"(?:{_HEX}{{16}}_|local_)?{_HEX}{{40,}}"),
    _prefixed("Postman key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{34,}}"),
    # Models
    _prefixed("Anthropic key", "sk-ant-", f"{_KEY}{{20,}}"),
    _prefixed("OpenAI key", "sk-", f"(?:(?:proj|svcacct|admin)-{_KEY}{{20,}}|{_ALNUM}{{32,}})"),
    _prefixed("OpenRouter key", "sk-or-v1-", f"{_ALNUM}{{40,}}"),
    _prefixed("Hugging Face token", "hf_", f"{_ALNUM}{{30,}}"),
    _prefixed("Hugging Face token", "api_org_", f"{_ALNUM}{{34,}}"),
    _prefixed("Groq key", "gsk_", f"{_ALNUM}{{48,}}"),
    _prefixed("xAI key", "xai-", f"{_ALNUM}{{60,}}"),
    _prefixed("Perplexity key", "pplx-", f"{_ALNUM}{{40,}}"),
    _prefixed("Replicate token", "r8_", f"{_ALNUM}{{37,}}"),
    _prefixed("NVIDIA key", "nvapi-", f"{_UNLIKE_WORDS}{_KEY}{{60,}}"),
    _prefixed("LangSmith key", "lsv2_", rf"(?:pt|sk)_{_HEX}{{32}}_{_HEX}{{10,}}"),
    _prefixed("Tavily key", "tvly-", f"(?:dev-|prod-)?{_ALNUM}{{32,}}"),
    _prefixed("Pinecone key", "pcsk_", r"\w{50,}"),
    # Databases, monitoring and stores of secrets
    _prefixed("Databricks token", "dapi", rf"{_HEX}{{32,}}(?:-\d)?"),
    _prefixed("Neon key", "napi_", f"{_ALNUM}{{48,}}"),
    _prefixed("Supabase token", "sbp_", f"{_ALNUM}{{40,}}"),
    _prefixed("Supabase key", "sb_secret_", f"{_UNLIKE_WORDS}{_KEY}{{30,}}"),
    _prefixed("PlanetScale token", "pscale_", f"(?:tkn|pw|oauth)_{_KEY}{{32,}}"),
    _prefixed("Grafana token", "glsa_", f"{_ALNUM}{{32}}_{_HEX}{{8}}"),
    _prefixed("Grafana token", "glc_", f"{_BASE64}{{32,}}=*"),
    _prefixed("Sentry token", "sntry", r"(?:u_[0-9a-f]{64,}|s_eyJ[\w+/=]{60,})"),
    _prefixed("New Relic key", "NRAK-", f"{_ALNUM}{{27,}}"),
    _prefixed("Dynatrace token", "dt0c01.", rf"{_ALNUM}{{24}}\.{_ALNUM}{{64,}}"),
    _prefixed("Vault token", "hv", rf"[sbr]\.{_UNLIKE_WORDS}{_KEY}{{24,}}"),
    _prefixed("Doppler token", "dp.", rf"(?:pt|st|ct|sa)\.(?:{_KEY}{{1,35}}\.)?{_ALNUM}{{40,}}"),
    _prefixed("1Password token", "ops_eyJ", r"[\w+/-]{100,}=*"),
    _prefixed("age key", "AGE-SECRET-KEY-1", "[0-9A-Z]{58}"),
    # Payments and shops
    Token("Stripe key", "k_live_", f"[sr]k_live_{_ALNUM}{{16,}}"),
    Token("Stripe key", "k_test_", f"[sr]k_test_{_ALNUM}{{16,}}"),
    Token("Stripe key", "whsec_", f"whsec_{_BASE64}{{24,}}=*"),
    _prefixed("Shopify token", "shp", f"(?:at|ca|pa|ss)_{_HEX}{{32,}}"),
    _prefixed("Square token", "sq0", f"(?:atp|csp)-{_KEY}{{22,}}"),
    # Chat, mail and office
    Token("Slack token", "xox", r"xox[abcdeoprs]-[0-9][A-Za-z0-9-]{9,}"),
    Token("Slack token", "xapp-", r"xapp-[0-9]-[A-Za-z0-9-]{10,}"),
    Token("Telegram token", ":A", rf":(?<=\d{{6}}:)(A{_KEY}{{33,35}}+)(?!{_KEY})"),
    Token("Telegram token", "%3AA", rf"%3A(?<=\d{{6}}%3A)(A{_KEY}{{33,35}}+)(?!{_KEY})"),
    *(_prefixed("Discord token", letter, _DISCORD_TOKEN) for letter in "MNO"),
    _prefixed("Twilio key", "SK", f"{_HEX}{{32}}(?!{_ALNUM})"),
    _prefixed("SendGrid key", "SG.", rf"{_KEY}{{20,24}}\.{_KEY}{{39,}}"),
    _prefixed("Mailgun key", "key-", f"(?<![_-]key-){_HEX}{{32}}(?!{_KEY})"),
    Token("Mailchimp key", "-us", rf"(?<!{_ALNUM}){_HEX}{{32}}-us\d\d?(?![\w-])"),
    _prefixed("Resend key", "re_", rf"{_UNLIKE_WORDS}{_ALNUM}{{8,9}}_{_ALNUM}{{24}}(?!\w)"),
    _prefixed("Brevo key", "xkeysib-", f"{_HEX}{{64}}-{_ALNUM}{{16}}"),
    _prefixed("Meta token", "EAA", f"[B-Z](?<![+/]EAA.){_ALNUM}{{100,}}+(?![+/=])"),
    _prefixed("Notion token", "ntn_", f"{_ALNUM}{{40,}}"),
    _prefixed("Notion token", "secret_", f"{_ALNUM}{{43}}(?!{_ALNUM})"),
    _prefixed("Linear key", "lin_api_", f"{_ALNUM}{{40,}}"),
    _prefixed("Airtable token", "pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64,}}"),
    _prefixed("Figma token", "figd_", f"{_KEY}{{40,}}"),
    _prefixed("HubSpot token", "pat-", rf"(?:na|eu)\d-{_HEX}{{8}}-[0-9a-f-]{{27}}"),
    _prefixed("Dropbox token", "sl.", rf"(?:u\.)?{_KEY}{{130,}}"),
    # Webhooks and signed URLs
    _after("Slack webhook", "hooks.slack.com", "/(?:services|workflows|triggers)/", _PATH),
    _after("Discord webhook", "discord", r"(?:app)?\.com/api/(?:v\d\d?/)?webhooks/", _PATH),
    _after("Teams webhook", ".office.com", "/webhook(?:b2)?/", r"[\w@/\\-]{60,}(?<!\\)"),
    _after("Google Chat webhook", "chat.googleapis.com", r"/v1/\S{1,200}?token=", r"[\w%-]{40,}=?"),
    _after("IFTTT webhook", "maker.ifttt.com", r"/[\w/-]{1,99}?/key/", f"{_KEY}{{20,}}"),
    _after("Make webhook", ".make.com", "/", f"[a-z0-9]{{32}}(?!{_KEY})"),
    _after("Mattermost webhook", "/hooks/", r"(?=[a-z]{0,25}\d)", r"[a-z0-9]{26}(?![\w.-])"),
    _after("Feishu webhook", "open-apis", "/bot/v2/hook/", "[0-9a-f-]{36}"),
    _after("URL signature", "sig=", r"(?:(?<![^?&;]sig=)|(?<=u0026sig=))", r"[\w%+/-]{40,}=?"),
    _after("URL signature", "Signature=", r"(?<![^?&;-]Signature=)", r"[\w%+/~-]{28,}=?"),
    # Session cookies, whose names are known even outside a header
    _after("cookie", "JSESSIONID=", "", r"\w[\w.!-]{15,}"),
    _after("cookie", "jsessionid=", "", r"\w[\w.!-]{15,}"),
    _after("cookie", "sessionid=", "", f"{_ALNUM}{{32,}}|{_UNLIKE_WORDS}{_ALNUM}{{24,}}"),
    _after("cookie", "PHPSESSID=", "", r"\w{16,}"),
    _after("cookie", "ASP.NET_SessionId=", "", r"\w{16,}"),
    _after("cookie", "_session=", "", f"{_UNLIKE_WORDS}{_HEX}{{32,}}"),
    _after("cookie", "connect.sid=", "", r"s[:%][\w%.+/-]{16,}"),
    # Credentials that are known by the text before them
    _after("token", "://", "", rf"{_UNLIKE_WORDS}{_ALNUM}{{32,}}+(?=(?::x-oauth-basic|:)?@\w)"),
    Token("private key", "LS0tLS1CRUdJTi", f"(?:key-data|tls\\.key): ({_BASE64}{{100,}}=*)"),
    # This pattern consumes a first segment even if no others follow, so no text is read twice.
    Token(
        "JWT",
        "eyJ",
        rf"({_word_start('eyJ')}{_KEY}{{12,}}+\.{_KEY}{{8,}}+\.{_KEY}*+)"
        rf"|{_word_start('eyJ')}{_KEY}*+",
    ),
]


def find(text: str) -> Iterator[Span]:
    """Yield the span of each token in the text."""
    long_words = " ".join({word for word in text.split() if len(word) >= MIN_RUN})
    for kind, hint, pattern in TOKENS:
        if hint not in long_words:
            continue
        compiled = re.compile(pattern)
        for match in compiled.finditer(text):
            if match[compiled.groups]:
                yield *match.span(compiled.groups), kind
