/* A program whose signals, limits and floating-point mode must survive its BLAS calls. Usage: process SCENARIO */
#define _GNU_SOURCE
#include <complex.h>
#include <dirent.h>
#include <fenv.h>
#include <gemmtune_blas.h>
#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define REQUIRE(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "%s, line %d: %s does not hold\n", __FILE__, __LINE__, #holds), exit(1)))

enum { LARGEST = 200 };
static double a[LARGEST * LARGEST], b[LARGEST * LARGEST], c[LARGEST * LARGEST];

/* Multiplies two square matrices that hold one number each. Every element of C must have the bits of `expected`. */
static void multiply(int side, double in_a, double in_b, double expected) {
    for (int i = 0; i < side * side; i++) a[i] = in_a, b[i] = in_b, c[i] = -1;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, side, side, side, 1, a, side, b, side, 0, c, side);
    for (int i = 0; i < side * side; i++) REQUIRE(memcmp(&c[i], &expected, sizeof expected) == 0);
}

/* Another type, which needs another kernel. */
static void multiply_floats(void) {
    float x = 3, y = 0;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, &x, 1, &x, 1, 0, &y, 1);
    REQUIRE(y == 9);
}

static int count_threads(void) {
    DIR* folder = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent* entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static volatile sig_atomic_t last_signal;

static void note(int signal) {
    last_signal = signal;
}

static void signal_handlers(void) {
    struct sigaction before[NSIG] = {0}, after;
    sigset_t mask;
    signal(SIGUSR1, note), signal(SIGTERM, note), signal(SIGPIPE, SIG_IGN);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &before[number]);
    for (int round = 0; round < 2; round++) {
        round == 0 ? multiply(LARGEST, 1, 1, LARGEST) : multiply_floats();
        sigprocmask(SIG_BLOCK, NULL, &mask);
        for (int number = 1; number < NSIG; number++) {
            if (sigaction(number, NULL, &after) != 0) continue;
            REQUIRE(after.sa_handler == before[number].sa_handler && !sigismember(&mask, number));
        }
        REQUIRE(raise(SIGUSR1) == 0 && last_signal == SIGUSR1 && raise(SIGTERM) == 0 && last_signal == SIGTERM);
    }
}

/* If any other thread took the signal, it would end the process. */
static void signals_that_it_waits_for(void) {
    sigset_t awaited;
    int number;
    multiply(LARGEST, 1, 1, LARGEST);
    REQUIRE(count_threads() > 1 || sysconf(_SC_NPROCESSORS_ONLN) == 1);
    sigemptyset(&awaited), sigaddset(&awaited, SIGTERM), sigprocmask(SIG_BLOCK, &awaited, NULL);
    REQUIRE(kill(getpid(), SIGTERM) == 0 && usleep(100000) == 0 && sigwait(&awaited, &number) == 0);
}

static void environment_and_locale(void) {
    char* before[1024];
    int count = 0;
    REQUIRE(setlocale(LC_ALL, "C.UTF-8"));
    for (; environ[count]; count++) before[count] = strdup(environ[count]), REQUIRE(count < 1023);
    multiply(LARGEST, 1, 1, LARGEST), multiply_floats();
    for (int i = 0; i < count; i++) REQUIRE(environ[i] && strcmp(environ[i], before[i]) == 0);
    REQUIRE(!environ[count] && strcmp(setlocale(LC_ALL, NULL), "C.UTF-8") == 0);
}

static void children_ignored(void) {
    signal(SIGCHLD, SIG_IGN);
    multiply(LARGEST, 1, 1, LARGEST), multiply_floats();
    REQUIRE(signal(SIGCHLD, SIG_DFL) == SIG_IGN);
}

static void no_path(void) {
    unsetenv("PATH");
    multiply(LARGEST, 1, 1, LARGEST), multiply_floats();
    REQUIRE(!getenv("PATH"));
}

static void little_memory(void) {
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){400000 << 10, 400000 << 10}) == 0);
    multiply(LARGEST, 1, 1, LARGEST);
}

/* Root has no such limit. */
static void no_new_threads(void) {
    REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0 && (getuid() != 0 || setuid(65534) == 0));
    multiply(8, 1, 1, 8), multiply(LARGEST, 1, 1, LARGEST);
    REQUIRE(count_threads() == 1);
}

static void a_small_call_starts_no_thread(void) {
    multiply(8, 1, 1, 8);
    REQUIRE(count_threads() == 1);
}

static void one_thread_allowed(void) {
    setenv("OMP_NUM_THREADS", "1", 1);
    multiply(LARGEST, 1, 1, LARGEST);
    REQUIRE(count_threads() == 1);
}

/* The first call starts the threads, in a mode that the second no longer has. */
static void a_mode_that_has_ended(void) {
    fenv_t usual;
    fegetenv(&usual), fesetround(FE_DOWNWARD), feenableexcept(FE_OVERFLOW);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* Flush-to-zero, of results and of inputs. */
#endif
    multiply(LARGEST, 1, 1, LARGEST);
    REQUIRE(fegetround() == FE_DOWNWARD);
    fesetenv(&usual);
    multiply(128, 0x1p-527, 0x1p-520, 0x1p-1040);
    multiply(128, 0x1p600, 0x1p600, INFINITY);
}

static void no_false_exception(void) {
    feclearexcept(FE_ALL_EXCEPT), feenableexcept(FE_INVALID);
    multiply(3, INFINITY, 1, INFINITY), multiply(131, INFINITY, 1, INFINITY);
    REQUIRE(!fetestexcept(FE_INVALID));
}

static void factors_of_one(void) {
    double complex one = 1, ones[4] = {1, 1, 1, 1}, sums[4] = {CMPLX(INFINITY, 1), CMPLX(1, -INFINITY)};
    cblas_zgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, &one, ones, 2, ones, 2, &one, sums, 2);
    REQUIRE(creal(sums[0]) == INFINITY && cimag(sums[0]) == 1);
    REQUIRE(creal(sums[1]) == 3 && cimag(sums[1]) == -INFINITY && sums[2] == 2);
}

static void extremes_of_the_other_routines(void) {
    enum { SIDE = 150 };
    static double complex ones[SIDE], sums[SIDE * SIDE];
    for (int i = 0; i < SIDE; i++) ones[i] = 1;
    sums[SIDE - 1] = CMPLX(INFINITY, 1);
    cblas_zherk(CblasColMajor, CblasLower, CblasNoTrans, SIDE, 1, 1, ones, SIDE, 0.5, sums, SIDE);
    REQUIRE(creal(sums[SIDE - 1]) == INFINITY && cimag(sums[SIDE - 1]) == 0.5 && sums[1] == 1);
    double complex huge = CMPLX(1e308, 1e308), x = huge;
    cblas_ztrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, 1, 1, ones, &huge, 1, &x, 1);
    REQUIRE(cabs(x - 1) < 1e-14);
}

/* What OpenBLAS takes, and the reference BLAS does not. */
static void extensions(void) {
    enum { CONJ_NO_TRANS = 114 };
    double complex one = 1, zero = 0, x = CMPLX(1, 2), y = CMPLX(3, 4), z = 0;
    cblas_zgemm(CblasRowMajor, (CBLAS_TRANSPOSE)CONJ_NO_TRANS, CblasNoTrans, 1, 1, 1, &one, &x, 1, &y, 1, &zero, &z, 1);
    REQUIRE(z == CMPLX(11, -2));
    int size = 1;
    zgemm_("N", "R", &size, &size, &size, &one, &x, &size, &y, &size, &zero, &z, &size);
    REQUIRE(z == CMPLX(11, 2));
    c[0] = c[3] = 7;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 0, 1, a, 0, b, 2, 0, c, 2);
    REQUIRE(c[0] == 0 && c[3] == 0);
}

int main(int count, char** arguments) {
#define SCENARIO(name) {#name, name}
    const struct { const char* name; void (*run)(void); } scenarios[] = {
        SCENARIO(signal_handlers), SCENARIO(signals_that_it_waits_for), SCENARIO(environment_and_locale),
        SCENARIO(children_ignored), SCENARIO(no_path), SCENARIO(little_memory), SCENARIO(no_new_threads),
        SCENARIO(a_small_call_starts_no_thread), SCENARIO(one_thread_allowed), SCENARIO(a_mode_that_has_ended),
        SCENARIO(no_false_exception), SCENARIO(factors_of_one), SCENARIO(extensions),
        SCENARIO(extremes_of_the_other_routines),
    };
    for (size_t i = 0; count == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(scenarios[i].name, arguments[1]) != 0) continue;
        scenarios[i].run();
        return puts("passed") < 0;
    }
    return 2;
}
