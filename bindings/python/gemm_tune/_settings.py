"""An engine's settings, and a sweep that keeps to them."""

import json
import os
import subprocess
from datetime import timedelta
from typing import Any, NamedTuple

from ._command import INVALID_INPUT, launcher


class Settings(NamedTuple):
    """What is `None` comes from the environment."""

    device: int | None
    database: str | None
    cache: str | None
    precision: str | None
    pin: str | None
    tune_on_first_use: timedelta | None
    note_wanted: bool

    def sweep(self, device: int, flags: list[str]) -> list[dict[str, Any]]:
        """Runs the command, whose workers can crash on a bad kernel without harm to this process."""
        given = {"GEMM_TUNE_DB": self.database, "GEMM_TUNE_CACHE": self.cache, "GEMM_TUNE_PRECISION": self.precision}
        environment = os.environ | {name: value for name, value in given.items() if value is not None}
        command = [*launcher(as_child=True), "sweep", "--json", f"--device={device}", *flags]
        ended = subprocess.run(
            command, check=False, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
        if ended.returncode != 0:
            cause = ended.stderr.partition("error: ")[2].partition("\n\n")[0].strip()
            kind = ValueError if ended.returncode == INVALID_INPUT else RuntimeError
            raise kind(cause or f"the sweep ended with status {ended.returncode}: {ended.stderr.strip()}")
        rows: list[dict[str, Any]] = json.loads(ended.stdout)
        return rows


def duration(name: str, seconds: float) -> timedelta:
    if not 0 < seconds <= timedelta(weeks=1).total_seconds():
        raise ValueError(f"{name} is {seconds}, but must be a number of seconds above 0 and up to a week")
    return timedelta(seconds=float(seconds))


def absolute(path: str | os.PathLike[str] | None) -> str | None:
    """The program may change its working folder later."""
    return None if path is None else os.path.abspath(path)
