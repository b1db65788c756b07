// The `packed` family, for CPU devices: BLIS's loop nest, with packed panels and a register micro-kernel. Each
// work-item is a work-group of its own. A and B have one type, unless B is quantized.

#include "gemm/operands.h"

// ---- Packing. A panel is [k][x] for `width` values of x, as Numbers, and the micro-kernel reads it front to back.
// The last panel repeats the block's last x, into accumulators that are never stored. Any strides work.

typedef A_Element Element;
typedef NUMBERS(VECTOR) Vector;
typedef Vector UnalignedVector __attribute__((aligned(1)));

// A vector of VECTOR elements at any address.
#define UNALIGNED(type, width) JOIN(Unaligned_, type)
typedef UnalignedVector Unaligned_number;
#if USES_F16 || USES_BF16
typedef JOIN(ushort, VECTOR) Unaligned_f16 __attribute__((aligned(1)));
typedef Unaligned_f16 Unaligned_bf16;
#endif
#if USES_BYTES
typedef JOIN(uchar, VECTOR) Unaligned_i8 __attribute__((aligned(1)));
typedef JOIN(float, VECTOR) Unaligned_f32 __attribute__((aligned(1)));
typedef Unaligned_i8 Unaligned_e4m3, Unaligned_e5m2;
#endif
typedef UNALIGNED(A_TYPE, VECTOR) UnalignedElements;

// A block of an input, clipped to its edges.
INLINE Input block_of(const Input* input, int x, int size_x, int k, int size_k) {
    const Input block = {
        ELEMENTS_OF(Element, input) + x * input->stride_x + k * input->stride_k,
        input->stride_x, input->stride_k,
        min(size_x, input->size_x - x), min(size_k, input->size_k - k),
    };
    return block;
}

#define CACHE_WAYS 8

INLINE void gather_panel(__global Number* panel, const Input* block, int first, int width, bool conjugated) {
    __global const Element* source = ELEMENTS_OF(Element, block) + first * block->stride_x;
    const int last = block->size_x - first - 1;
    // The rows of a K-major block may all share one set of the cache. If they outnumber its ways, no line survives from
    // one k to the next. So a wide panel is transposed a vector of k at a time.
    const int transposed = width > CACHE_WAYS && block->stride_k == 1 ? block->size_k / VECTOR * VECTOR : 0;
    for (long k = 0; k < transposed; k += VECTOR) {
        UNROLL_BY(1) for (int x = 0; x < width; x++) {
            __global const Element* row = source + min(x, last) * block->stride_x;
            const INDEXABLE(VECTOR) along_k = {
                READ(A_TYPE, VECTOR, conjugated, *(__global const UnalignedElements*)(row + k)),
            };
            EACH(e, VECTOR) panel[(k + e) * width + x] = along_k.each[e];
        }
    }
    for (long k = transposed; k < block->size_k; k++) {
        EACH(x, width) {
            panel[k * width + x] =
                READ(A_TYPE, 1, conjugated, source[min(x, last) * block->stride_x + k * block->stride_k]);
        }
    }
}

INLINE void copy_row(__global Number* target, __global const Element* source, int width, bool conjugated) {
    __global const UnalignedElements* vectors = (__global const UnalignedElements*)source;
    EACH(v, width / VECTOR) ((__global UnalignedVector*)target)[v] = READ(A_TYPE, VECTOR, conjugated, vectors[v]);
    EACH(x, width % VECTOR) target[width - 1 - x] = READ(A_TYPE, 1, conjugated, source[width - 1 - x]);
}

// How much of a block's x lies in full panels whose rows are contiguous.
INLINE int contiguous_part(const Input* block, int width) {
    return block->stride_x == 1 ? block->size_x / width * width : 0;
}

// Packs from `first` on, which is 0 or the end of the contiguous part. The panel that starts at x goes to
// `panels + x * size_k`.
INLINE void pack(__global Number* panels, const Input* block, int first, int width, bool conjugated) {
    // Contiguous panels are filled side by side, so that the source is read in its own order.
    const int copied = contiguous_part(block, width);
    for (long k = 0; k < block->size_k; k++) {
        __global const Element* row = ELEMENTS_OF(Element, block) + k * block->stride_k;
        for (long x = first; x < copied; x += width) {
            copy_row(panels + x * block->size_k + k * width, row + x, width, conjugated);
        }
    }
    for (long x = copied; x < block->size_x; x += width) {
        gather_panel(panels + x * block->size_k, block, x, width, conjugated);
    }
}

#include "gemm/micro_kernel.h"

// ---- `pack_a` and `pack_b` pack what the micro-kernel cannot read in place of a block, and return the block.

#if A_IM2COL
// Implicit GEMM in NHWC: a tap's channels are contiguous, so the block is written out by rows.
INLINE Input pack_a(__global Number* rows, const Input* a, int x, int size_x, int k, int size_k) {
    const Input block = block_of(a, x, size_x, k, size_k);
    const Divisor channels = a->im2col.inner_k;
    for (int row = 0; row < block.size_x; row++) {
        const Im2colIndex pixel = pixel_at(&a->im2col, x + row);
        for (int done = 0, run; done < block.size_k; done += run) {
            uint own_k = a->first_k + k + done;
            const Im2colIndex tap = tap_at(&a->im2col, own_k);
            run = min((int)(channels.value - take_digit(&own_k, channels)), block.size_k - done);
            __global Number* target = rows + row * block.size_k + done;
            __global const Element* source = ELEMENTS_OF(Element, a) + pixel.offset + tap.offset;
            const bool is_read = is_in_image(&a->im2col, &pixel, &tap);
            int at = 0;
            if (is_read) for (; at + VECTOR <= run; at += VECTOR) copy_row(target + at, source + at, VECTOR, false);
            for (; at < run; at++) target[at] = is_read ? WIDEN(A_TYPE, 1, source[at]) : 0;
        }
    }
    return block;
}
#else
INLINE Input pack_a(__global Number* panels, const Input* a, int x, int size_x, int k, int size_k) {
    const Input block = block_of(a, x, size_x, k, size_k);
    if (PACK_A) pack(panels, &block, 0, STRIP_WIDTH, A_CONJUGATED);
    return block;
}
#endif

#if B_IM2COL
// Implicit GEMM in NCHW: gathers VECTOR output pixels of a panel, from pixel x on.
INLINE void pack_pixels(__global Number* target, const Input* b, int x, int first_k, int size_k) {
    Im2colIndex pixels[VECTOR];
    bool is_contiguous = true;
    EACH(e, VECTOR) {
        pixels[e] = pixel_at(&b->im2col, min(x + e, b->size_x - 1));
        is_contiguous &= pixels[e].offset == pixels[0].offset + e;
    }
    for (int k = 0; k < size_k; k++) {
        const Im2colIndex tap = tap_at(&b->im2col, b->first_k + first_k + k);
        __global const Element* plane = ELEMENTS_OF(Element, b) + tap.offset;
#define IS_READ(e) is_in_image(&b->im2col, &pixels[e], &tap)
        INDEXABLE(VECTOR) vector;
        // All that lies between two elements of the input can be read.
        if (is_contiguous && IS_READ(0) && IS_READ(VECTOR - 1)) {
            vector.all = WIDEN(B_TYPE, VECTOR, *(__global const UnalignedElements*)(plane + pixels[0].offset));
            EACH(e, VECTOR) vector.each[e] = IS_READ(e) ? vector.each[e] : 0;
        } else {
            EACH(e, VECTOR) vector.each[e] = IS_READ(e) ? WIDEN(B_TYPE, 1, plane[pixels[e].offset]) : 0;
        }
        *(__global UnalignedVector*)(target + k * MICRO_N) = vector.all;
    }
}

INLINE Input pack_b(__global Number* panels, const Input* b, int x, int size_x, int k, int size_k) {
    const Input block = block_of(b, x, size_x, k, size_k);
    for (int first = 0; first < block.size_x; first += MICRO_N) {
        UNROLL_BY(1) for (int within = 0; within < MICRO_N; within += VECTOR) {
            pack_pixels(panels + first * block.size_k + within, b, x + first + within, k, block.size_k);
        }
    }
    return block;
}
#elif B_QUANTIZED
#include "quantized/row.h"

// Decodes the weights into their panels. The plan keeps `k` and `size_k` to multiples of BLOCK.
INLINE Input pack_b(__global Number* panels, const Input* b, int x, int size_x, int k, int size_k) {
    const Input block = {0, 0, 0, min(size_x, b->size_x - x), min(size_k, b->size_k - k)};
    for (int column = 0; column < (block.size_x + MICRO_N - 1) / MICRO_N * MICRO_N; column++) {
        __global const uchar* row = row_at(b, x + column);
        __global Number* panel = panels + column / MICRO_N * MICRO_N * block.size_k + column % MICRO_N;
        for (int done = 0; done < block.size_k; done += BLOCK) {
            Quarter quarters[4];
            EACH(t, 4) {
                const Quarter quarter = QUARTER_AT(__global, row, b->row_k, (uint)(b->first_k + k + done) / BLOCK, t);
                quarters[t] = quarter;
            }
            EACH(p, 4) EACH(t, 4) {
                const float2 pair = weight_pair(&quarters[t], t, p, 1);
                panel[(done + 8 * p + 2 * t) * MICRO_N] = pair.x;
                panel[(done + 8 * p + 2 * t + 1) * MICRO_N] = pair.y;
            }
        }
    }
    return block;
}
#else
INLINE Input pack_b(__global Number* panels, const Input* b, int x, int size_x, int k, int size_k) {
    const Input block = block_of(b, x, size_x, k, size_k);
    pack(panels, &block, columns_in_place(&block), PANEL_WIDTH, B_CONJUGATED);
    return block;
}
#endif

// ---- The store runs the epilogue on one micro-tile, and handles the edges of C.

INLINE void store(const Output* c, const Accumulators* acc, Position corner) {
    __global C_Element* first = c->origin + corner.m * c->stride_m + corner.n * c->stride_n;
    const int rows = min(MICRO_M, c->size_m - corner.m), columns = min(MICRO_N, c->size_n - corner.n);
    if (rows == MICRO_M && columns == MICRO_N && c->stride_n == 1 && EPILOGUE_IS_CONTIGUOUS(c) &&
        IMAGE_GAP(c, corner.n) == IMAGE_GAP(c, corner.n + MICRO_N - 1)) {
        EACH_VECTOR(i, v) {
            typedef UNALIGNED(C_TYPE, VECTOR) Results;
            __global Results* row = (__global Results*)(first + i * c->stride_m + IMAGE_GAP(c, corner.n));
            row[v] = EPILOGUE(VECTOR, UNALIGNED, c, corner.m + i, corner.n + v * VECTOR, row[v], acc->at[i][v]);
        }
        return;
    }
    // Run-time indices would move the accumulators out of their registers, so they are copied first.
    union { Vector vectors[MICRO_VECTORS]; Number each[MICRO_N]; } copy[MICRO_M];
    EACH_VECTOR(i, v) copy[i].vectors[v] = acc->at[i][v];
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            __global C_Element* target = first + i * c->stride_m + j * c->stride_n + IMAGE_GAP(c, corner.n + j);
            *target = EPILOGUE(1, ELEMENTS, c, corner.m + i, corner.n + j, *target, copy[i].each[j]);
        }
    }
}

// ---- The loop nest. A task is task_m x task_n of one batch entry of C, and task_k values of k. With split-K, `splits`
// neighbouring tasks differ only in their range of k. The plan makes task_m and block_m multiples of MICRO_M, and
// task_n a multiple of MICRO_N.
//
// Each work-item has `scratch_size` Numbers of scratch: the task's partial accumulators, B's panels, and then A's.
// Between blocks of k the accumulators wait there, so C is written once, and its type never rounds a partial sum.
#define TASK_PARAMETERS \
    int tasks, int task_m, int task_n, int task_k, int splits, int block_m, int block_k, \
    __global Number* restrict scratch, int scratch_size, int partials_size

typedef struct {
    int entry, first_k;
    Position corner;
} Task;

INLINE Task task_at(int number, int m, int n, int task_m, int task_n, int task_k, int splits) {
    const int down = (m - 1) / task_m + 1, across = (n - 1) / task_n + 1, place = number / splits;
    const Task task = {
        place / across / down, number % splits * task_k, {place / across % down * task_m, place % across * task_n},
    };
    return task;
}

// Declares `task`, which has this number in a launch whose C is of the size `whole`.
#if GROUPED
#define FIND_TASK(number, whole) \
    FIND_IN_GROUP(Task, task, (number) / splits, task_m, task_n, whole, \
        task_at(group.tile * splits + (number) % splits, group.size.m, group.size.n, task_m, task_n, task_k, splits)); \
    if (is_surplus) return
#elif NESTED
#define FIND_TASK(number, whole) \
    const Task task = task_at(number, whole.m, whole.n, task_m, task_n, task_k, splits); \
    if (!IS_LIVE(task.entry)) return
#else
#define FIND_TASK(number, whole) const Task task = task_at(number, whole.m, whole.n, task_m, task_n, task_k, splits)
#endif

// The partial accumulators of the micro-tile at (i, j) within the task.
INLINE __global Accumulators* partials_at(__global Number* partials, int task_n, int i, int j) {
    return (__global Accumulators*)partials + i / MICRO_M * (task_n / MICRO_N) + j / MICRO_N;
}

// One block of k of a task.
typedef struct {
    __global Number *partials, *a_panels, *b_panels;
    int task_n;
    bool is_first, is_last;
} Pass;

// The macro-kernel. Each panel of B stays in the cache while all strips of A pass. `top` is A's first row in the task.
INLINE void multiply_blocks(const Output* c, Position corner, int top, const Input* a, const Input* b,
                            const Pass* pass) {
    for (int j = 0; j < b->size_x; j += MICRO_N) {
        const Panel panel = panel_at(b, pass->b_panels, j);
        for (int i = 0; i < a->size_x; i += MICRO_M) {
            const Position at = {corner.m + top + i, corner.n + j};
            const Strip strip = strip_at(a, pass->a_panels, i);
            __global Accumulators* partials = partials_at(pass->partials, pass->task_n, top + i, j);
            Accumulators acc;
            EACH_VECTOR(row, v) acc.at[row][v] = 0;
            micro_kernel(&acc, &strip, panel, b->size_k);
            if (!pass->is_first) EACH_VECTOR(row, v) acc.at[row][v] += partials->at[row][v];
            if (pass->is_last) store(c, &acc, at);
            else EACH_VECTOR(row, v) partials->at[row][v] = acc.at[row][v];
        }
    }
}

KERNEL_OF(1)
void gemm(GEMM_PARAMETERS, TASK_PARAMETERS) {
    __global Number* own = scratch + (long)get_group_id(0) * scratch_size;
    const Position whole = {m, n};
    for (long number = get_group_id(0); number < tasks; number += get_num_groups(0)) {
        FIND_TASK(number, whole);
        const int size_k = min(task_k, k - task.first_k), rows = min(task_m, m - task.corner.m);
        const Input input_a = INPUT_A(task.entry, task.first_k, size_k);
        const Input input_b = INPUT_B(task.entry, task.first_k, size_k);
        const Output output = OUTPUT_C(task.entry);
        // When k is 0 there is still one pass, which runs the epilogue.
        for (int done = 0; done < max(size_k, 1); done += block_k) {
            const Pass pass = {
                own, own + partials_size + task_n * block_k, own + partials_size,
                task_n, done == 0, splits == 1 && done + block_k >= size_k,
            };
            const Input b_block = pack_b(pass.b_panels, &input_b, task.corner.n, task_n, done, block_k);
            for (int top = 0; top < rows; top += block_m) {
                const int first = task.corner.m + top;
                const Input a_block = pack_a(pass.a_panels, &input_a, first, min(block_m, rows - top), done, block_k);
                multiply_blocks(&output, task.corner, top, &a_block, &b_block, &pass);
            }
        }
    }
}
#if SPLIT_K

// The split-K reduction, a second launch. Every task has had scratch of its own, and has left its partial accumulators
// there. A work-item adds up those of one rectangle of C, in order.
KERNEL_OF(1)
void gather(GEMM_PARAMETERS, TASK_PARAMETERS) {
    const int first = get_group_id(0) * splits;
    const Position whole = {m, n};
    FIND_TASK(first, whole);
    const Output output = OUTPUT_C(task.entry);
    for (int i = 0; i < min(task_m, m - task.corner.m); i += MICRO_M) {
        for (int j = 0; j < min(task_n, n - task.corner.n); j += MICRO_N) {
            const Position at = {task.corner.m + i, task.corner.n + j};
            Accumulators acc;
            EACH_VECTOR(row, v) acc.at[row][v] = 0;
            for (long split = first; split < first + splits; split++) {
                __global const Accumulators* partials = partials_at(scratch + split * scratch_size, task_n, i, j);
                EACH_VECTOR(row, v) acc.at[row][v] += partials->at[row][v];
            }
            store(&output, &acc, at);
        }
    }
}
#endif
