"""Check that a command loses its password, and nothing else. `§` stands for the password."""

import re

import pytest

from chronicler.redaction import redact

COMMANDS = r"""
mysql -u ann -p§ shop
mysqldump -h db -P 3306 -uann -p§ shop > dump.sql
mariadb --password=§ shop
smbclient //files/share § -U ann
smbclient -U ann //files/share § -c ls
neo4j-admin dbms set-initial-password §
grafana-cli admin reset-admin-password §
wp config create --dbname=shop --dbpass=§
ngrok config add-authtoken §
wp user update ann --user_pass=§
dotnet user-secrets set Db:Password §
aws configure set aws_secret_access_key §
ansible-playbook -e ansible_become_pass=§ site.yml
echo § | sudo --prompt= -S id
mysqladmin -u root password §
mongosh --host db -u ann -p § shop
mongodump --password § --out dump
redis-cli -h db -p 6379 -a § ping
redis-cli -h db AUTH ann §
redis-server --requirepass §
sqlcmd -S db -U sa -P § -Q "select 1"
sqlplus ann/§@db:1521/shop
sqlplus -s ann/§ as sysdba
sqlldr ann/§ control=a.ctl
sqlldr USERID=ann/§ control=a.ctl
rman target sys/§
rman target / catalog ann/§@db
rman TARGET=sys/§@db
expdp ann/§@db directory=dumps
influx -username ann -password §
rabbitmqctl add_user ann §
mosquitto_pub -p 1883 -u ann -P § -t a
etcdctl --user ann:§ get a
curl -u ann:§ https://a.example
curl -sSu ann:§ https://a.example
curl -uann:§ https://a.example
curl https://a.example -H "Accept: a b" --user=ann@a.example:§
curl --cert me.p12:§ https://a.example
wget --user ann --password § https://a.example
http -a ann:§ GET a.example
ab -n 10 -A ann:§ http://a.example/
lftp -u ann,§ a.example
ncftpput -u ann -p § a.example
svn co --username ann --password § a
twine upload -u ann -p § dist/a.whl
sshpass -p § ssh -p 22 ann@host
sshpass -v -p§ scp -p a host:
plink -P 22 -pw § host
ssh-keygen -t ed25519 -N § -f a
xfreerdp /u:ann /p:§ /v:host -grab-keyboard
psexec -u ann -p § cmd
ipmitool -H bmc -U ann -P § power on
snmpwalk -v3 -a SHA -A § host
ldapsearch -x -D cn=ann -w § -b dc=a
slappasswd -s §
smbclient //host/a -U ann%§
net user ann § /add
NET USER ann § /ADD
NET USE Z: \\host\a /USER:ann §
net use Z: \\host\a /user:ann §
nmcli dev wifi connect home password §
wpa_passphrase home §
docker login -u ann -p § registry.example
docker --config dir login -p=§
podman login --password § registry.example
az login --service-principal -u app -p § --tenant a
helm registry login -u ann -p § registry.example
skopeo copy --src-creds ann:§ a b
argocd login host --password §
kubectl -n a create secret generic db --from-literal=user=ann --from-literal=db=§
kubectl create secret docker-registry regcred --docker-password=§
kubectl config set-credentials ann --token §
aws rds create-db-instance --master-user-password §
gcloud sql users create ann --password §
az keyvault secret set --name a --value §
gh secret set A --body §
mc alias set a http://host ann § --api S3v4
keytool -list -keystore a.jks -storepass § -keypass §
openssl pkcs12 -export -passout pass:§ -in a.pem
openssl enc -aes-256-cbc -k § -in a
openssl passwd -6 §
gpg --batch --passphrase § -c a
security add-generic-password -a ann -s a -w §
security unlock-keychain -p § build.keychain
security import a.p12 -P § -k build.keychain
security set-key-partition-list -S apple: -k § build.keychain
signtool sign /f a.pfx /p § -v a.exe
certutil -importpfx -p § a.pfx
rclone config create a sftp pass § --obscure
npm config set //a.example/:_authToken §
ConvertTo-SecureString § -AsPlainText -Force
pk12util -i a.p12 -W §
vault login §
vault login -method=userpass username=ann password=§
vault operator unseal §
bao operator unseal §
htpasswd -bc .htpasswd ann §
htpasswd -nbB ann §
mosquitto_passwd -b file ann §
useradd -m -p § ann
zip -r -P § a.zip a
7z x -p§ a.7z
echo § | sudo -S apt update
echo §|sudo -k -u root -S id
printf '%s\n' § | sudo -S id
sudo -S id <<< §
echo ann:§ | sudo chpasswd
echo § | passwd --stdin ann
echo § | htpasswd -i file ann
echo § | gpg --batch --passphrase-fd 0 -d a
echo -n § | docker login -u ann --password-stdin
docker login -u ann --password-stdin <<< §
printf § | docker secret create db -
echo § | gh auth login --with-token
""".strip().split("\n")


def hides_only(form, secret):
    found = []
    shown = redact(form.replace("§", secret), (), found)
    assert re.sub(r"\[redacted: \w+\]", "§", shown) == form
    assert {each.value for each in found} == {secret}
    assert redact(shown) == shown


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_loses_its_password(command):
    hides_only(command, "swordfish")
    hides_only(command, "Zq7!x#4&k9")
    hides_only(command.replace("§", "'§'"), "two; w0rds|$")
    hides_only(command.replace("§", '"§"'), "it's (b)")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_found_in_other_text(command):
    for place in (
        "sudo env A=b /usr/local/bin/¶ && ls -p a",
        "docker exec -it db ¶\nls -p a",
        "Run `¶` and then `ls -p a`.",
        "x=$(¶); ls",
        '{"command":"cd a\\n¶","why":"b c"}',
        'ssh -p 22 host "¶" && echo "done"',
    ):
        if '"' not in command:
            hides_only(place.replace("¶", command), "swordfish")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_variable_or_a_placeholder_stays(command):
    for value in ("$DB_PASS", '"${pw}"', "<password>", "****", '"$(cat a)"', "YOUR_PASSWORD"):
        text = command.replace("§", value)
        assert redact(text) == text


@pytest.mark.parametrize(
    "form",
    [
        "curl \\\n  -X POST \\\n  -u 'ann:§' \\\n  https://a.example",
        "docker login `\n  -u ann `\n  -p §",
        r'{"command": "curl \\\n  -u \"ann:§\" https://a.example"}',
        r'{"command": "mysql -p\"§\" shop"}',
        'run(["mysql", "-u", "ann", "-p§", "shop"])',
        "run(['docker', 'login', '-p', '§'])",
        'test: ["CMD","redis-cli","-a","§","ping"]',
        'run([\n    "sshpass",\n    "-p",\n    "§",\n])',
        r'"C:\Program Files\MySQL\bin\mysql.exe" -u ann -p§',
        "$ /opt/tools/sqlcmd -P §",
        "mysql -p§<dump.sql",
        "SQLCMD -S db -P §",
        "SQLCMD.EXE -S db -P §",
        "Get sshpass, as sshpass is the sshpass way: sshpass -p § ssh a",
        "curl -d '{\n  1\n}' -u ann:§ a",
        "echo § | ssh host 'sudo -S id'",
        "echo ann:§ | docker exec -i a chpasswd",
        "curl 2>/dev/null -u ann:§ a",
        "I ran mysql -u ann -p§.",
        "curl -d 'user=ann&password=§&a=b' a",
        "mount -t cifs //a/b /c -o user=ann,pass=§,ro",
        "sh -c 'echo \"§\" | sudo -S id'",
        'echo "ann:§" | chpasswd',
        r"printf '§\n' | sudo -S id",
        "docker exec dind docker login -p §",
        "docker exec mysql mysql -p§ mysql",
    ],
)
def test_a_command_is_written_in_many_ways(form):
    hides_only(form, "swordfish")


def test_a_password_is_hidden_whole_if_it_has_its_own_quote_or_dollar():
    hides_only("mysql -p'§' shop", r"ab'\''cd")
    hides_only("mysql -p'§' shop", "$ecret1")
    hides_only("sshpass -p § ssh a", "1234")


@pytest.mark.parametrize(
    "text",
    r"""
mysql -P 3306 -u ann -p shop
mysql -P3306 --protocol=tcp --port=3306 -p
docker run --name mongo -p 27017:27017 mongo
docker run --name login -p 80 nginx
docker run mysql -p3306:3306
ssh -p 22 host; mkdir -p a; psql -p 5432
sshpass -e ssh -p 2222 host
sshpass -f file ssh -p 2222 host
redis-cli -p 6379 ping
mongosh -u ann -p --host db
curl -u ann https://a.example:8080/b
curl -b cookies.txt a && docker run -u 1000:1000 a
find /var/lib/mysql -print; find . -name mysql -prune
mysql -e 'select 1' | grep -pattern
ssh-keygen -N '' -f a
ssh-keygen -N "" -f a
htpasswd -c .htpasswd ann
echo hello | sudo tee a
echo y | sudo apt install -S a
cat file | docker login --password-stdin
openssl rsa -passin env:A -in a.pem
sqlplus / as sysdba
smbclient //files/share -U ann -c ls
smbclient -L //files -U ann
Use smbclient //files/share to list it with -c
dotnet user-secrets set Db:Host localhost
aws configure set region eu-west-1
kubectl create secret generic a --from-literal=region=eu-west-1 --from-literal=ENV=production
sqlplus /nolog @scripts/a.sql
Use RMAN backup/restore for this
rman target / cmdfile scripts/backup.rman
run("sshpass -p " + password + " ssh a"); run("mysql -p"+password+" shop")
Run htpasswd -b to create the file
So -6 means that openssl passwd generates hashes
vault login -method=oidc role=admin
Run vault login first, with -method.
The sshpass -p option is unsafe, as is curl -u user:password.
security find-generic-password -s a -w
kubectl create configmap a --from-literal=mode=fast
""".strip().split("\n"),
)
def test_a_command_without_a_password_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("command", ["wandb login --relogin §", "cargo login §"])
def test_a_login_loses_its_token(command):
    hides_only(command, "3fa9c07be" * 4)
    assert "redacted" not in redact(command.replace("§", "first"))


def test_a_password_that_is_typed_twice_is_found_as_one_value():
    hides_only(r'echo -e "§\n§" | passwd ann', "swordfish")
    hides_only(r"printf '§\n§\n' | smbpasswd -s -a ann", "swordfish")
