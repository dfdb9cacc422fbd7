"""The `watch` command runs the daemon in the foreground."""

from msgspec import convert

from chronicler import logs
from chronicler.cli.common import command, load
from chronicler.daemon.main import Daemon
from chronicler.errors import ChroniclerError, as_problem
from chronicler.settings import Settings
from chronicler.settings.config import Options


@command
def watch_command(options: Options) -> int:
    """Catch up, then archive each change as it happens.

    SIGHUP reloads the settings. SIGTERM or Ctrl-C finishes the queue and exits.

    \b
    Examples:
      chronicler watch
      chronicler watch --root ~ --root /mnt/synced --archive ~/chats
    """
    flags = {key: value for key, value in options.overrides.items() if key.startswith("log_")}
    logs.configure(convert(flags, Settings), to_file=True)  # until the settings are known
    try:
        settings = load(options)
        logs.configure(settings, to_file=True)
        Daemon(options, settings).run()
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        logs.log.error("daemon.failed", error=str(problem), remedy=problem.remedy)
        return problem.exit_status
    return 0
