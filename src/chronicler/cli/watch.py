"""The `watch` command runs the daemon in the foreground."""

from msgspec import convert

from chronicler import logs
from chronicler.cli import progress
from chronicler.cli.common import command, load
from chronicler.daemon.first_scan import FirstScanListener
from chronicler.daemon.main import Daemon
from chronicler.errors import ChroniclerError, UsageError, as_problem
from chronicler.service.notify import is_launchd_agent
from chronicler.settings import Settings
from chronicler.settings.config import Options


@command
def watch_command(options: Options) -> int:
    """Archive all conversations, and then each change as it happens.

    This command is the daemon, and runs until it is stopped. After Ctrl-C or SIGTERM it finishes
    the queued work and exits. SIGHUP makes it reload the settings.

    \b
    Examples:
      chronicler watch
      chronicler watch --root ~ --root /mnt/synced --archive ~/chats
    """
    flags = {key: value for key, value in options.overrides.items() if key.startswith("log_")}
    if is_launchd_agent():  # launchd keeps standard error in a file that nothing shortens.
        logs.standard_error_filters.append(lambda _: False)
    # An error in the config file must be logged too, so logging starts with the flags alone.
    logs.configure(convert(flags, Settings), to_file=True, knows_archive=False)
    try:
        settings = load(options)
        logs.configure(settings, to_file=True)
        if progress.replaces_log_lines(options, settings):
            with progress.WatchProgress(options, settings).shown() as bar:
                Daemon(options, settings, bar).run()
        else:
            Daemon(options, settings, FirstScanListener()).run()
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        logs.log.error("daemon.failed", error=str(problem), remedy=problem.remedy)
        # launchd restarts the daemon after any status but 0, which cannot mend a wrong setting.
        return 0 if is_launchd_agent() and isinstance(problem, UsageError) else problem.exit_status
    return 0
