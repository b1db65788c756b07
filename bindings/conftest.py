"""What the tests of all the bindings share. `scripts/test` prepares the machine and runs them."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")).resolve()


class Sandbox:
    """A folder with a database of its own, and programs run in it."""

    built = TARGET / "debug"
    # Debian's own Python, with its NumPy, and pyclblast.
    debian_python = TARGET / "venv/debian/bin/python"

    def __init__(self, folder):
        self.folder = folder
        self.database = folder / "tuning.db"

    def attempt(self, *words, input=None, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        words = [str(word) for word in words]
        return subprocess.run(
            words, check=False, input=input, cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def run(self, *words, **variables):
        """What a program prints, which must succeed with no warning of ours."""
        ended = self.attempt(*words, **variables)
        assert ended.returncode == 0 and "gemm-tune:" not in ended.stderr, ended.stdout + ended.stderr
        return ended.stdout

    def compile(self, source, *flags):
        program = self.folder / source.stem
        self.run("cc", "-O2", "-Wall", "-Wextra", "-Werror", source, "-o", program, *flags)
        return program

    def exports(self, library):
        return {line.split()[-1] for line in self.run("nm", "--dynamic", "--defined-only", library).splitlines()}

    def store_winner(self, problem, config):
        """Makes a config the winner of a problem on the first device, however slow it is."""
        self.run(self.built / "gemm-tune", "sweep", "--shapes", problem, "--max-configs=1", "--budget=20m")
        with closing(sqlite3.connect(self.database)) as connection, connection:
            connection.execute("UPDATE trial SET config = ?", [config])

    def wanted(self):
        """The problems that have run untuned on the device, which only our code can have noted."""
        if not self.database.exists():
            return set()
        with closing(sqlite3.connect(self.database)) as connection:
            return {problem for (problem,) in connection.execute("SELECT problem FROM wanted")}


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    sandbox = Sandbox(tmp_path)
    for name in ["GEMM_TUNE_DEVICE", "GEMM_TUNE_PRECISION"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GEMM_TUNE_DB", str(sandbox.database))
    monkeypatch.setenv("GEMM_TUNE_CACHE", str(TARGET / "tmp/kernels"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return sandbox
