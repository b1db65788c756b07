"""The `gemm-tune` command, in this process or in another."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

from . import _native

# The exit status for a wrong flag. A command that is started `as_child` gives it for any invalid input.
INVALID_INPUT = 2


def launcher(*, as_child: bool = False) -> list[str]:
    """The words that start this very package as the command, whatever lies in the working folder.

    A command that is started `as_child` ends when this process does.
    """
    home, parent = os.path.dirname(os.path.dirname(os.path.abspath(__file__))), os.getpid() if as_child else None
    program = f"import sys; sys.path[0] = {home!a}; from gemm_tune._command import main; main({parent})"
    return [sys.executable, "-c", program]


def main(parent: int | None = None) -> NoReturn:
    # Python's own handler would not run until the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if parent is not None:
        threading.Thread(target=_end_with, args=(parent, os.getppid()), daemon=True).start()
    status, is_invalid = _native.run_command(launcher(), sys.argv[1:])
    sys.exit(INVALID_INPUT if is_invalid and parent is not None else status)


def _end_with(parent: int, starter: int) -> None:
    """Ends this process once it is an orphan. Its workers then find their pipes closed, and end too.

    `starter` is not `parent` if a wrapper script stands between them, or if `parent` has ended already.
    """
    while os.getppid() == starter and (starter == parent or _is_running(parent)):
        time.sleep(0.1)
    os._exit(1)


def _is_running(process: int) -> bool:
    try:
        # On Windows, any signal would end it.
        if os.name == "posix":
            os.kill(process, 0)
    except OSError:
        return False
    return True
