"""Check that imports follow the order of the layers in docs/development.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import chronicler
from chronicler import writer

SOURCE = Path(chronicler.__file__).parent
LAYERS = [
    *("cli", "mcp", "browse", "api", "daemon", "writer", "reader", "meaning", "clients"),
    *("transcript", "search", "projects", "archive", "redaction", "service", "logs"),
    *("log_lines", "settings"),
]
MODULES = [path for path in sorted(SOURCE.rglob("*.py")) if not path.match("chronicler/__*")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def position(path):
    return path.relative_to(SOURCE).with_suffix("").parts


def rank(layer):
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def test_imports_point_down():
    assert {position(path)[0] for path in MODULES if len(position(path)) > 1} <= set(LAYERS)
    assert not [
        (path, name)
        for path in MODULES
        for name in imports(path)
        if name[0] == "chronicler" and rank(name[1]) < rank(position(path)[0])
    ]


@pytest.mark.parametrize(
    "client", [path.parent.name for path in SOURCE.glob("clients/*/__init__.py")]
)
def test_only_the_registry_imports_a_client(client):
    wanted = ["chronicler", "clients", client]
    users = {position(p)[:2] for p in MODULES for name in imports(p) if name[:3] == wanted}
    assert users == {("clients", "__init__"), ("clients", client)}


@pytest.mark.parametrize("front_end", ["cli", "mcp", "browse"])
def test_a_front_end_has_no_lock_sql_or_client(front_end):
    modules = SOURCE.glob(f"{front_end}/*.py")
    used = {name[name[0] == "chronicler"] for path in modules for name in imports(path)}
    assert not used & {"sqlite3", "fcntl", "archive", "clients", "writer", "search"}


def test_only_the_writer_imports_the_code_that_writes_the_index():
    users = {position(p)[0] for p in MODULES for name in imports(p) if "index_writer" in name}
    assert users == {"writer"}


def calls(path):
    """Yield the text of each call in a module, such as `os.stat(path)`."""
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return (ast.unparse(node) for node in nodes if isinstance(node, ast.Call))


def test_other_packages_use_only_the_public_names_of_the_writer():
    used = {
        ".".join(name[2:])
        for path in MODULES
        for name in imports(path)
        if position(path)[0] != "writer" and name[:2] == ["chronicler", "writer"]
    }
    assert used and used <= set(writer.__all__)


def test_the_writer_keeps_its_store_and_lock_to_itself(world):
    attributes = vars(writer.Writer(world.chronicle.settings))
    assert {name for name in attributes if name[0] != "_"} == {"root", "scope", "settings"}
    lock = ["chronicler", "archive", "lock"]
    users = {position(p) for p in MODULES for name in imports(p) if name[:3] == lock}
    assert users == {("writer", "store")}
    outside = [path for path in MODULES if position(path)[0] != "writer"]
    assert not [path for path in outside if re.search(r"\bwriter\._", path.read_text())]


def test_only_the_writer_changes_the_ledger_or_the_tombstones():
    change = re.compile(r"[\w.]*(ledger\.(put|commit|compact|blank_\w+)|tombstones\.add)\(")
    assert {position(p)[0] for p in MODULES if any(map(change.match, calls(p)))} == {"writer"}


def test_the_reader_never_writes():
    write = re.compile(
        r"os\.(open|write|rename|replace|remove|unlink|link|mkdir|makedirs|rmdir|utime|truncate)\("
        r"|files\.(write|created|replace|remove|discard|set_permissions)\("
        r"|shutil\.(copy|move|rmtree)|fcntl\.|.*\.(write_bytes|write_text|unlink|touch)\("
        r"|(files\.opened|open)\(.*(O_WRONLY|O_RDWR|'[wax]b?'|'rb?\+)"
    )
    assert any(map(write.match, calls(SOURCE / "writer/store.py")))
    modules = SOURCE.glob("reader/**/*.py")
    assert not [call for path in modules for call in calls(path) if write.match(call)]


def test_the_commands_that_only_read_do_not_load_the_writer():
    modules = ", ".join(f"chronicler.api.{name}" for name in ("list", "read", "search", "stats"))
    script = f"import sys, {modules}; print('chronicler.writer' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


def test_only_the_daemon_and_the_browser_have_threads_or_processes():
    """The one exception is the thread in which `mounts.ask` waits for a disk that may hang."""
    libraries = {"threading", "multiprocessing", "watchdog"}
    modules = [path for path in MODULES if position(path) != ("projects", "mounts")]
    users = {position(p)[0] for p in modules for name in imports(p) if name[0] in libraries}
    assert users == {"daemon", "browse"}


def test_only_the_server_imports_its_sdk():
    users = {
        position(p)[0] for p in MODULES for name in imports(p) if name[0] in ("mcp", "pydantic")
    }
    assert users == {"mcp"}


def test_the_browser_takes_only_the_chronicle_and_its_types_from_the_api():
    names = [name for path in SOURCE.glob("browse/*.py") for name in imports(path)]
    used = {name[-1] for name in names if name[:2] == ["chronicler", "api"]}
    assert used == {"Chronicle", "Filters", "Hit", "Launch", "Listing", "Prompt", "ResumePlan"}


def test_only_the_browser_imports_textual(world):
    users = {position(p)[0] for p in MODULES for name in imports(p) if name[0] == "textual"}
    assert users == {"browse"}
    # `--help` and the shell's completion load the module of every command.
    env = world.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = world.run("--help", env=env, fresh=True).stderr
    assert "chronicler.cli.filters" in imported and "textual" not in imported


def test_the_package_alone_imports_nothing_of_ours():
    script = "import sys, chronicler; print([m for m in sys.modules if 'chronicler.' in m])"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_only_the_download_of_a_model_imports_a_client_for_the_network():
    libraries = {"huggingface_hub", "http", "httpx", "requests", "ssl"}
    users = {position(p) for p in MODULES for name in imports(p) if name[0] in libraries}
    assert users == {("meaning", "download")}
