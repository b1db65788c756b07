"""Calls the routines that are built on GEMM with random arguments. Usage: routines.py LIBGEMMTUNE LETTER JUDGE

Against the judge `clblast`, half of the calls have a mistake, and both the status and every byte of the result's buffer
must agree. Against `numpy` the matrices are large, and all that a routine must not read is NaN. The numbers are small
integers, so every order of summing gives the same result.
"""

import ctypes
import os
import random
import sys
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128, "H": np.float16}
VALUES = {
    "layout": [101, 102],
    "transpose": [111, 112, 113],
    "triangle": [121, 122],
    "diagonal": [131, 132],
    "side": [141, 142],
}
# Each routine's types, and its arguments before the queue. The last operand is the result.
ROUTINES = {
    "gemv": ("SDCZH", "layout transpose m n alpha A x beta y"),
    "ger": ("SDH", "layout m n alpha x y A"),
    "geru": ("CZ", "layout m n alpha x y A"),
    "gerc": ("CZ", "layout m n alpha x y A"),
    "symm": ("SDCZH", "layout side triangle m n alpha A B beta C"),
    "hemm": ("CZ", "layout side triangle m n alpha A B beta C"),
    "syrk": ("SDCZH", "layout triangle transpose m n alpha A beta C"),
    "herk": ("CZ", "layout triangle transpose m n alpha A beta C"),
    "syr2k": ("SDCZH", "layout triangle transpose m n alpha A B beta C"),
    "her2k": ("CZ", "layout triangle transpose m n alpha A B beta C"),
    "trmm": ("SDCZH", "layout side triangle transpose diagonal m n alpha A B"),
    "trsm": ("SDCZ", "layout side triangle transpose diagonal m n alpha A B"),
}
REAL_SCALARS = {"herk": ["alpha", "beta"], "her2k": ["beta"]}
MISTAKES = ["zero size", "short leading", "short buffer", "far offset", "null buffer", "null queue"]

platform = next(it for it in cl.get_platforms() if os.environ.get("SUITE_PLATFORM", "Portable") in it.name)
context = cl.Context(platform.get_devices()[:1])
queue = cl.CommandQueue(context)


@dataclass
class Operand:
    memory: np.ndarray
    offset: int
    leading: int
    shape: tuple
    by_rows: bool

    def within(self, memory):
        strides = np.array([self.leading, 1] if self.by_rows else [1, self.leading]) * memory.itemsize
        return np.lib.stride_tricks.as_strided(memory[self.offset :], self.shape, strides)

    @property
    def matrix(self):
        return self.within(self.memory)


class Case:
    def __init__(self, routine, letter, seed, sizes):
        self.routine, self.is_complex, self.random = routine, letter in "CZ", random.Random(f"{routine} {seed}")
        self.numbers, self.words = np.random.default_rng(seed), ROUTINES[routine][1].split()
        self.is_update, self.is_hermitian = routine.endswith("k"), routine.startswith("he")
        self.given = {word: self.random.choice(values) for word, values in VALUES.items() if word in self.words}
        self.given |= {"m": self.random.choice(sizes), "n": self.random.choice(sizes), "queue": queue.int_ptr}
        for word in {"alpha", "beta"} & set(self.words):
            self.given[word] = self.scalar(word, random.Random(f"{routine} {seed} {word}"))
        if self.is_update and self.is_complex and self.is_transposed:
            self.given["transpose"] = 113 if self.is_hermitian else 112
        self.operands = {word: self.operand(word) for word in self.words if word in "ABCxy"}
        self.result = self.words[-1]
        if routine == "trsm":
            self.make_solvable()

    @property
    def is_transposed(self):
        return self.given.get("transpose", 111) != 111

    @property
    def is_left(self):
        return self.given["side"] == 141

    def scalar(self, word, draws):
        values = [1, -1, 2, -2] + [0] * (word == "beta")
        is_real = not self.is_complex or word in REAL_SCALARS.get(self.routine, [])
        return draws.choice(values if is_real else [*values, 1j, 1 - 2j])

    def integers(self, shape):
        real, imaginary = self.numbers.choice([-1.0, 1.0], (2, *shape))
        return real + 1j * imaginary if self.is_complex else real

    def operand(self, word):
        m, n = self.given["m"], self.given["n"]
        if self.is_update:
            shape = (m, m) if word == "C" else (n, m) if self.is_transposed else (m, n)
        elif word in "xy":
            shape = (m if (word == "x") == (self.is_transposed or "ger" in self.routine) else n, 1)
        else:
            shape = (m if self.is_left else n,) * 2 if word == "A" and "side" in self.words else (m, n)
        by_rows = word in "xy" or self.given["layout"] == 101
        (lines, length), offset = shape if by_rows else shape[::-1], self.random.choice([0, 0, 3, 16])
        leading = length + self.random.choice([0, 0, 1, 4])
        return Operand(self.integers([offset + (lines - 1) * leading + length]), offset, leading, shape, by_rows)

    def in_triangle(self, order):
        lower = np.tri(order, dtype=bool)
        return lower if self.given["triangle"] == 122 else lower.T

    def make_solvable(self):
        """B becomes a product, and A sparse enough for its diagonal blocks to have small inverses."""
        a, b = self.operands["A"].matrix, self.operands["B"].matrix
        i, j = np.indices(a.shape)
        a[(abs(i - j) < 16) & ((i + j) % 5 != 0) & (i != j)] = 0
        np.fill_diagonal(a, self.numbers.choice([1, -1, 2, 1j] if self.is_complex else [1, -1, 2], len(a)))
        self.solution = b.copy()
        b[...] = self.applied(self.whole_a(), b)

    def op(self, matrix):
        return {111: matrix, 112: matrix.T, 113: matrix.conj().T}[self.given.get("transpose", 111)]

    def mirrored(self, matrix):
        return matrix.conj().T if self.is_hermitian else matrix.T

    def whole_a(self):
        a = self.operands["A"].matrix
        diagonal = 1 if self.given.get("diagonal") == 132 else a.diagonal().real if self.is_hermitian else a.diagonal()
        strict = np.where(self.in_triangle(len(a)) & ~np.eye(len(a), dtype=bool), a, 0)
        other = 0 if self.routine.startswith("tr") else self.mirrored(strict)
        return self.op(strict + other + np.diag(diagonal * np.ones(len(a))))

    def applied(self, a, b):
        return a @ b if self.is_left else b @ a

    def expected(self):
        """The result's whole buffer."""
        alpha, beta = self.given["alpha"], self.given.get("beta", int("ger" in self.routine))
        matrices, result = {word: it.matrix for word, it in self.operands.items()}, self.operands[self.result]
        if self.routine == "gemv":
            new = alpha * self.op(matrices["A"]) @ matrices["x"]
        elif "ger" in self.routine:
            new = alpha * matrices["x"] @ (matrices["y"].conj() if self.routine == "gerc" else matrices["y"]).T
        elif self.is_update:
            new = alpha * self.op(matrices["A"]) @ self.mirrored(self.op(matrices.get("B", matrices["A"])))
            new = new + self.mirrored(new) if "B" in matrices else new
        else:
            new = alpha * (self.solution if self.routine == "trsm" else self.applied(self.whole_a(), matrices["B"]))
        new = new + beta * result.matrix if beta else new
        if self.is_update and self.is_hermitian:
            np.fill_diagonal(new, new.diagonal().real)
        memory = result.memory.copy()
        np.copyto(result.within(memory), new, where=self.in_triangle(len(new)) if self.is_update else True)
        return memory

    def poison(self):
        """Fills all that must not be read with NaN."""
        for word, operand in self.operands.items():
            kept = operand.matrix.copy()
            if "triangle" in self.words and word == ("C" if self.is_update else "A"):
                kept[~self.in_triangle(len(kept))] = np.nan
                if self.given.get("diagonal") == 132:
                    np.fill_diagonal(kept, np.nan)
            operand.memory[...] = np.nan
            operand.matrix[...] = np.nan if word == self.result and self.given.get("beta") == 0 else kept

    def make_mistake(self, mistake):
        word = self.random.choice(sorted(self.operands))
        operand = self.operands[word]
        if mistake == "zero size":
            self.given[self.random.choice("mn")] = 0
        elif mistake == "short leading":
            operand.leading = operand.shape[operand.by_rows] - 1
        elif mistake == "short buffer" and len(operand.memory) > 1:
            operand.memory = operand.memory[:-1]
        elif mistake == "far offset":
            operand.offset = 1 << 40
        elif mistake == "null buffer":
            self.given[word] = None
        elif mistake == "null queue":
            self.given["queue"] = None

    def run(self, library, letter):
        """The status, and the result's whole buffer."""
        dtype, arguments, buffers = TYPES[letter], [], {}
        for word in self.words:
            if word in self.operands:
                operand = self.operands[word]
                buffers[word] = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=operand.memory.astype(dtype))
                arguments.append(ctypes.c_void_p(self.given.get(word, buffers[word].int_ptr)))
                arguments += [ctypes.c_size_t(operand.offset), ctypes.c_size_t(operand.leading)]
            elif word in ("alpha", "beta"):
                arguments.append(by_value(self.given[word], dtype, word in REAL_SCALARS.get(self.routine, [])))
            else:
                arguments.append((ctypes.c_int if word in VALUES else ctypes.c_size_t)(self.given[word]))
        on, event = ctypes.c_void_p(self.given["queue"]), ctypes.c_void_p()
        status = library[f"CLBlast{letter}{self.routine}"](*arguments, ctypes.byref(on), ctypes.byref(event))
        assert (status == 0) == bool(event)
        if event:
            cl.Event.from_int_ptr(event.value, retain=False).wait()
        # Another queue sees only what the event has covered.
        memory = np.empty(len(self.operands[self.result].memory), dtype)
        cl.enqueue_copy(cl.CommandQueue(context), memory, buffers[self.result])
        return status, memory


def by_value(number, dtype, is_real):
    if dtype is np.float16:
        return ctypes.c_uint16(np.float16(number).view(np.uint16))
    real = np.ctypeslib.as_ctypes_type(dtype(0).real.dtype)
    if is_real or dtype(0).real.dtype == dtype:
        return real(number)
    return type("Pair", (ctypes.Structure,), {"_fields_": [("x", real), ("y", real)]})(number.real, number.imag)


def cases(routine, letter, judge):
    """Each case, with the status and the buffer that it should end with."""
    if judge == "numpy":
        for seed in range(10):
            case = Case(routine, letter, seed, [1, 70, 200] if letter == "H" else [1, 192, 333, 700])
            case.poison()
            yield case, 0, case.expected()
        return
    for seed in range(4 * len(MISTAKES)):
        case = Case(routine, letter, seed, [1, 5, 16, 33, 64, 131])
        if seed % 2:
            case.make_mistake(MISTAKES[seed // 2 % len(MISTAKES)])
        # Few devices have CLBlast's half precision, so its side runs as S.
        yield case, *case.run(ctypes.CDLL("libclblast.so.1"), letter.replace("H", "S"))


def main(library, letter, judge):
    calls = refused = differences = 0
    for routine in (name for name, (letters, _) in ROUTINES.items() if letter in letters):
        for case, expected_status, expected in cases(routine, letter, judge):
            status, found = case.run(ctypes.CDLL(library), letter)
            calls, refused = calls + 1, refused + (status != 0)
            if status != expected_status or not np.array_equal(found, expected.astype(found.dtype), equal_nan=True):
                differences += 1
                print(routine, case.given, f"gave {status} for {expected_status}")
    print(f"{letter}: {calls} calls, {refused} refused, {differences} differences")
    sys.exit(differences > 0)


main(*sys.argv[1:])
