"""libgemmtune_blas, as netlib's testers and Debian's NumPy see it."""

import itertools
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SIZES = [0, 1, 2, 3, 5, 9, 32, 65]
# CBLAS only rearranges the arguments of the same routines, and its tester makes every call in both orders.
CBLAS_SIZES = [0, 2, 3, 5, 65]

NUMPY = """
import numpy as np
random = np.random.default_rng(1)

def check(m, n, k, dtype):
    a, b = (random.integers(-3, 4, shape) + 1j * random.integers(-3, 4, shape) for shape in [(m, k + 3), (n, k)])
    a, b = (side if np.dtype(dtype).kind == "c" else side.real for side in (a, b))
    assert (a.astype(dtype)[:, 3:] @ b.astype(dtype).T == np.einsum("ik,jk", a[:, 3:], b)).all()
"""


@pytest.fixture
def library(sandbox):
    return sandbox.built / "libgemmtune_blas.so"


@pytest.fixture
def netlib():
    return next(Path("/usr/lib").glob("*/blas/xblat3s")).parent


def with_sizes(settings, sizes):
    """A tester's own settings, with larger sizes."""
    settings = re.sub(
        r"(?m)^.*(NUMBER OF VALUES OF N)\n.*$", rf"{len(sizes)} \1\n{' '.join(map(str, sizes))}", settings
    )
    assert re.search(r"(?m)^T .*TO TEST ERROR EXITS", settings)
    return settings


def routines(letter):
    hermitian = ["hemm", "herk", "her2k"] * (letter in "cz")
    return [letter + name for name in ["gemm", "symm", "syrk", "syr2k", "trmm", "trsm", *hermitian]]


def ran_on_the_device(sandbox, letter):
    dtype = {"s": "", "d": " dtype=f64", "c": " dtype=c32", "z": " dtype=c64"}[letter]
    # The last is the part of a triangular matrix that lies outside its diagonal blocks.
    problems = {"gemm 65x65x65", "gemm 65x65x65:tt", "gemm 1x65x64"}
    return {problem + dtype for problem in problems} <= {re.sub(" align=.*", "", it) for it in sandbox.wanted()}


def test_it_exports_level_3_and_the_handlers_and_nothing_else(sandbox, library):
    names = {name for letter in "sdcz" for routine in routines(letter) for name in [f"{routine}_", f"cblas_{routine}"]}
    assert sandbox.exports(library) == names | {"xerbla_", "cblas_xerbla"}
    uses = "".join(f"void* of_{name} = {name};" for name in names)
    sandbox.run("cc", "-x", "c", "-fsyntax-only", "-include", HERE.parent / "include/gemmtune_blas.h", "-", input=uses)


@pytest.mark.parametrize("place", ["device", "host"])
@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_fortran_tester(sandbox, library, netlib, letter, place):
    settings, device = with_sizes((netlib / f"{letter}blat3.in").read_text(), SIZES), "0" if place == "device" else ""
    sandbox.run(netlib / f"xblat3{letter}", input=settings, LD_PRELOAD=library, GEMM_TUNE_DEVICE=device)
    summary = (sandbox.folder / f"{letter}blat3.out").read_text()
    for routine, part in itertools.product(routines(letter), ["TESTS OF ERROR-EXITS", "COMPUTATIONAL TESTS"]):
        assert f"{routine.upper():6} PASSED THE {part}" in summary and "*****" not in summary, summary
    assert f"GEMM  PASSED THE COMPUTATIONAL TESTS ( {len(SIZES) ** 3 * 81} CALLS)" in summary, summary
    assert ran_on_the_device(sandbox, letter) if place == "device" else not sandbox.database.exists()


@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_cblas_tester(sandbox, library, netlib, letter):
    settings = with_sizes((netlib / f"{letter}in3").read_text(), CBLAS_SIZES)
    variables = {"LD_PRELOAD": library, "LD_LIBRARY_PATH": netlib, "GEMM_TUNE_DEVICE": 0}
    summary = sandbox.run(netlib / f"x{letter}cblat3", input=settings, **variables)
    parts = ["TESTS OF ERROR-EXITS", "COLUMN-MAJOR COMPUTATIONAL TESTS", "ROW-MAJOR +COMPUTATIONAL TESTS"]
    for routine, part in itertools.product(routines(letter), parts):
        assert re.search(f"cblas_{routine} +PASSED THE {part}", summary) and "*****" not in summary, summary
    assert ran_on_the_device(sandbox, letter)


@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_fortran_tester_with_no_other_blas(sandbox, library, netlib, letter):
    """The library then checks the arguments itself, and computes on its own host backend."""
    (sandbox.folder / "libblas.so.3").symlink_to(library)
    settings = with_sizes((netlib / f"{letter}blat3.in").read_text(), [0, 1, 3, 17, 65])
    sandbox.run(netlib / f"xblat3{letter}", input=settings, LD_LIBRARY_PATH=sandbox.folder)
    summary = (sandbox.folder / f"{letter}blat3.out").read_text()
    assert summary.count("PASSED") == 2 * len(routines(letter)) and "*****" not in summary, summary


@pytest.mark.parametrize("tester", ["xblat2d", "xdcblat2"])
def test_other_routines_and_their_complaints_still_reach_the_reference_blas(sandbox, library, netlib, tester):
    settings = (netlib / ("dblat2.in" if tester == "xblat2d" else "din2")).read_text()
    summary = sandbox.run(netlib / tester, input=settings, LD_PRELOAD=library, LD_LIBRARY_PATH=netlib)
    summary = summary or (sandbox.folder / "dblat2.out").read_text()
    assert summary.count("PASSED THE TESTS OF ERROR-EXITS") == 16 and "*****" not in summary, summary


@pytest.mark.parametrize("own_handlers", [False, True])
def test_a_linked_program_hears_which_argument_is_illegal(sandbox, own_handlers):
    flags = [
        f"-I{HERE.parent / 'include'}",
        f"-L{sandbox.built}",
        "-lgemmtune_blas",
        *["-DOWN_HANDLERS"] * own_handlers,
    ]
    ended = sandbox.attempt(sandbox.compile(HERE / "errors.c", *flags), LD_LIBRARY_PATH=sandbox.built)
    assert ended.returncode == 0 and ended.stdout.endswith("20 44 44 100\n")
    printed = [f"{name} {position}" for position, name in re.findall(r"argument (\d+) of (\w+) has", ended.stderr)]
    heard, expected = ended.stdout.splitlines()[:-1], [f"cblas_sgemm {position}" for position in [1, 3, 4, 9, 11]]
    assert (heard, printed) == ((expected, ["SGEMM 5"]) if own_handlers else ([], [*expected, "SGEMM 5"]))


def test_a_row_major_call_reaches_a_blas_that_has_only_fortrans_routines(sandbox):
    blas = """
#include <stdio.h>
void zher2k_(char* uplo, char* trans, int* n, int* k, double* alpha, void* a, int* lda, void* b, int* ldb,
             double* beta) {
    printf("%c%c %d %d %g%+gi %d %d %g\\n", *uplo, *trans, *n, *k, alpha[0], alpha[1], *lda, *ldb, *beta);
}
void strsm_(char* side, char* uplo, char* trans, char* diag, int* m, int* n, float* alpha, void* a, int* lda) {
    printf("%c%c%c%c %d %d %g %d\\n", *side, *uplo, *trans, *diag, *m, *n, *alpha, *lda);
}
"""
    program = """
#include <gemmtune_blas.h>
int main(void) {
    static double alpha[2] = {1, 2}, a[99], c[99];
    cblas_zher2k(CblasRowMajor, CblasUpper, CblasNoTrans, 2, 3, alpha, a, 4, a, 5, 6, c, 7);
    cblas_strsm(CblasRowMajor, CblasLeft, CblasLower, CblasTrans, CblasUnit, 2, 3, 4, (float*)a, 5, (float*)c, 6);
    cblas_strsm(CblasRowMajor, CblasLeft, CblasLower, CblasTrans, CblasUnit, -1, 3, 4, (float*)a, 5, (float*)c, 6);
    cblas_zherk(CblasRowMajor, CblasUpper, CblasTrans, 2, 3, 1, a, 4, 1, c, 7);
}
"""
    sandbox.run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "libfortran.so", input=blas)
    libraries = [f"-L{sandbox.built}", "-L.", "-Wl,--no-as-needed", "-lgemmtune_blas", "-lfortran"]
    sandbox.run("cc", f"-I{HERE.parent / 'include'}", "-x", "c", "-", *libraries, input=program)
    ended = sandbox.attempt("./a.out", LD_LIBRARY_PATH=f"{sandbox.built}:.")
    assert ended.stdout == "LC 2 3 1-2i 4 5 6\nRUTU 3 2 4 5\n"
    assert re.findall(r"argument (\d+) of (\w+)", ended.stderr) == [("6", "cblas_strsm"), ("3", "cblas_zherk")]


def test_debians_numpy_multiplies_on_the_device(sandbox, library):
    program = f"""{NUMPY}
for dtype in "fdFD":
    check(37, 50, 21, dtype)
a = random.random((200, 200))
assert np.allclose(np.dot(a, np.linalg.solve(a, a[0])), a[0])
"""
    sandbox.run(sandbox.debian_python, "-c", program, LD_PRELOAD=library, GEMM_TUNE_DEVICE=0)
    assert sandbox.wanted() >= {f"gemm 37x50x21:nt{dtype}" for dtype in ["", " dtype=f64", " dtype=c32", " dtype=c64"]}


def test_with_no_gpu_the_original_answers_every_call_and_a_log_says_so(sandbox, library):
    program = """
import hashlib, numpy as np
a = np.random.default_rng(1).random((300, 300))
results = [a @ a, a[:4, :4] @ a[:4, :4], *np.linalg.svd(a)]
print([hashlib.md5(result.copy()).hexdigest() for result in results], "libOpenCL" in open("/proc/self/maps").read())
"""
    ended = sandbox.attempt(sandbox.debian_python, "-c", program, LD_PRELOAD=library, GEMM_TUNE_LOG="info")
    assert ended.stdout == sandbox.run(sandbox.debian_python, "-c", program) and ended.stdout.endswith("False\n")
    lines = ended.stderr.splitlines()
    assert all(re.match(r"gemm-tune: info: \w+ \d.* runs on the host, with .*blas.*: ", line) for line in lines), lines
    assert len(lines) == len(set(lines)) and "300x300x300" in lines[0] and "4x4x4" in lines[1]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"GEMM_TUNE_DEVICE": 99}, "there is no device 99"),
        ({"GEMM_TUNE_DEVICE": "gpu"}, "invalid GEMM_TUNE_DEVICE"),
        ({"GEMM_TUNE_DEVICE": 0, "OCL_ICD_VENDORS": "."}, "no OpenCL platform"),
        ({"GEMM_TUNE_DEVICE": 0, "POCL_EXTRA_BUILD_FLAGS": "-DInput=+", "GEMM_TUNE_CACHE": "empty"}, "could not build"),
    ],
)
def test_if_the_named_device_fails_the_original_answers(sandbox, library, variables, cause):
    program = f"{NUMPY}\ncheck(4, 4, 4, 'f'); check(160, 150, 150, 'D')"
    ended = sandbox.attempt(sandbox.debian_python, "-c", program, LD_PRELOAD=library, **variables)
    assert ended.returncode == 0 and ended.stderr.count("will run on the host") == 1 and cause in ended.stderr


def test_numpy_still_hears_lapacks_complaints(sandbox, library):
    program = (
        "import numpy, numpy.linalg.lapack_lite as lite; a = numpy.ones(1); lite.dorgqr(1, 1, 1, a, 0, a, a, 0, 0)"
    )
    assert "ValueError: On entry to" in sandbox.attempt(sandbox.debian_python, "-c", program, LD_PRELOAD=library).stderr


@pytest.mark.parametrize("start", ["check(200, 200, 200, 'f')", "import pyopencl; pyopencl.create_some_context(False)"])
def test_a_forked_child_goes_on_and_ends(sandbox, library, start):
    program = f"""{NUMPY}
import os, signal
{start}
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
else:
    signal.alarm(100)
check(200, 200, 200, "f")
check(120, 120, 120, "d")
"""
    sandbox.run(sandbox.debian_python, "-c", program, LD_PRELOAD=library)


def test_both_libraries_in_one_process_share_the_database(sandbox, library):
    program = HERE.parent.parent / "c/tests/with_pyclblast.py"
    sandbox.run(
        sandbox.debian_python, program, LD_PRELOAD=f"{library} {sandbox.built}/libgemmtune.so", GEMM_TUNE_DEVICE=0
    )
    assert sandbox.wanted() >= {"gemm 8x16x12:b9", "gemm 8x16x12"}
    sandbox.run(sandbox.built / "gemm-tune", "db", "check")
