"""libgemmtune, as programs that were written for CLBlast see it."""

import json
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
INCLUDE = f"-I{HERE.parent / 'include'}"
SCENARIOS = re.findall(r"SCENARIO\((\w+)\),", (HERE / "queues.c").read_text())


@pytest.fixture
def library(sandbox):
    return sandbox.built / "libgemmtune.so"


@pytest.fixture
def queues(sandbox):
    return sandbox.compile(HERE / "queues.c", "-lclblast", "-lOpenCL", "-pthread")


def test_it_exports_clblasts_functions_of_both_languages_and_nothing_else(sandbox, library):
    theirs = sandbox.exports(sandbox.run("cc", "-print-file-name=libclblast.so").strip())
    routines = r"[gG](emm[A-Za-z]*?|emv|er[uc]?)|([sS]y|[hH]e)(mm|rk|r2k)|[tT]r[ms]m"
    in_c = rf"CLBlast([SDCZH]({routines})|[SH]convgemm|ClearCache)"
    in_cxx = rf"_ZN7clblast\d+(({routines})I|ConvgemmI[ft]|ClearCache)\w*"
    served = {name for name in theirs if re.fullmatch(f"{in_c}|{in_cxx}", name)}
    assert len(served) == 135 and sandbox.exports(library) == served


@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_a_cxx_program_of_clblasts_is_served_by_a_preload(sandbox, library, compiler):
    source = (HERE.parent / "examples/solve.cpp").read_text().replace("gemmtune.hpp", "clblast.h")
    sandbox.run(compiler, "-x", "c++", "-", "-o", "solve", "-lclblast", "-lOpenCL", input=source)
    assert sandbox.run("./solve", LD_PRELOAD=library) == "2 4 13 18\n1 2 3 4\n"
    assert sandbox.wanted() == {"gemm 2x2x2"}


def test_the_cxx_header_declares_each_symbol_and_agrees_with_clblasts(sandbox, library):
    symbols = sorted(name for name in sandbox.exports(library) if name.startswith("_Z"))
    functions = [
        re.search(r"clblast::\w+(<.*> ?)?(?=\()", it)[0] for it in sandbox.run("c++filt", *symbols).splitlines()
    ]
    enumerations = re.findall(
        r"enum class (\w+) {(.*?)}", (HERE.parent / "include/gemmtune.hpp").read_text(), re.DOTALL
    )
    checks = [
        f"static_assert(int(clblast::{name}::{member}) == {value});"
        for name, members in enumerations
        for member, value in re.findall(r"(\w+) = (-?\d+)", members)
    ]
    assert len(checks) > 40
    uses = [f"auto function{number} = &{function};" for number, function in enumerate(functions)]
    for headers in [["gemmtune.hpp"], ["complex", "clblast.h", "gemmtune.hpp"]]:
        lines = [
            "#define CL_TARGET_OPENCL_VERSION 120",
            *(f"#include <{header}>" for header in headers),
            *checks,
            *uses,
        ]
        sandbox.run("g++", "-x", "c++", "-c", "-Wall", "-Werror", INCLUDE, "-", "-o", "all.o", input="\n".join(lines))
        assert sandbox.run("nm", "--undefined-only", "--just-symbols", "all.o").split() == symbols


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_agrees_with_clblasts(sandbox, language):
    constants = re.findall(r"(CLBlast\w+) = (-?\d+)", (HERE.parent / "include/gemmtune.h").read_text())
    checks = "".join(f'static_assert({name} == {value}, "");\n' for name, value in constants)
    assert len(constants) > 20
    for headers in ["#include <gemmtune.h>", "#include <clblast_c.h>\n#include <gemmtune.h>"]:
        source = f"#define CL_TARGET_OPENCL_VERSION 120\n#include <assert.h>\n{headers}\n{checks}"
        sandbox.run("cc", "-x", language, "-fsyntax-only", "-Wall", "-Werror", INCLUDE, "-", input=source)


def test_the_example_needs_no_clblast(sandbox):
    example = sandbox.compile(HERE.parent / "examples/sgemm.c", INCLUDE, f"-L{sandbox.built}", "-lgemmtune", "-lOpenCL")
    assert sandbox.run(example, LD_LIBRARY_PATH=sandbox.built, GEMM_TUNE_DEVICE=99) == "58 64\n139 154\n"
    assert sandbox.wanted() == {"gemm 2x2x3"}


@pytest.mark.parametrize("letter", "SDCZH")
def test_valid_and_invalid_calls_end_as_in_clblast(sandbox, library, letter):
    ended = sandbox.attempt(sandbox.compile(HERE / "compare.c", "-lOpenCL"), library, letter, 144)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert 30 < int(re.search(r"(\d+) refused, 0 differences", ended.stdout)[1]) <= 72
    assert len(sandbox.wanted()) > 50


@pytest.mark.parametrize("letter", "SDCZH")
@pytest.mark.parametrize("judge", ["numpy", "clblast"])
def test_the_routines_that_are_built_on_gemm(sandbox, library, judge, letter):
    ended = sandbox.attempt(sandbox.debian_python, HERE / "routines.py", library, letter, judge)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    calls, refused = map(int, re.search(r"(\d+) calls, (\d+) refused, 0 differences", ended.stdout).groups())
    assert calls >= 60 and len(sandbox.wanted()) > 20
    assert refused == 0 if judge == "numpy" else calls / 3 < refused <= calls / 2


def test_the_routines_kernels_for_a_gpu(sandbox, library):
    """llvmpipe gets the kernels of a GPU, with one column for each work-item."""
    program = [sandbox.debian_python, HERE / "routines.py", library, "H", "numpy"]
    assert "0 differences" in sandbox.run(*program, SUITE_PLATFORM="Clover", LP_CL=1)


@pytest.mark.parametrize("letter", "SH")
def test_convolutions_end_as_in_clblast(sandbox, library, letter):
    ended = sandbox.attempt(sandbox.compile(HERE / "convolve.c", "-lOpenCL"), library, letter, 28)
    assert ended.returncode == 0 and "12 refused, 0 differences" in ended.stdout, ended.stdout + ended.stderr
    assert sum(problem.startswith("conv2d") for problem in sandbox.wanted()) >= 16


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_preloaded(sandbox, library, queues, scenario):
    devices = "pthread pthread" if scenario == "two_devices" else "pthread"
    assert sandbox.run(queues, scenario, LD_PRELOAD=library, POCL_DEVICES=devices) == "passed\n"
    assert sandbox.wanted()


def test_an_opencl_1_1_driver(sandbox, library, queues):
    assert sandbox.run(queues, "one_buffer", LD_PRELOAD=library, SUITE_PLATFORM="Clover", LP_CL=1) == "passed\n"


def test_a_bad_setting_is_a_status_and_a_message(sandbox, library, queues):
    ended = sandbox.attempt(queues, "one_buffer", LD_PRELOAD=library, GEMM_TUNE_PRECISION="double")
    assert ended.returncode == 1 and 'returns -2040: invalid precision "double"' in ended.stderr


def test_pyclblast_gets_our_gemm_and_clblasts_other_routines(sandbox, library):
    sandbox.run(sandbox.debian_python, HERE / "with_pyclblast.py", LD_PRELOAD=library)
    types = {f"gemm 37x50x21:nt{dtype}" for dtype in ["", " dtype=f64", " dtype=c32", " dtype=c64"]}
    assert sandbox.wanted() == types | {"gemm 8x16x12:b9"}


def test_a_sweep_tunes_what_a_program_called(sandbox, library):
    program = sandbox.compile(HERE.parent / "benches/workload.c", "-lclblast", "-lOpenCL", "-lm")
    sandbox.run(program, input="row,24,40,56,N,T,3\n", LD_PRELOAD=library)
    assert sandbox.wanted() == {"gemm 24x40x56:nt:b3"}
    sweep = ["sweep", "--wanted", "--max-configs=2", "--budget=10m", "--json"]
    rows = json.loads(sandbox.run(sandbox.built / "gemm-tune", *sweep))
    assert [row["problem"] for row in rows] == ["gemm 24x40x56:nt:b3"]
    sandbox.run(program, input="row,24,40,56,N,T,3\n", LD_PRELOAD=library)
    assert sandbox.wanted() == set()


@pytest.mark.parametrize("row", ["row,7,300,9,T,N,40", "row,130,140,150,N,T,9", "row,64,64,2,N,N,9000"])
def test_shuffled_batches_of_any_size(sandbox, library, row):
    program = sandbox.compile(HERE.parent / "benches/workload.c", "-lclblast", "-lOpenCL", "-lm")
    assert sandbox.run(program, "listed", input=row, LD_PRELOAD=library)
    assert sandbox.wanted()
