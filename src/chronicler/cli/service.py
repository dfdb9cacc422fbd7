"""The `service` commands install and remove the daemon's systemd unit or launchd agent."""

import typer

from chronicler.api.sync import create_archive
from chronicler.cli import output
from chronicler.cli.common import command, load
from chronicler.daemon.instance import daemon_report, own_report
from chronicler.errors import ChroniclerError
from chronicler.service import manager
from chronicler.settings import toml_file
from chronicler.settings.config import Options

service_command = typer.Typer(
    help="""Run the daemon in the background, under systemd or launchd.

    \b
    Examples:
      chronicler service install
      chronicler service uninstall
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)


@service_command.command()
@command
def install(options: Options) -> None:
    """Install the daemon as a service, and start it.

    The service is a systemd user unit, or on macOS a launchd agent. The roots and the archive are
    written into the config file, so that every command uses them. Run this command again after you
    upgrade chronicler.

    \b
    Examples:
      chronicler service install
      chronicler service install --archive ~/chats --root ~ --root /mnt/synced
    """
    settings = load(options, missing_ok=True)
    service = manager.for_this_system()
    service.require()
    daemon = daemon_report(settings.archive)
    if daemon is not None and not service.owns(daemon):
        raise ChroniclerError(
            f"`chronicler watch` (pid {daemon.get('pid')}) is already using the archive "
            f"{settings.archive}",
            "Stop that process, and then run this command again.",
        )
    create_archive(settings)
    toml_file.save_roots_and_archive(options.path, settings)
    service.install(options.path, lambda: own_report(settings.archive))
    short = output.home_relative
    output.say("The service is running, and starts at each login.")
    output.say(f"  Roots     {', '.join(map(short, settings.roots))}")
    output.say(f"  Archive   {short(settings.archive)}")
    output.say(f"  Settings  {short(str(options.path))}")
    if options.path != Options(None, {}).path:
        setting = f"CHRONICLER_CONFIG={output.quote(str(options.path))}"
        output.say(f"For the other commands to use these settings, export {setting}")
    if service.can_linger():
        output.say("It stops when you log out. To keep it running, run `loginctl enable-linger`.")
    output.say("`chronicler status` shows how it is doing.")


@service_command.command()
@command
def uninstall(options: Options) -> None:
    """Stop and remove the service. The archive and the settings are kept.

    \b
    Example:
      chronicler service uninstall
    """
    if manager.for_this_system().uninstall():
        output.say("The service is removed. The archive and the settings are where they were.")
    else:
        output.say("The service is not installed.")
