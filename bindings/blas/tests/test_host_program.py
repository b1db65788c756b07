"""libgemmtune_blas leaves the process as it found it. The scenarios are those of process.c."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
STATE = ["signal_handlers", "signals_that_it_waits_for", "environment_and_locale", "children_ignored", "no_path"]
ARITHMETIC = ["a_mode_that_has_ended", "no_false_exception", "factors_of_one", "extremes_of_the_other_routines"]
LIMITS = ["little_memory", "no_new_threads"]


@pytest.fixture
def run(sandbox):
    """Runs a scenario with empty caches, and gives its standard error. The program has no BLAS but ours and `flags`."""

    def run(scenario, *flags, **variables):
        own = [f"-I{HERE.parent / 'include'}", f"-L{sandbox.built}", f"-Wl,-rpath,{sandbox.built},--no-as-needed"]
        program = sandbox.compile(HERE / "process.c", *own, "-lgemmtune_blas", *flags, "-lm")
        caches = {name: sandbox.folder / "cache" for name in ["GEMM_TUNE_CACHE", "POCL_CACHE_DIR"]}
        ended = sandbox.attempt(program, scenario, **caches, **variables)
        assert (ended.returncode, ended.stdout) == (0, "passed\n"), ended.stderr
        return ended.stderr

    return run


@pytest.mark.parametrize(
    "scenario", STATE + ARITHMETIC + LIMITS + ["a_small_call_starts_no_thread", "one_thread_allowed"]
)
def test_on_the_host_backend(sandbox, run, scenario):
    assert run(scenario) == "" and not (sandbox.folder / "cache").exists()


@pytest.mark.parametrize("scenario", STATE + ARITHMETIC)
def test_on_a_named_cpu_device(sandbox, run, scenario):
    assert run(scenario, GEMM_TUNE_DEVICE=0) == "" and sandbox.wanted()


@pytest.mark.parametrize("scenario", LIMITS)
def test_a_named_device_that_the_limits_rule_out_gives_way(run, scenario):
    assert run(scenario, GEMM_TUNE_DEVICE=0).count("warning: a call will run on the host") == 1


@pytest.mark.parametrize("device", ["", "0"])
def test_the_original_answers_what_only_it_knows(run, device):
    assert run("extensions", "-l:libopenblas.so.0", GEMM_TUNE_DEVICE=device) == ""
