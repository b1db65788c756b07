/* Times a call that enqueues work: the median of its bursts, on the host's clock. */
#include "../tests/harness.h"

#include <time.h>

enum { BURSTS = 7 };
static const double WARM_UP = 0.03, BURST = 0.02;

typedef void Call(const void* arguments);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void* one, const void* other) {
    return (*(const double*)one > *(const double*)other) - (*(const double*)one < *(const double*)other);
}

static double time_burst(cl_command_queue queue, Call* call, const void* arguments, long calls) {
    const double began = now();
    for (long i = 0; i < calls; i++) call(arguments);
    OK(clFinish(queue));
    return now() - began;
}

static double seconds_per_call(cl_command_queue queue, Call* call, const void* arguments) {
    long calls = 1;
    while (time_burst(queue, call, arguments, calls) < BURST) calls *= 2;
    for (const double began = now(); now() < began + WARM_UP;) time_burst(queue, call, arguments, calls);
    double times[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) times[burst] = time_burst(queue, call, arguments, calls) / calls;
    qsort(times, BURSTS, sizeof *times, ascending);
    return times[BURSTS / 2];
}
