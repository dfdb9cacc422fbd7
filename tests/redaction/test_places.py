"""Check connection strings, SQL, login files and cookies. `§` stands for the secret."""

import pytest

from chronicler.redaction import redact


def hides_only(form, secret, kind="password"):
    shown = redact(form.replace("§", secret))
    assert shown == form.replace("§", f"[redacted: {kind}]")
    assert redact(shown) == shown


@pytest.mark.parametrize("secret", ["swordfish", "Zq7x_4k9"])
@pytest.mark.parametrize(
    "form",
    [
        "CREATE USER 'ann'@'%' IDENTIFIED BY '§';",
        "alter user ann identified with mysql_native_password by '§'",
        "CREATE USER ann\n  IDENTIFIED BY § DEFAULT TABLESPACE users;",
        "create user ann identified by §;",
        r'{"sql": "GRANT ALL ON a.* TO ann IDENTIFIED BY \"§\""}',
        "CREATE ROLE ann LOGIN PASSWORD '§';",
        "alter user ann with encrypted password '§';",
        "CREATE LOGIN ann WITH PASSWORD = N'§';",
        "create login ann with password = N'§';",
        "alter role ann password E'§';",
        "Set Password For 'ann'@'%' = '§';",
        "create user ann identified\n  by '§';",
        "Acl Setuser ann on >§",
        "SET PASSWORD FOR 'ann'@'%' = '§';",
        "SET PASSWORD = PASSWORD('§');",
        "Server=db;Database=shop;User Id=ann;Password=§;Encrypt=true",
        '"Data Source=db; User ID=ann; Password=§"',
        "DRIVER={ODBC Driver 18};SERVER=db;UID=ann;PWD=§",
        "Pwd=§;Server=db",
        "Data Source = db; Password = §;",
        "MYSQL_PWD=§ mysql",
        "SSHPASS='§' sshpass -e ssh a",
        "REDISCLI_AUTH=§ redis-cli",
        'db.createUser({user: "ann", pwd: "§"})',
        "port 6379\nrequirepass §",
        'db.auth("ann","§")',
        r'{"command": "mongosh --eval \'db.changeUserPassword(\"ann\", \"§\")\'"}',
        "requests.get(url, auth=('ann', '§'))",
        'HTTPBasicAuth(user, "§")',
        'smtp.login("ann@a.example", "§")',
        'new NetworkCredential("ann", "§", "CORP")',
        'DriverManager.getConnection(url, "ann", "§");',
        "new PDO('mysql:host=db;dbname=shop', 'ann', '§');",
        'mysqli_connect("db", "ann", "§", "shop");',
        "CONNECT ann/§@db",
        "sqlplus /nolog <<END\nconnect ann/§@db:1521/shop\nEND",
        "SQL> conn sys/§ as sysdba",
        "SQL> connect ann/§\nConnected.",
        "db2 connect to shop user ann using §",
        "127.0.0.1:6379> AUTH §\nOK",
        "db:6379[1]> auth ann §",
        "db:6379> ACL SETUSER ann on >§ ~* +@all",
        "db:6380> AUTH §",
        "redis-cli auth §",
        "redis-cli AUTH ann '§' && ls",
        "ACL SETUSER ann on >§ ~* +@all",
        "redis-cli acl setuser ann on '>§' '>§' >/dev/null",
        "masterauth §",
        'expect "assword:"\nsend "§\\r"',
        'expect {\n  "*?assword*" { send -- "§\\n"; exp_continue }\n}',
        r"""expect -c "spawn ssh a; expect \"assword for ann: \"; send \"§\r\"; interact" """,
        r'{"content": "expect \"passphrase\"\nsleep 1\nsend \"§\\r\"\n"}',
        "+child.expect('Password:')\n+child.sendline('§')",
        "git config --global sendemail.smtpPass §",
        'git -C a config credential.https://a.example.password "§" && git push',
        "git config set github.token §",
        "ansible_ssh_pass: §",
        "const p = process.env.DB_PASSWORD || '§';",
        '<property name="hibernate.connection.password" value="§"/>',
        '<add key="SmtpPassword" value="§" />',
        "jdbc:sqlserver://db:1433;user=ann;password=§;",
        "jdbc:mysql://db/shop?user=ann&password=§&ssl=true",
        "http://nas/login.cgi?user=ann&passwd=§&next=home",
        "jdbc:oracle:thin:ann/§@db:1521:shop",
        'psql "host=db user=ann password=§ dbname=shop"',
        "dbname=shop password='§'",
        'sql.Open("mysql", "ann:§@tcp(db:3306)/shop")',
        "machine a.example login ann password §",
        "machine a.example\n  login ann\n  password §\nmachine b",
        "     1\tmachine nas\n     2\tlogin ann\n     3\tpassword §\n",
        "+machine a.example\n+password §\n+login ann",
        r'printf "machine a.example\nlogin ann\npassword §\n" > .netrc',
        "default login ann password §",
        "db.example:5432:shop:ann:§\n*:*:*:bob:§",
        "echo 'db:7000:*:ann:§' >> ~/.pgpass",
    ],
)
def test_a_password_is_known_by_its_place(form, secret):
    hides_only(form, secret)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("Server=db;Password=§;Port=5", "a b,c&d)e"),
        ("Server=db;PWD={§};Port=5", "a;b}}c"),
        ('Server=db;Password="§";Port=5', "a;b"),
        ("CREATE USER ann IDENTIFIED BY '§';", "it''s me"),
        ("ann:§@tcp(db)/shop", "p@ss:w"),
        ('{"pwd": "§"}', "Zq7x_4k9"),
        ("db:5432:shop:ann:§", r"a\:b"),
    ],
)
def test_a_password_may_have_the_separators_of_its_place(form, secret):
    hides_only(form, secret)


def test_the_key_of_an_azure_account_is_redacted():
    form = "AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net"
    hides_only(form, "Sy7q+m2X/" * 9 + "abcde==", "key")


@pytest.mark.parametrize("secret", ["abc123xyz", "s%3ASy7qLm2XcSy7.qLm2Xc"])
@pytest.mark.parametrize(
    "form",
    [
        "> Cookie: theme=dark; sessionid=§; lang=en-GB; csrftoken=§",
        "set-cookie: _app_session=§; Expires=Wed, 21 Oct 2026 07:28:00 GMT; Path=/; HttpOnly",
        "Set-Cookie: a=b; Expires=Wed, 21 Oct 2026 07:28:00 GMT; Secure, SID=§",
        "curl -H 'Cookie: SID=§' a",
        "curl -b 'theme=dark; sid=§' a",
        "curl --cookie session=§ a",
        r"{\"Cookie\": \"auth=§\"}",
        "'set-cookie': [\n  'sid=§; Path=/'",
        'get(url, cookies={"theme": "dark", "sessionid": "§"})',
        'document.cookie = "remember_me=§";',
        'Cookie: a={"b":1}; flag; c=1,2; d="e f"; sid=§',
        "Cookie: flag; sid=§",
        r"Set-Cookie: a=b; Path=/\r\nSet-Cookie: sid=§; Path=/",
        "HTTP_COOKIE=sid=§",
        "a.example\tFALSE\t/\tTRUE\t0\tsessionid\t§",
    ],
)
def test_a_session_cookie_is_redacted(form, secret):
    hides_only(form, secret, "cookie")


@pytest.mark.parametrize("form", ["AUTH §\nPING", "AUTH ann §", r"printf 'AUTH §\r\n' | nc a 6379"])
def test_a_redis_login_without_a_prompt_is_known_by_its_password(form):
    hides_only(form, "Zq7x_4k9")


def test_a_random_cookie_is_redacted_under_any_name():
    hides_only("Cookie: d=§; theme=dark", "Sy7qLm2Xc" * 3, "cookie")


@pytest.mark.parametrize(
    "text",
    [
        "A row is identified by 'id', and a user is identified by name\n",
        "CREATE USER ann IDENTIFIED BY '${PASSWORD}'; ALTER USER b IDENTIFIED BY RANDOM PASSWORD;",
        "Server=db;User Id=ann;Password={0};\nServer=db;Pwd=<password>;\nhost=a password=$pw",
        "connect(host=host, user=user, password=password)",
        'db.auth("ann", passwordPrompt()); smtp.login(user, password); auth=("ann", "<password>")',
        'app.auth("google", "popup"); auth = ("basic", "digest", "none"); t.login("a", b, "c")',
        "connect client/server pairs\nCONNECT a.example:443 HTTP/1.1\nconnect read/write\n",
        "CONNECT ann/&secret@db\nconnect / as sysdba\nWe connect to it as user ann using TLS.",
        '<input name="password" value="" /><add key="PasswordLength" value="12" />',
        "ansible_ssh_pass: '{{ vault_pass }}'\nansible_become_pass: !vault |",
        '{"pwd": "/srv/app2", "user": "ann"}\nOLDPWD=/srv\npwd: "build"',
        '"%s:%s@tcp(%s)/shop"',
        'expect "password:"\nsend "$pw\\r"\nexpect "Password changed"\nsend "exit\\r"',
        'if (!form["password"]) res.send("Missing\\n")',
        "git config core.askPass ksshaskpass; git config --get user.password | wc",
        "git config user.password\ngit config user.password $PW; git config --unset a.token b",
        "AUTH LOGIN\nAUTH failed\nAUTH via OAuth2\nAUTH error 40100001\nACL SETUSER a on > out",
        "The default login and password are on the label.",
        "On this machine the password expires\n",
        "ann:x:5432:5432:Ann:/home/ann:/bin/sh\nfe80:1:5432:abcd:ef01:2345\na.py:12:if:a:b",
        "hostname:port:database:username:password in .pgpass",
        "Cookie: theme=dark; lang=en-GB; _ga=GA1.2.1234567890.1234567890; sidebar=collapsed",
        "Set-Cookie: sessionid=deleted; Domain=a.example; Max-Age=0",
        "Cookie: sessionid=$SESSION; sid=<id>; auth={token}; logged_in=yes",
    ],
)
def test_text_that_resembles_such_a_place_stays(text):
    assert redact(text) == text
