"""Check that imports follow the order of the layers in docs/development.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import chronicler

SOURCE = Path(chronicler.__file__).parent
LAYERS = [
    *("cli", "mcp", "api", "daemon", "writer", "reader", "clients", "transcript", "search"),
    *("projects", "archive", "redaction", "service", "logs", "log_lines", "settings"),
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


@pytest.mark.parametrize("front_end", ["cli", "mcp"])
def test_a_front_end_has_no_lock_sql_or_client(front_end):
    modules = SOURCE.glob(f"{front_end}/*.py")
    used = {name[name[0] == "chronicler"] for path in modules for name in imports(path)}
    assert not used & {"sqlite3", "fcntl", "archive", "clients", "writer", "search"}


def test_only_the_writer_imports_the_code_that_writes_the_index():
    users = {position(p)[0] for p in MODULES for name in imports(p) if "index_writer" in name}
    assert users == {"writer"}


def test_only_the_daemon_has_threads_or_processes():
    libraries = {"threading", "multiprocessing", "watchdog"}
    users = {position(p)[0] for p in MODULES for name in imports(p) if name[0] in libraries}
    assert users == {"daemon"}


def test_only_the_server_imports_its_sdk():
    users = {
        position(p)[0] for p in MODULES for name in imports(p) if name[0] in ("mcp", "pydantic")
    }
    assert users == {"mcp"}


def test_the_package_alone_imports_nothing_of_ours():
    script = "import sys, chronicler; print([m for m in sys.modules if 'chronicler.' in m])"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"
