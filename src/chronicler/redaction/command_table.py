"""List the commands that take a secret as an argument or on their standard input.

The patterns here are matched against the outline of a command's arguments, which `shell` makes. In
an outline, only spaces separate the arguments, and `QUOTE` stands for any quotation mark.
"""

from typing import NamedTuple

from chronicler.redaction.shell import QUOTE

_Q = f"{QUOTE}*+"
_ANY = "[^ ]++"
_WORD = f"(?!{_Q}-){_ANY}"
"""This pattern matches an argument that is not an option."""
_OPTIONS = f"(?: ++{_Q}-{_ANY})*"
_END = f"{_Q} *+$"
_USER = "[^ :]{0,200}+:"
_SMB_USER = "[^ %]{1,200}+%"
_SECRET_NAME = r"(?i:[\w.-]{0,60}?(?:pass|pwd?|secret|token|key|credentials?)(?:word|wd|phrase)?)"
_PLAIN_NAME = r"(?i:[\w.-]*?(?:user|name|host|port|region|email)|(?:\w*_)?env(?:ironment)?)"


class Command(NamedTuple):
    """Where some commands take a secret."""

    names: str
    """The names of the programs in lower case, separated by spaces."""
    arguments: list[str]
    """Patterns whose one group is a secret."""
    subcommand: str = ""
    """A pattern for the subcommand, if the row concerns only that."""
    kind: str = "password"
    piped_to: str = ""
    """A pattern for the next command of the pipeline, if the row concerns only that."""


def _option(names: str, before: str = "", secret: str = _ANY) -> str:
    """Match an option's value in `-p x`, `-px`, `--name x` and `--name=x`.

    `names` has alternatives separated by `|`. Only the part of the value after `before` is secret.
    """
    separator = f"(?:{_Q} ++(?!{_Q}-)|=|(?<=[ {QUOTE}]-[A-Za-z]))"
    return f" {_Q}(?:{names}){separator}{_Q}{before}({secret})"


def _separate(names: str, before: str = "") -> str:
    """Match an option's value in `-name x` and `-name=x` only."""
    return f" {_Q}(?:{names})(?:{_Q} ++(?!{_Q}-)|=){_Q}{before}({_ANY})"


def _attached(names: str) -> str:
    """Match an option's value in `-px` only, for a program that prompts after a lone `-p`."""
    return f" {_Q}(?:{names})({_ANY})"


def _operand(position: int, before: str = "") -> str:
    """Match the argument at `position`, counted from 1, among those that are not options."""
    skipped = f"{_OPTIONS} ++{_WORD}" * (position - 1)
    return f"^{skipped}{_OPTIONS} ++(?!{_Q}-){_Q}{before}({_ANY})"


def _last(option: str, operands: int) -> str:
    """Match the last argument, after this many to three operands, if the command has `option`."""
    others = f"(?:{_OPTIONS} ++(?!to |is ){_WORD}){{{operands},3}}"
    return f"^(?=.*? {option} ){others} ++({_ANY}){_END}"


def _input(names: str, condition: str = "", before: str = "") -> list[Command]:
    """Describe programs that read a secret from `echo … |` or `<<<`, if `condition` follows."""
    prefix = r"""(?:(?:sudo|ssh|sshpass|env|docker|kubectl) [^\n|;&]{0,200}?(?<=[ "']))?"""
    program = rf"{prefix}(?:\S{{0,99}}/)?(?:{names.replace(' ', '|')})\b{condition}"
    return [
        Command("echo printf", [f" {_Q}{before}({_ANY}) *+$"], piped_to=program),
        Command(names, [f"^{condition}.*?<<< *+{_Q}{before}({_ANY})"]),
    ]


_PASSWORD = _separate("--password")
_P = [_option("-p"), _PASSWORD]
_LATER = r"(?:[^\n|;&]|\\\n){0,300}? "
"""This pattern skips other arguments, up to the option that makes a program read its input."""
_HTTP_FIELD = r"(?:[^ ]{0,500}?&)?(?i:pass(?:word|wd)?|pwd)="
_ORACLE_LOGIN = rf"[A-Za-z][\w$#]{{0,60}}/({QUOTE}[^{QUOTE}]++|[^ @/]++(?!/))"
_VAULT_TOKEN = r"(?:token=|(?![\w-]++=)(?=[^ ]{8}))"
"""This pattern rules out a field such as `role=admin`, and a short word of a sentence."""

COMMANDS = [
    # Databases and queues
    Command(
        "mysql mysqldump mysqladmin mysqlimport mysqlshow mysqlcheck mysqlpump mysqlslap mysqlsh "
        "mysqlbinlog mysql_upgrade mariadb mariadb-dump mariadb-admin mariadb-import mariadb-check "
        "mariadb-backup mariabackup xtrabackup mycli",
        [_attached("-p|--password=")],
    ),
    Command("mysqladmin mariadb-admin", [f" password ++({_WORD}){_END}"]),
    Command(
        "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop "
        "mongofiles cqlsh cypher-shell beeline mydumper myloader",
        _P,
    ),
    Command(
        "redis-cli valkey-cli keydb-cli redis-benchmark",
        [_option("-a|--pass"), f" (?i:auth)(?: ++{_WORD})? ++({_WORD}){_END}"],
    ),
    Command("redis-cli valkey-cli redis-server", [_separate("(?:--)?(?:requirepass|masterauth)")]),
    Command("sqlcmd bcp osql isql tsql", [_option("-P")]),
    Command("sqlplus sqlldr expdp impdp", [f" {_Q}(?i:userid=)?{_Q}{_ORACLE_LOGIN}"]),
    Command("rman", [f" {_Q}(?i:target|catalog|auxiliary){_Q}[ =]++{_Q}{_ORACLE_LOGIN}"]),
    Command("clickhouse-client clickhouse influx nodetool", [_separate("--?password|-pw")]),
    Command("neo4j-admin", [_operand(1)], "(?:dbms )?set-initial-password"),
    Command("rabbitmqctl", [_operand(2)], "add_user|change_password|authenticate_user"),
    Command("mosquitto_pub mosquitto_sub", [_option("-P|--pw")]),
    Command("etcdctl", [_option("--user", _USER), _PASSWORD]),
    # HTTP and file transfer
    Command(
        "curl",
        [
            _option("-[sSkLfiIv]{0,6}[uU]|--user|--proxy-user", _USER),
            _attached(f"-[sSkLfiIv]{{1,6}}u{_USER}"),
            _option("-u|--user", secret=rf"[\w-]{{20,}}+(?=:{_Q}(?: |$))"),
            _option("-E|--cert", "[^ :]{2,200}+:"),
            _separate("--pass|--proxy-pass|--tlspassword|--oauth2-bearer"),
            _option("-[dF]|--data[a-z-]*+|--form", _HTTP_FIELD, "[^ &]++"),
        ],
    ),
    Command("curl ab", [_option("-b|--cookie|-C")], kind="cookie"),
    Command("wget wget2", [_separate("--(?:http-|ftp-|proxy-)?passw(?:or)?d")]),
    Command("http https xh xhs httpie", [_option("-a|--auth", _USER)]),
    Command("ab", [_option("-A|-P", _USER)]),
    Command("lftp", [_option("-u|--user", "[^ ,]{1,200}+,"), _PASSWORD]),
    Command("ncftp ncftpget ncftpput", [_option("-p")]),
    Command("svn", [_PASSWORD]),
    Command("twine", _P),
    Command("rclone", [_separate("pass|--[a-z]{2,9}-pass")]),
    Command("npm pnpm yarn", [f"(?:_authToken|_password) ++({_ANY})"], "config set", "token"),
    # Remote logins and directories
    Command("sshpass", [f"^(?: ++-[ve]| ++-P ++{_ANY})* *{_option('-p')}"]),
    Command("plink pscp psftp putty", [_separate("-pw")]),
    Command("ssh-keygen", [_option("-[q]?[NP]")]),
    Command("xfreerdp xfreerdp3 wlfreerdp cmdkey", [_attached("/p:|/pass:")]),
    Command("rdesktop psexec", [_separate("-p")]),
    Command("ipmitool", [_option("-P")]),
    Command("snmpget snmpwalk snmpset snmpbulkwalk", [_option("-A|-X")]),
    Command(
        "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd ldapcompare ldapmodrdn",
        [_option("-x?w")],
    ),
    Command("ldappasswd slappasswd", [_option("-s|-a")]),
    Command("smbclient rpcclient smbmap smbget net", [_option("-U|--user", _SMB_USER), _PASSWORD]),
    Command("smbclient", [rf" {_Q}(?://|\\\\){_ANY} ++({_WORD})(?: ++-|{_END})"]),
    Command("mount", [_option("-o", "(?:[^ ]{0,500}?,)?pass(?:word)?=", "[^ ,]++")]),
    Command("net", [f"^ ++{_WORD} ++((?![/*]){_ANY})(?: ++/{_ANY})*{_END}"], "user|USER"),
    Command(
        "net",
        [rf"\\\\{_ANY}(?: ++/{_ANY})* ++((?![/*]){_ANY})(?: ++/{_ANY})*{_END}"],
        "use|USE",
    ),
    Command("nmcli", [_separate(r"password|wifi-sec\.psk|802-11-wireless-security\.psk")]),
    Command("wpa_passphrase", [_operand(2) + _END]),
    # Containers and clouds
    Command("docker podman nerdctl buildah skopeo oras oc cf az", _P, "(?:acr )?login"),
    Command("helm crane regctl", _P, "(?:registry|auth) login|repo add"),
    Command("skopeo podman buildah", [_separate("--(?:src-|dest-)?creds", _USER)]),
    Command("argocd", [_PASSWORD]),
    Command(
        "kubectl oc",
        [
            _separate("--docker-password"),
            _separate("--from-literal", rf"(?!{_PLAIN_NAME}=)[\w.-]++="),
        ],
        "create secret",
    ),
    Command("kubectl oc", [_separate("--password|--token")]),
    Command("aws", [_separate("--(?:master-user-)?password|--secret-string")]),
    Command("aws", [f"aws_(?:secret_access_key|session_token) ++({_ANY})"], "configure set", "key"),
    Command("az gcloud", [_separate("--(?:admin-|root-)?password")]),
    Command("az", [_separate("--value")], "keyvault secret set", "secret"),
    Command("gh", [_option("-b|--body")], "secret set", "secret"),
    Command("mc", [_operand(4)], "alias set", "secret"),
    # Applications
    Command("dotnet", [f" {_Q}[\\w:]{{0,99}}?{_SECRET_NAME}{_Q} ++({_WORD})"], "user-secrets set"),
    Command("ngrok", [_operand(1)], "config add-authtoken|authtoken", "token"),
    Command("wandb cargo", [_operand(1, r"(?=[\w-]{32})")], "login", "token"),
    Command("grafana-cli", [_operand(1)], "admin reset-admin-password"),
    Command("wp", [_separate("--(?:db|user_)pass|--admin_password")]),
    Command("ansible ansible-playbook", [rf"ansible_[a-z]{{3,9}}_pass(?:word)?=({_ANY})"]),
    # Key stores, encryption and accounts
    Command("keytool jarsigner", [_separate("-(?:src|dest)?(?:store|key)pass|-new")]),
    Command(
        "openssl apksigner",
        [_separate(r"-[\w-]{0,20}pass[a-z]{0,4}", "pass:"), _separate("-k")],
    ),
    Command(
        "openssl",
        [f"^(?: ++-(?:salt|in) ++{_ANY}| ++-(?!salt|in){_ANY})* ++({_WORD}){_END}"],
        "passwd",
    ),
    Command("gpg gpg2", [_separate("--passphrase")]),
    Command("security", [_option("-w")], "add-(?:generic|internet)-password"),
    Command("security", [_option("-p")], "(?:unlock|create)-keychain"),
    Command("security", [_option("-P")], "import"),
    Command("security", [_option("-k")], "set-key-partition-list"),
    Command("signtool", [_separate("/p")]),
    Command("certutil", [_separate("-p")], "-importpfx|-importPFX"),
    Command("convertto-securestring", [_operand(1) + "(?=.*? -AsPlainText)"]),
    Command("pk12util", [_option("-W|-K")]),
    Command("vault bao", [_operand(1, _VAULT_TOKEN)], "login", "token"),
    Command("vault bao", [_operand(1)], "operator unseal", "key"),
    Command("vault bao", [f" {_Q}{_SECRET_NAME}=(?!@)({_ANY})"], "login|write|kv put"),
    Command("htpasswd", [_last("-[A-Za-z]*b[A-Za-z]*", 1)]),
    Command("mosquitto_passwd", [_last("-b", 2)]),
    Command("useradd usermod", _P),
    Command("zip unzip", [_option("-[a-z]{0,4}P"), _PASSWORD]),
    Command("7z 7za 7zz 7zr rar unrar", [_attached("-h?p(?!-(?: |$))")]),
    # Standard input
    *_input("sudo", r"(?: +-\S{1,60}(?: (?!-)\S{1,60})?){0,4}? +(?:-[a-zA-Z]{0,3}S|--stdin)"),
    *_input("chpasswd", before=_USER),
    *_input("passwd smbpasswd kinit cryptsetup su"),
    *_input("htpasswd", rf"{_LATER}-[A-Za-z]*i"),
    *_input("gpg gpg2", f"{_LATER}--passphrase-fd"),
    *_input("docker podman nerdctl buildah skopeo oras helm crane", f"{_LATER}--password-stdin"),
    *_input("docker podman", " secret create"),
    *_input("gh", f"(?: secret set|{_LATER}--with-token)"),
]
