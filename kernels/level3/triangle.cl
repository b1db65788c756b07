// The parts of BLAS's level 3 routines that touch a diagonal. Everything else is GEMM.
//
// A matrix has any strides, and only its own triangle is read or written.

typedef ELEMENTS(X_TYPE, 1) Element;

#define FMA(a, b, c) ((a) * (b) + (c))

// A matrix as parameters and as arguments, and one of its elements.
#define MATRIX(type, name) __global type* name, long name##_offset, long name##_down, long name##_across
#define PASS(name) name, name##_offset, name##_down, name##_across
#define AT(name, row, column) name[name##_offset + (row) * name##_down + (column) * name##_across]
#define READ(name, row, column) WIDEN(X_TYPE, 1, AT(name, row, column))

INLINE Number conjugate_if(bool conjugates, Number x) {
    return conjugates ? CONJUGATE(1, x) : x;
}

// The diagonal of a Hermitian matrix is real, whatever is stored there.
INLINE Number real_if(bool is_real, Number x) {
#if COMPLEX
    if (is_real) x.y = 0;
#endif
    return x;
}

// Runs the statement that follows for each `row` below `rows` and `j` below `length`. LANES work-items share each
// SEGMENT elements of a row.
#define EACH_OWN_ELEMENT(rows, length) \
    const long segments = ((length) + SEGMENT - 1) / SEGMENT, part = get_global_id(0) / LANES; \
    const int row = min(part / segments, (long)(rows)), start = part % segments * SEGMENT; \
    if (row == (rows)) return; \
    for (int j = start + get_global_id(0) % LANES; j < min(start + SEGMENT, (length)); j += LANES)

// Fills a whole matrix from the lower triangle of a symmetric or Hermitian one.
__kernel void symmetrize(MATRIX(const Element, a), MATRIX(Element, whole), int order, int is_hermitian) {
    EACH_OWN_ELEMENT(order, order) {
        const Number x = conjugate_if(is_hermitian && j > row, READ(a, max(row, j), min(row, j)));
        AT(whole, row, j) = NARROW(X_TYPE, 1, real_if(is_hermitian && j == row, x));
    }
}

// C = acc + beta * C, in the lower triangles of C's diagonal blocks. `acc` holds those blocks one below the other.
__kernel void update(MATRIX(const Number, acc), MATRIX(Element, c), int order, int block, int has_acc, int is_hermitian,
                     Number beta) {
    EACH_OWN_ELEMENT(order, block) {
        const int column = row - row % block + j;
        if (column > row) break;
        Number result = has_acc ? AT(acc, row, j) : (Number)(0);
        if (!IS_ZERO(beta)) result += TIMES(1, beta, READ(c, row, column));
        AT(c, row, column) = NARROW(X_TYPE, 1, real_if(is_hermitian && column == row, result));
    }
}

// A work-item's WIDTH columns of one row of B.
typedef NUMBERS(WIDTH) Row;

INLINE Row divided(Row x, Number divisor) {
#if COMPLEX
    // Without the scale, the square of the divisor's magnitude could overflow or underflow.
    const Real scale = fmax(fabs(divisor.x), fabs(divisor.y));
    const Number unit = CONJUGATE(1, divisor) / scale;
    const Number inverse = unit / (unit.x * unit.x + unit.y * unit.y);
    return TIMES(WIDTH, inverse, x) / scale;
#else
    return x / divisor;
#endif
}

// Columns past the last repeat it, and are not stored.
INLINE Row load_row(MATRIX(const Element, b), int row, int columns) {
    INDEXABLE(WIDTH) x;
    if (WIDTH > 1 && b_across == 1 && columns >= WIDTH) {
        EACH(lane, WIDTH) x.each[lane] = WIDEN(X_TYPE, 1, (&AT(b, row, 0))[lane]);
    } else {
        EACH(lane, WIDTH) x.each[lane] = READ(b, row, min(lane, columns - 1));
    }
    return x.all;
}

INLINE void store_row(MATRIX(Element, b), int row, int columns, Row value) {
    INDEXABLE(WIDTH) x;
    x.all = value;
    if (WIDTH > 1 && b_across == 1 && columns >= WIDTH) {
        EACH(lane, WIDTH) (&AT(b, row, 0))[lane] = NARROW(X_TYPE, 1, x.each[lane]);
    } else {
        EACH(lane, WIDTH) if (lane < columns) AT(b, row, lane) = NARROW(X_TYPE, 1, x.each[lane]);
    }
}

#define TRIANGULAR_PARAMETERS \
    MATRIX(const Element, t), MATRIX(Element, b), int columns, int is_upper, int conjugates, int is_unit, long order, \
        Number alpha
#define TRIANGULAR_ARGUMENTS PASS(t), PASS(b), columns, is_upper, conjugates, is_unit, order, alpha

// Multiplies B by each diagonal block of a triangular T, or solves for it by substitution. Both work in place.
//
// A work-item has WIDTH columns of one block of BLOCK rows, and holds ROWS of those rows in registers. If it
// PACKS, it works on a private copy of them all. The other triangle is skipped, not multiplied as zeros, so an infinity
// in B reaches only the rows that it should.
INLINE void apply_triangle(bool solves, TRIANGULAR_PARAMETERS) {
    const long strips = (columns + WIDTH - 1) / WIDTH, first = get_global_id(0) / strips * BLOCK;
    if (first >= order) return;
    const int column = get_global_id(0) % strips * WIDTH, size = min((long)BLOCK, order - first);

    // With its rows and columns reversed, an upper triangle is a lower one.
    const long corner = is_upper ? first + size - 1 : first, direction = is_upper ? -1 : 1;
    t_offset += corner * (t_down + t_across);
    b_offset += corner * b_down + column * b_across;
    t_down *= direction, t_across *= direction, b_down *= direction;
    columns -= column;
#define T(row, column) conjugate_if(conjugates, READ(t, row, column))
#define OWN(r) min(top + (r), size - 1)
#if PACKS
    Row packed[BLOCK];
    for (int row = 0; row < size; row++) packed[row] = load_row(PASS(b), row, columns);
#define LOAD(row) packed[row]
#define STORE(row, value) packed[row] = (value)
#else
#define LOAD(row) load_row(PASS(b), row, columns)
#define STORE(row, value) store_row(PASS(b), row, columns, value)
#endif

    // A solve needs the new values of the rows above, and a multiplication their old ones.
    const int last = (size - 1) / ROWS * ROWS;
    for (int done = 0; done <= last; done += ROWS) {
        const int top = solves ? done : last - done;
        Row x[ROWS], acc[ROWS];
        EACH(r, ROWS) x[r] = LOAD(OWN(r)), acc[r] = (Row)(0);
        UNROLL_BY(UNROLL) for (int j = 0; j < top; j++) {
            const Row above = LOAD(j);
            EACH(r, ROWS) {
                const Number factor = T(OWN(r), j);
                acc[r] = MULTIPLY_ADD(WIDTH, factor, above, acc[r]);
            }
        }
        EACH(j, ROWS) {
            const Number diagonal = T(OWN(j), OWN(j));
            if (solves) {
                const Row rest = TIMES(WIDTH, alpha, x[j]) - acc[j];
                x[j] = is_unit ? rest : divided(rest, diagonal);
            } else {
                const Row sum = acc[j] + (is_unit ? x[j] : TIMES(WIDTH, diagonal, x[j]));
                acc[j] = TIMES(WIDTH, alpha, sum);
            }
            EACH(r, ROWS) if (r > j) {
                const Number factor = T(OWN(r), OWN(j));
                acc[r] = MULTIPLY_ADD(WIDTH, factor, x[j], acc[r]);
            }
        }
        EACH(r, ROWS) if (top + r < size) STORE(top + r, solves ? x[r] : acc[r]);
    }
#if PACKS
    for (int row = 0; row < size; row++) store_row(PASS(b), row, columns, packed[row]);
#endif
}

__kernel void multiply(TRIANGULAR_PARAMETERS) {
    apply_triangle(false, TRIANGULAR_ARGUMENTS);
}

__kernel void solve(TRIANGULAR_PARAMETERS) {
    apply_triangle(true, TRIANGULAR_ARGUMENTS);
}
