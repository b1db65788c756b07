"""The `gemm-tune` command, in this process or in another."""

import os
import signal
import sys
from typing import NoReturn

from . import _native


def launcher() -> list[str]:
    """The words that start this very package as the command, whatever lies in the working folder."""
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return [sys.executable, "-c", f"import sys; sys.path[0] = {home!a}; from gemm_tune._command import main; main()"]


def main() -> NoReturn:
    # Python's own handler would not run until the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(launcher(), sys.argv[1:]))
