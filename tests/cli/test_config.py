"""Test the config file, the default folders, the `config` command and the help texts."""

import re
import stat
import tomllib
from pathlib import Path

import msgspec
import pytest

from chronicler import __version__
from chronicler.cli import _MODULES
from chronicler.errors import UsageError
from chronicler.settings import Settings, documentation
from chronicler.settings.config import Options, default_archive, default_roots
from tests.support.sessions import document, session, talk

DOCS = Path(__file__).parents[2] / "docs"


def test_config_prints_the_effective_settings_as_valid_toml(world):
    world.configure(thoughts=True, noise=['a "quoted"\nline'])
    printed = world.run("config", "--archive", "there", "--root", "..").stdout
    settings = msgspec.convert(tomllib.loads(printed), Settings)
    assert (settings.thoughts, settings.noise) == (True, ('a "quoted"\nline',))
    assert (settings.archive, settings.roots) == (str(world.home / "there"), (str(world.root),))


def test_init_writes_the_config_file_but_never_overwrites_one(world):
    places = ["--archive", world.archive, "--root", world.home]
    world.env["CHRONICLER_CONFIG"] = str(path := world.root / "new/config.toml")
    assert "no such config file" in world.run("config", status=2).stderr
    world.run("config", "--init", *places)
    assert Options(path, {}).load().archive == str(world.archive)
    assert "exists" in world.run("config", "--init", *places, status=2).stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("thoughts = 'yes'", ["`thoughts`", "true or false"]),
        ("thougts = true", ["`thougts`", "Did you mean `thoughts`?"]),
        ("min_characters = -1", ["`min_characters`", "0 or more"]),
        ("noise = ['']", ["`noise`", "non-empty"]),
        ("umask = '999'", ["`umask`", "octal"]),
        ("umask = 27", ["`umask`", "octal"]),
        ("timezone = '../x'", ["`timezone`", "Europe/Rome"]),
        ("scan_interval = nan", ["`scan_interval`", "above 0"]),
        ("roots = '~'", ["`roots`", "list"]),
        ("archive = ~/chats", ["not valid TOML", "line 1"]),
    ],
)
def test_a_wrong_setting_is_refused_with_the_file_the_key_and_what_is_allowed(world, line, words):
    world.config.write_text(line + "\n")
    error = world.run("sync", status=2).stderr
    assert all(word in error for word in [str(world.config), *words]), error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_file_saved_on_windows_is_read(world, encoding):
    world.config.write_text(
        world.config.read_text() + "thoughts = true\n", encoding, newline="\r\n"
    )
    assert Options(world.config, {}).load().thoughts


def test_relative_paths_in_the_file_start_at_its_folder(world):
    world.configure(archive="chats", roots=["~/code"])
    settings = Options(world.config, {}).load()
    assert settings.archive == str(world.config.parent / "chats")
    assert settings.roots == (str(Path.home() / "code"),)


def test_the_default_roots_are_those_that_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    assert default_roots(tmp_path / "missing") == [str(Path.home()), str(tmp_path)]


def test_the_default_archive_prefers_an_existing_one_and_passes_over_other_folders(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    workspace, own = tmp_path / "workspace", tmp_path / "data/chronicler/chats"
    assert default_archive(workspace) == own
    (workspace / "chats").mkdir(parents=True)
    assert default_archive(workspace) == workspace / "chats"
    (workspace / "chats/app.py").touch()
    assert default_archive(workspace) == own
    (own / "other").mkdir(parents=True)
    with pytest.raises(UsageError, match="holds other files"):
        default_archive(workspace)
    (workspace / "chats/session-1.json").write_bytes(document(*talk("a")))
    assert default_archive(workspace) == workspace / "chats"
    (own / ".chronicler").mkdir()
    assert default_archive(workspace) == own


@pytest.mark.parametrize(
    ("umask", "folders", "files"), [("077", 0o700, 0o600), ("027", 0o750, 0o640)]
)
def test_the_archive_is_private_unless_the_umask_says_otherwise(world, umask, folders, files):
    world.configure(umask=umask)
    for word in "ab":
        world.write(session(word))
        world.run("sync")
    paths = [world.archive, *world.archive.rglob("*")]
    assert {(p.is_dir(), stat.S_IMODE(p.stat().st_mode)) for p in paths} == {
        (True, folders),
        (False, files),
    }
    assert (world.archive / ".gitignore").read_text() == "*\n"


def test_the_version_is_printed(world):
    assert world.run("--version").stdout == f"chronicler {__version__}\n"


@pytest.mark.parametrize("command", _MODULES)
def test_each_command_has_help_with_examples_and_a_place_in_the_manual(world, command):
    # A new Python also shows that the command's module can be imported by itself.
    text = world.run(command, "--help", fresh=True).stdout
    assert f"  chronicler {command}" in text.partition("Example")[2]
    manual = (DOCS / "commands.md").read_text()
    assert all(
        word in manual for word in [f"`{command}", *re.findall(r"^  .{0,4}(--[a-z-]+)", text, re.M)]
    )


@pytest.mark.parametrize("group", [(), ("service",), ("meaning",)])
def test_no_summary_in_a_list_of_commands_is_cut_short(world, group):
    commands = world.run(*group, "--help").stdout.partition("Commands:")[2]
    assert commands and "..." not in commands


def test_the_reference_has_each_setting_as_the_schema_describes_it():
    reference = (DOCS / "settings.md").read_text()
    for key in Settings.__struct_fields__:
        assert re.search(rf"\| `{key}` \|.*\| {re.escape(documentation(key)[0])} \|", reference), (
            key
        )
