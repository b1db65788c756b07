// Each warp owns WARP_M x WARP_N of the tile.

#define TEAM THREADS
#define WARP_M (THREAD_M * 8)
#define ROW_OF(i) ((i) * 8)
#define SUMS_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

// After the main loop, the stages have room for a box of each warp.
#define OUTBOXES 1

// What the parts that are joined for each input know of it.
#define A_WARP_SIDE WARP_M
#define B_WARP_SIDE WARP_N
#define A_IS_FIRST 1
#define B_IS_FIRST 0

INLINE Position warp_corner(void) {
    const uint number = member() / WARP, across = TILE_N / WARP_N;
    const Position corner = {number / across * WARP_M, number % across * WARP_N};
    return corner;
}

// A lane's share of one slice of both inputs: a pair of words for every eight values of x.
typedef struct {
    Word a[WARP_M / 8][2], b[WARP_N / 8][2];
} Fragments;

// The operands of the `mma` for block (i, j).
#define A_OF(fragments, i) \
    LITERAL(WORDS(4))((fragments)->a[2 * (i)][0], (fragments)->a[2 * (i) + 1][0], \
                      (fragments)->a[2 * (i)][1], (fragments)->a[2 * (i) + 1][1])
#define B_OF(fragments, j) LITERAL(WORDS(2))((fragments)->b[j][0], (fragments)->b[j][1])

INLINE NUMBERS(4) block_at(const Sums* sums, int i, int j) {
    return LITERAL(NUMBERS(4))(sums->at[2 * i][j].all, sums->at[2 * i + 1][j].all);
}

INLINE void set_block(Sums* sums, int i, int j, NUMBERS(4) block) {
    sums->at[2 * i][j].all = LOWER(block);
    sums->at[2 * i + 1][j].all = UPPER(block);
}
