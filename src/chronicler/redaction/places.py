"""Find a password by its place in a URL, a connection string, SQL, a call or a login file."""

import re
from typing import NamedTuple

from chronicler.redaction.spans import MARKER_START, Span
from chronicler.redaction.values import is_placeholder


class Place(NamedTuple):
    """A syntax that holds a password."""

    hint: str
    """The pattern is tried only on a text that has this, which `hints` searches for."""
    pattern: str
    """The last group that takes part in a match is the password."""
    context: str = ""
    """A pattern that must occur near the match, on the same line."""
    kind: str = "password"


_CONTEXT_LENGTH = 200
_QUOTED = r"""\\?'((?:[^'\\\n]|''|\\[^'\n]){1,200})\\?'|\\?"([^"\n]{1,200}?)\\?\""""
_SHELL_VALUE = rf"""(?:{_QUOTED}|([^\s"'`;\\]{{1,200}}))"""

_URL_HINT = r":\\?/\\?/"
_URL = re.compile(
    r""":\\?/\\?/[^\s:/"'<>\[]{0,200}+:(?!\d{1,5}[?#]|\$[{(]|\$[A-Z_]{1,99}@|\{)"""
    r"""([^\s/"<>]{1,200}|(?!\d{1,5}\\?/)[^\s"<>@]{1,200}+(?<![/=]))(?=@[\w\[])"""
)

_IDENTIFIED = (
    r"(?i:identified(?: with \S{1,40})?\s{1,20}(?:by|as(?= '))(?: password| values)?)\s{1,20}"
    # Oracle needs no quotes, but a sentence also says that something is identified by a word.
    rf"(?:{_QUOTED}|(?!RANDOM)([\w$#]{{1,99}}+)(?=;|\s++[A-Z]{{4}}|\n|$))"
)
_SQL_ACCOUNT = r"(?i:\b(?:create|alter) (?:user|role)|\bgrant .* to |\bconnect to )|IDENTIFIED"
_PGPASS = (
    r"""(?:(?<![^\s"'`+])|(?<=\\n))[\w.*/-]{{1,253}}+:(?:{port}|\*):[A-Za-z_*][\w-]{{0,62}}+"""
    r""":[A-Za-z_*][\w.@-]{{0,62}}+:((?:[^\s:"'`\\]|\\[:\\]){{1,200}})(?![^\s"'`\\])"""
)
_POSTGRES_PORT = r"\d?[56]4\d\d|6543|2506\d|26257"

_SQL = [
    Place("IDENTIFIED", _IDENTIFIED, _SQL_ACCOUNT),
    Place(r"(?i)identified\s+(?:by|with|as ')", _IDENTIFIED, _SQL_ACCOUNT + r"|'@'|by '.*';"),
]

_ARGUMENT = r"""(?:\\?"[^"\n]{0,200}+"|\\?'[^'\n]{0,200}+'|[\w$.]{1,60}+),\s{0,40}+"""
"""This pattern matches a string or a variable in a call, with the comma after it."""
_SECOND_ARGUMENT = rf"\(\s{{0,40}}+{_ARGUMENT}(?:{_QUOTED})"
_THIRD_ARGUMENT = rf"\(\s{{0,40}}+{_ARGUMENT}{_ARGUMENT}(?:{_QUOTED})"
_ORACLE_USER = r"(?i:conn(?:ect)?) [A-Za-z][\w$#]{0,60}+/"
_ORACLE_PASSWORD = rf"""(?:{_QUOTED}|([^\s"'`@/;&]{{1,200}}+))"""

_CALLS = [
    Place(r"db\.auth\(", rf"db\.auth{_SECOND_ARGUMENT}"),
    Place(r"auth=\(", rf"auth={_SECOND_ARGUMENT}(?=\))"),
    Place(r"Auth\(", f"(?:Basic|Digest)Auth{_SECOND_ARGUMENT}"),
    Place(r"\.login\(", rf"\.login{_SECOND_ARGUMENT}(?=\))"),
    Place("NetworkCredential", f"NetworkCredential{_SECOND_ARGUMENT}"),
    Place("getConnection", f"getConnection{_THIRD_ARGUMENT}"),
    Place(r"PDO\(", f"PDO{_THIRD_ARGUMENT}"),
    Place("mysql", f"(?:mysqli?_connect|new mysqli){_THIRD_ARGUMENT}"),
]
"""These functions take a password by its position."""

_CONNECT = [
    # SQL*Plus. Without a database, a role or a prompt, `connect a/b` may be part of a sentence.
    Place(
        r"(?i)conn(?:ect)? \S+/",
        rf"{_ORACLE_USER}{_ORACLE_PASSWORD}(?=@|(?i: as sys))",
    ),
    Place("SQL> ", f"SQL> {_ORACLE_USER}{_ORACLE_PASSWORD}"),
    # Db2
    Place(
        "(?i)connect to ",
        rf"(?i:connect to \w{{1,60}} user \S{{1,60}} using) {_SHELL_VALUE}",
    ),
]

# Docker and npm store `user:password` in Base64, which has a digit or padding, unlike a name.
_ENCODED_LOGIN = Place(
    "auth",
    r"""(?:"auth\\?": ?\\?"|(?<![\w.])_auth ?= ?"?)"""
    r"(?=[A-Za-z+/]*+[\d=])([A-Za-z0-9+/]{14,}+=*)(?![\w.(-])",
)

_REDIS_USER = r"(?: [\w.-]{1,99})?"
_REDIS_ACL = Place(
    "(?i)setuser",
    r""">(?:(?<= >)([^\s"'`]{1,200})|(?<=\W'>)([^'\n]{1,200})'|(?<=\W">)([^"\n]{1,200}?)\\?")""",
    "(?i:acl setuser) ",
)
_REDIS_AUTH = [
    Place("-cli [aA]", rf"(?:redis|valkey)-cli (?i:auth){_REDIS_USER} {_SHELL_VALUE}"),
    Place("masterauth", rf"(?m:^)masterauth +{_SHELL_VALUE}"),
    # Other protocols and logs have lines such as `AUTH failed`, so this needs a digit and a letter.
    Place(
        "AUTH ",
        rf"""AUTH(?<![^\n"'`]AUTH){_REDIS_USER} (?=\S{{0,99}}\d)(?=[^\s\\]{{0,99}}[a-z])"""
        r"""([^\s"'`\\]{8,200}+)(?![^\r\n"'`\\])""",
    ),
]

_REDIS_PROMPT = r":\d{4,5}(?:\[\d\d?\])?> "
_WITH_COLONS = [
    Place(rf":(?:{_POSTGRES_PORT}|\*):", _PGPASS.format(port=_POSTGRES_PORT)),
    # Go's MySQL driver, and Oracle's JDBC driver
    Place(
        r"@(?:tcp|unix)\(",
        r""":(?<=\w:)(?!//)([^\s"'`:=][^\s"'`]{0,99}?)@(?:tcp|unix)\(""",
    ),
    Place(":oracle:", r":oracle:(?:thin|oci):\w{1,60}/([^\s@]{1,200})@"),
    # The prompt of redis-cli
    Place(_REDIS_PROMPT, rf"{_REDIS_PROMPT}(?i:auth){_REDIS_USER} (\S++)(?m:$)"),
    # This webhook's secret is too short for `tokens`.
    Place("zapier", r"zapier\.com/hooks/\w{1,9}/(\d+/\w+)", kind="Zapier webhook"),
]

_SQL_PASSWORD = rf"(?i:password(?: for \S{{1,99}} ?= ?| ?= ?| ?\(| ))[NE]?(?=\\?')(?:{_QUOTED})"
_SQL_PASSWORD_CONTEXT = (
    r"(?i:\b(?:create|alter) (?:user|role|login)\b|\bset password\b)"
    r"|PASSWORD ?\(|(?:WITH|LOGIN|ENCRYPTED) PASSWORD"
)
_EQUALS = r"=(?:(?<=(?i:password)=)|(?<=(?i:pwd)=))"
"""This pattern matches the `=` of a password's field. Starting with a literal makes it quick."""
_FIELD = r"(?i:server|data source|database|initial catalog|user ?id|uid|user(?:name)?|dsn|host)"
_LIBPQ_FIELD = r"\b(?:host|hostaddr|port|dbname|user|sslmode)=[^\s,;]++"
_GAP = r"(?>(?:\s|\\[nt]){1,40})(?:(?:[+-]|\d{1,6}[\t:])\s{0,40}+)?"
"""This pattern matches white space, and any prefix that a diff or a listing gives to a line."""
_NETRC_FIELD = rf"{_GAP}(?:login|account|port){_GAP}(?!and\b|or\b)[^\s\\]{{1,200}}+"
_NETRC_HOST = rf"machine{_GAP}[^\s\\]{{1,253}}+"
_NETRC_PASSWORD = (
    rf"""{_GAP}password{_GAP}(?:"([^"\n]{{1,200}})"|([^\s"'`\\]{{1,200}}+))"""
    r"""(?=[ \t]*+(?:[\n"'`\\>#]|$|(?:login|account|machine|port|default)\b))"""
)
_EXPECTED_PROMPT = (
    r"""ass(?:word|phrase)(?:[^\n:"]{0,60}+:|(?=[*"'\\]))"""
    r"""(?:\\[nt]|[\s*?"'\\;{})+]|sleep [\d.]{1,9}){1,60}"""
)
"""This pattern matches a prompt for a password in an expect script, up to the next command."""
_GIT_SECRET_KEY = r"""\S{1,200}\.(?i:(?:smtp)?pass|\w{0,20}(?:password|token|secret))["']?"""

_NEAR_NAMES = [
    # ADO.NET, ODBC and JDBC, whose fields end at a semicolon
    Place(
        "(?i)password=|pwd=",
        rf"""{_EQUALS}(?:\{{(?!\w+\}})((?:[^}}\n]|\}}\}}){{1,200}})\}}|(?:{_QUOTED})(?=;)"""
        r"""|([^\s;"'`{][^;"'`\n]{0,99}+)(?=;)|((?:[^\s;"'`\\<]|\\(?![n"])){1,200}))""",
        rf"\b{_FIELD}=[^;\n]{{1,200}}+; ?(?:[\w ]{{1,30}}=[^;\n]{{0,200}}+; ?){{0,9}}"
        rf"(?i:password|pwd)=|(?i:password|pwd)=[^;\n]{{1,200}}+; ?{_FIELD}=",
    ),
    Place(
        "assword = ",
        r"""assword = ([^\s;"'`][^;"'`\n]{0,99}+)""",
        r"(?i:data source|initial catalog|user id) = ",
    ),
    # Variables and fields whose names say too little for `named`
    Place("_PWD=", rf"(?:SQL|DB|ROOT|ADMIN|REDIS)_PWD={_SHELL_VALUE}"),
    Place("PASS=", rf"(?:SSH|DB|PG|SQL|ROOT|ADMIN|SMTP|FTP)PASS={_SHELL_VALUE}"),
    Place("CLI_AUTH=", f"CLI_AUTH={_SHELL_VALUE}"),
    Place(
        "pwd",
        rf"""pwd\\?["']?: ?(?:{_QUOTED})""",
        r"\buser(?:name)?\b|pwd\W{3,6}(?<![/~.])[A-Za-z]*+[\d!@#][^\s/]{4}",
    ),
    Place("changeUserPassword", f"changeUserPassword{_SECOND_ARGUMENT}"),
    Place("ansible_", rf"ansible_[a-z]{{3,9}}_pass(?:=|: )(?!!|\{{){_SHELL_VALUE}"),
    # The default of a variable in JavaScript, and a setting in XML
    Place(r"process\.env", rf"_(?:PASSWORD|PASS|SECRET) (?:\|\||\?\?) (?:{_QUOTED})"),
    Place(" value=", rf"""(?i:password)\\?["'] value=(?:{_QUOTED})"""),
    # The answer to a prompt, in expect and in pexpect
    Place(
        "send[ l]",
        rf"""{_EXPECTED_PROMPT}(?:send(?: -[hs-]){{0,2}} (?:\\?["'])?(?![$\[-])"""
        rf"""([^\n"]{{1,200}}?)\\{{1,2}}[rn]|\w{{1,40}}\.sendline\((?:{_QUOTED}))""",
    ),
    Place(
        " config ",
        r"git(?: -C \S{1,200})? config(?: set| --(?!get|unset)[a-z-]{1,20}){0,3}"
        rf" {_GIT_SECRET_KEY} (?![|&<>#)]){_SHELL_VALUE}",
    ),
    # redis.conf
    Place("requirepass", rf"(?m:^)requirepass +{_SHELL_VALUE}"),
    # The query of a URL
    Place("(?i)passw(?:or)?d=|pwd=", r"""[?&](?i:password|passwd|pwd)=([^\s&#"'`\\<)]{1,200})"""),
    # libpq, whose fields end at a space
    Place(
        "password=",
        rf"""password=(?:{_QUOTED}|([^\s"'`\\]{{1,200}}+)(?<![,;)]))""",
        rf"{_LIBPQ_FIELD} password=|password=[^\s,;]++ {_LIBPQ_FIELD}",
    ),
    # SQL: `CREATE ROLE … PASSWORD '…'`, `SET PASSWORD … = '…'` and `PASSWORD('…')`
    Place(r"(?i)password(?:[ =(]+[NE]?\\?'| for )", _SQL_PASSWORD, _SQL_PASSWORD_CONTEXT),
    # .netrc
    Place(
        r"login\W",
        rf"(?:{_NETRC_HOST}|default)(?:{_NETRC_FIELD}){{1,3}}{_NETRC_PASSWORD}",
    ),
    Place(r"machine\W", rf"machine{_GAP}[\w-]{{1,63}}+\.[\w.-]++{_NETRC_PASSWORD}"),
    # .pgpass with any port, if the text names that file
    Place("pgpass", _PGPASS.format(port=r"\d{2,5}")),
]

_PLACES = [
    *_SQL,
    *_CONNECT,
    _ENCODED_LOGIN,
    *_REDIS_AUTH,
    _REDIS_ACL,
    *_CALLS,
    *_NEAR_NAMES,
    *_WITH_COLONS,
]
HINTS = [_URL_HINT, *(place.hint for place in _PLACES)]


def find(text: str, hints: set[str]) -> list[Span]:
    """Return the span of each password. `hints` are those that the text has."""
    spans: list[Span] = []
    if _URL_HINT in hints:
        spans += [(*url.span(1), "password") for url in _URL.finditer(text)]
    for place in _PLACES:
        if place.hint in hints:
            spans += _passwords(text, place)
    return spans


def _passwords(text: str, place: Place) -> list[Span]:
    spans = []
    for match in re.finditer(place.pattern, text):
        start, end = match.span(match.lastindex or 0)
        if MARKER_START in text[start : end + 1]:
            continue
        if is_placeholder(text[start:end], is_literal=text[start - 1] == "'"):
            continue
        if not place.context or re.search(place.context, _surroundings(match)):
            spans.append((start, end, place.kind))
    return spans


def _surroundings(match: re.Match[str]) -> str:
    """Return a match with the text before it, and with the start of the rest of its line."""
    text = match.string
    before = text[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
    after = text[match.end() : match.end() + 30]
    return before.rpartition("\n")[2] + match[0] + after.partition("\n")[0]
