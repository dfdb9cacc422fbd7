"""Run code in a process that dies, as if by SIGKILL, just before its nth change to the disk."""

import os
import traceback
import warnings

KILLED = 9


def dying_at(step, work):
    """Returns whether it was killed before the work was done."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the child uses no thread of ours
        child = os.fork()
    if child:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, KILLED)
        return status == KILLED
    steps = iter(range(step))

    def dying(call):
        def counted(*args, **kwargs):
            if next(steps, None) is None:
                os._exit(KILLED)
            return call(*args, **kwargs)

        return counted

    for name in ("replace", "rename", "link", "fsync", "utime", "unlink"):
        setattr(os, name, dying(getattr(os, name)))
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
