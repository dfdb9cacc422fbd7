"""Check each shape of token. They are made at run time, so that no scanner finds one here."""

import random
import re
from string import ascii_letters, ascii_lowercase, digits
from urllib.parse import quote

import pytest

from chronicler.redaction import redact
from chronicler.redaction.tokens import TOKENS

ALPHABETS = {"a": "Sy7qLm2Xc", "h": "3fa9c07be", "u": "SY7QLM2XC", "l": "sy7qlm2xc"}
# `<a36>` is 36 characters of an alphabet above. Only the part after a `|` is redacted.
EXAMPLES = {
    "Google API key": "AIza<a35>",
    "Google token": "ya29.<a50> 1//0<a40>",
    "Google client secret": "GOCSPX-<a28>",
    "AWS access key": "AKIA<u16> ASIA<u16>",
    "AWS secret key": "secret_access_key=|<a40> SECRET_ACCESS_KEY=|<a40> SecretAccessKey:|<a40>",
    "AWS Bedrock key": "ABSK<a120>=",
    "Azure client secret": "<a3>8Q~<a34>",
    "Alibaba access key": "LTAI<a20>",
    "DigitalOcean token": "dop_v1_<h64>",
    "Cloudflare token": "cfut_<a40><h8> cfat_<a40><h8> cfk_<a40><h8>",
    "Heroku key": "HRKU-AA<a58>",
    "Fly.io token": "fo1_<a43> fm2_<a120>",
    "Netlify token": "nfp_<a36>",
    "Tailscale key": "tskey-auth-<a12>-<a32>",
    "OpenShift token": "sha256~<a43>",
    "Pulumi token": "pul-<h40>",
    "Terraform token": "<a14>.atlasv1.<a67>",
    "GitHub token": "ghp_<a36> github_pat_<a82>",
    "GitLab token": "glpat-<a20> GR1348941<a20>",
    "Atlassian token": "ATATT3<a177>=<u8> ATCTT3<a186>",
    "Bitbucket password": "ATBB<a32>",
    "npm token": "npm_<a36>",
    "PyPI token": "pypi-AgEIcHlwaS5vcmc<a70>",
    "RubyGems key": "rubygems_<h48>",
    "NuGet key": "oy2<l43>",
    "Docker token": "dckr_pat_<a27>",
    "Artifactory token": "AKCp<a69> cmVmdGtu<a56>",
    "CircleCI token": "CCIPAT_<a22>_<h40>",
    "Buildkite token": "bkua_<h40>",
    "SonarQube token": "squ_<h40>",
    "Sourcegraph token": "sgp_<h16>_<h40>",
    "Postman key": "PMAK-<h24>-<h34>",
    "Anthropic key": "sk-ant-api03-<a95>",
    "OpenAI key": "sk-<a48>",
    "OpenRouter key": "sk-or-v1-<h64>",
    "Hugging Face token": "hf_<a34> api_org_<a34>",
    "Groq key": "gsk_<a52>",
    "xAI key": "xai-<a80>",
    "Perplexity key": "pplx-<a48>",
    "Replicate token": "r8_<a37>",
    "NVIDIA key": "nvapi-<a64>",
    "LangSmith key": "lsv2_pt_<h32>_<h10>",
    "Pinecone key": "pcsk_<a6>_<a63>",
    "Databricks token": "dapi<h32>-2",
    "Neon key": "napi_<l64>",
    "Supabase token": "sbp_<h40>",
    "Supabase key": "sb_secret_<a22>_<a8>",
    "PlanetScale token": "pscale_pw_<a43>",
    "Grafana token": "glsa_<a32>_<h8> glc_<a80>==",
    "Sentry token": "sntryu_<h64> sntrys_eyJ<a90>_<a43>",
    "New Relic key": "NRAK-<u27>",
    "Dynatrace token": "dt0c01.<u24>.<u64>",
    "Vault token": "hvs.<a24> hvb.<a140>",
    "Doppler token": "dp.pt.<a43> dp.st.dev.<a43>",
    "1Password token": "ops_eyJ<a250>",
    "age key": "AGE-SECRET-KEY-1<u58>",
    "Stripe key": "sk_live_<a24> rk_test_<a24> whsec_<a32> whsec_<a43>=",
    "Shopify token": "shpat_<h32>",
    "Square token": "sq0atp-<a22>",
    "Slack token": "xoxb-1-<a24> xapp-1-<a24>",
    "Telegram token": "/bot7012345678:|AA<a33> 7012345678%3A|AA<a33>",
    "Discord token": "MT<a24>.<a6>.<a38> N<a23>.<a6>.<a27> O<a23>.<a6>.<a27>",
    "Twilio key": "SK<h32>",
    "SendGrid key": "SG.<a22>.<a43>",
    "Mailgun key": "key-<h32>",
    "Mailchimp key": "<h32>-us14",
    "Brevo key": "xkeysib-<h64>-<a16>",
    "Meta token": "EAAG<a150>",
    "Notion token": "ntn_<a46> secret_<a43>",
    "Linear key": "lin_api_<a40>",
    "Airtable token": "pat<a14>.<h64>",
    "Figma token": "figd_<a40>",
    "HubSpot token": "pat-na1-<h8>-<h4>-<h4>-<h4>-<h12>",
    "Dropbox token": "sl.<a135>",
    "Slack webhook": r"hooks.slack.com/services/|T1/B2/<a24> hooks.slack.com\/triggers\/|T\/<h32>",
    "Discord webhook": "https://discord.com/api/webhooks/|123456789012345678/<a68>",
    "Teams webhook": "a.webhook.office.com/webhookb2/|<h36>@<h36>/IncomingWebhook/<h32>/<h36>",
    "Google Chat webhook": "chat.googleapis.com/v1/spaces/A1/messages?key=K&token=|<a43>%3D",
    "Zapier webhook": "https://hooks.zapier.com/hooks/catch/|1234567/<l7>",
    "IFTTT webhook": "maker.ifttt.com/trigger/a/with/key/|<a22>",
    "Make webhook": "hook.eu1.make.com/|<l32>",
    "Feishu webhook": "open.feishu.cn/open-apis/bot/v2/hook/|<h8>-<h4>-<h4>-<h4>-<h12>",
    "URL signature": "a?sv=1&sig=|<a43>%3D a?X-Amz-Signature=|<h64>",
    "cookie": "JSESSIONID=|<u32> a;jsessionid=|<u32> PHPSESSID=|<l26> ASP.NET_SessionId=|<l24> "
    "sessionid=|<l32> _gitlab_session=|<h32> connect.sid=|s%3A<a32>.<a43>",
    "Vercel token": "vcp_<a56>",
    "Render key": "rnd_<a28>",
    "Docker Swarm token": "SWMTKN-1-<l50>-<l25>",
    "Tavily key": "tvly-<a32> tvly-dev-<a32>",
    "Mapbox token": "sk.eyJ<a60>.<a22>",
    "Resend key": "re_<a8>_<a24>",
    "Mattermost webhook": "https://chat.a.example/hooks/|<l26>",
    "JWT": "eyJ<a20>.eyJ<a40>.<a43>",
}
AFTER_OTHER_TEXT = [
    ("git clone https://§@git.a.example/b.git", "<h40>"),
    ("https://§:x-oauth-basic@git.a.example/b.git", "<h40>"),
    ('{"auths": {"a.example": {"auth": "§"}}}', "<a38>=="),
    ("//npm.a.example/:_auth=§", "<a30>=="),
    ("    client-key-data: §\n", "LS0tLS1CRUdJTi<a200>="),
]


def made_up(template):
    return re.sub(r"<(\w)(\d+)>", lambda part: (ALPHABETS[part[1]] * 30)[: int(part[2])], template)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_token_is_replaced_by_its_kind(kind):
    for example in EXAMPLES[kind].split():
        kept, _, secret = made_up(example).rpartition("|")
        for form in ("use {} now", '"{}"', "{}"):
            shown = redact(form.format(kept + secret))
            assert shown == form.format(f"{kept}[redacted: {kind}]")
            assert redact(shown) == shown


@pytest.mark.parametrize(
    ("form", "alphabet", "length", "encode"),
    [
        ("whsec_{}", ascii_letters + digits + "+/", 32, str),
        ("abc8Q~{}", ascii_letters + digits + "~._-", 34, str),
        ("a?Signature={}%3D", ascii_letters + digits + "+/", 27, lambda text: quote(text, "")),
        ("sessionid={}", ascii_lowercase + digits, 32, str),
    ],
)
def test_a_token_is_found_wherever_its_punctuation_and_digits_fall(form, alphabet, length, encode):
    chance = random.Random(1)
    for _ in range(1000):
        token = form.format(encode("".join(chance.choices(alphabet, k=length))))
        assert re.fullmatch(r"(\S+=)?\[redacted: [\w ]+\]", redact(token)), token


def test_each_row_has_an_example():
    in_context = " ".join(form.replace("§", template) for form, template in AFTER_OTHER_TEXT)
    for kind, _, pattern in TOKENS:
        examples = EXAMPLES.get(kind, in_context).replace("|", "")
        assert re.search(pattern, made_up(examples)), pattern


@pytest.mark.parametrize(
    "text",
    [
        "hf_hub_download_with_a_very_long_name npm_config_registry_of_the_current_project",
        "re_compiled_patternsforallthelanguages src/hooks/usedebouncedwindowsizestat",
        "ssh://averylongnameofadeploymentaccount@a.example pk.<a22> sha256:<h64>@a",
        "self._auth = defaultOAuth2Settings; use_auth=enableOAuth2Everywhere",
        '"auth": "RequiresAuthenticatedUser"',
        "napi_create_threadsafe_function_with_a_context_and_a_finalizer_for_the_queue",
        "hvs.some_long_attribute_name_of_an_object",
        "MyApplicationServiceName.Models.CustomerOrderHistoryRepository",
        "cache-key-<h32> sha256:<h64> <h32>-us-east-1",
        "https://discord.com/api/webhooks/ID/TOKEN",
    ],
)
def test_a_name_that_resembles_a_token_stays(text):
    assert redact(made_up(text)) == made_up(text)


@pytest.mark.parametrize(("form", "template"), AFTER_OTHER_TEXT)
def test_a_credential_is_known_by_the_text_before_it(form, template):
    secret = made_up(template)
    shown = redact(form.replace("§", secret))
    assert secret[-12:] not in shown and shown.startswith(form.partition("§")[0] + "[redacted: ")
    assert redact(shown) == shown
