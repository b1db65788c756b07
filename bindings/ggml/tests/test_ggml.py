"""The backend in programs on ggml, against ggml's own CPU backend. `scripts/test --all` builds ggml."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TARGET

HERE = Path(__file__).parent
SOURCE, GGML = TARGET / "tmp/llama.cpp/vendor/llama.cpp", TARGET / "tmp/ggml/bin"
BUILD = HERE.parents[2] / "scripts/build-ggml"
LIBRARY = TARGET / "debug/libggml-gemmtune.so"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    subprocess.run([BUILD, SOURCE, "--prebuilt", LIBRARY.parent], check=True)
    ggml = [f"-I{SOURCE}/ggml/include", f"-L{GGML}", f"-Wl,-rpath,{GGML}", "-lggml", "-lggml-base", "-lggml-cpu", "-lm"]
    for name in ["decoder", "scenarios"]:
        subprocess.run(["cc", "-O1", "-Wall", "-Werror", HERE / f"{name}.c", "-o", folder / name, *ggml], check=True)
    return folder


@pytest.fixture
def run(programs, sandbox):
    def attempt(program, *words, **variables):
        variables = {"GGML_BACKEND_PATH": LIBRARY, "GEMM_TUNE_DEVICE": 0} | variables
        ended = sandbox.attempt(programs / program, *words, **variables)
        assert ended.returncode == 0 and "gemm-tune: warning" not in ended.stderr, ended.stderr
        return ended

    return attempt


@pytest.mark.parametrize(
    ("words", "launches"), [("q4_K llama flash", 24), ("f16 qwen flash", 31), ("q8_0 qwen plain", 30)]
)
def test_a_decoder_stays_on_the_device_and_gives_the_cpus_logits(run, sandbox, words, launches):
    ended = run("decoder", *words.split(), GEMM_TUNE_LOG="debug")
    error, splits = ended.stdout.split()
    assert float(error) < 4e-3 and splits == "1"
    # The prompt, and one graph for all the tokens after it.
    [_, token] = re.findall(r"runs as (\d+) launches", ended.stderr)
    assert int(token) == launches
    assert any("expr=silu(residual)*" in problem for problem in sandbox.wanted())
    assert any(re.match(r"rows .*rope=64.* scatter", problem) for problem in sandbox.wanted())


@pytest.mark.parametrize("weights", ["q4_K", "f16"])
def test_a_mixture_of_experts_stays_on_the_device_and_sorted_between_its_projections(run, sandbox, weights):
    error, splits = run("decoder", weights, "mixtral", "flash").stdout.split()
    assert float(error) < 4e-3 and splits == "1"
    assert any("groups=6" in problem and "expr=silu(residual)*" in problem for problem in sandbox.wanted())


@pytest.mark.parametrize("scenario", ["bytes", "precision", "observed", "skipped_experts"])
def test_a_scenario_passes_its_checks(run, scenario):
    assert "GemmTune0:" not in run("scenarios", scenario).stderr


def test_memory_is_counted_and_too_much_is_an_error(run):
    assert "Offload fewer layers" in run("scenarios", "memory").stderr


def test_a_write_that_only_the_device_could_make_is_an_error(run):
    assert "it cannot write to cache, of type q8_0" in run("scenarios", "declined").stderr
    assert "of type f32, with SQRT" in run("scenarios", "in_place").stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"GEMM_TUNE_DEVICE": ""}, "OpenCL has no GPU here"),
        ({"GEMM_TUNE_DEVICE": 99}, "there is no device 99"),
        ({"OCL_ICD_VENDORS": HERE, "OCL_ICD_FILENAMES": ""}, "Install your GPU's OpenCL driver"),
    ],
)
def test_with_no_device_the_program_goes_on_and_is_told_why(run, variables, cause):
    assert run("scenarios", "devices").stdout.split() == ["CPU", "GemmTune0"]
    ended = run("scenarios", "devices", **variables)
    assert ended.stdout.split() == ["CPU"] and cause in ended.stderr


@pytest.mark.parametrize(
    "difference",
    [
        'const char* ggml_version(void) { return "9.9.9"; }',
        'const char* ggml_op_name(int op) { return "NONE"; }',
        "void* ggml_backend_get_device(void** backend) { return backend[40]; }",
    ],
)
def test_another_ggml_is_refused(run, sandbox, difference):
    (sandbox.folder / "other.c").write_text(difference)
    other = sandbox.compile(sandbox.folder / "other.c", "-shared", "-fPIC", "-Wno-unused-parameter")
    ended = run("scenarios", "devices", LD_PRELOAD=other)
    assert ended.stdout.split() == ["CPU"] and "Rebuild it with gemm-tune's scripts/build-ggml" in ended.stderr


def test_the_library_exports_only_its_entry_point_and_loads_with_no_ggml(programs, sandbox):
    assert sandbox.exports(LIBRARY) == {"ggml_backend_init"}
    ended = sandbox.attempt(sys.executable, "-c", f"import ctypes; print(ctypes.CDLL('{LIBRARY}').ggml_backend_init())")
    assert ended.stdout == "0\n" and "this program has another: none" in ended.stderr


def test_a_folder_with_no_ggml_is_refused(sandbox):
    ended = sandbox.attempt(BUILD, sandbox.folder)
    assert ended.returncode == 2 and "is not the source of llama.cpp" in ended.stderr
