// The matrix units leave a lane with pairs of sums, and a warp that stored those would write parts of many sectors. So
// it first passes them through local memory, in boxes of 16 rows by BOX_N. Its lanes then lie along the rows of C, or
// down its columns if C_BY_COLUMNS.

#define BOX_BYTES (16 * LINE)

// A lane's share of a box, and the lanes that cover one of its rows.
#define BOX_PACKS (16 * BOX_N / WARP / C_WIDTH)
#define ROW_LANES (BOX_N / C_WIDTH)

// Few registers are left beside the sums.
#define LARGEST_BUNDLE (sizeof(RESULTS(C_WIDTH)) == 16 ? 2 : 4)
#define BUNDLE (BOX_PACKS < LARGEST_BUNDLE ? BOX_PACKS : LARGEST_BUNDLE)
#define BOX_BUNDLES (BOX_PACKS / BUNDLE)
#define BUNDLE_ROWS (THREAD_M / 2)

// A lane's pair of sums must stay in one piece.
INLINE uint place_in_box(uint row, uint column) {
    return swizzled(row, column * sizeof(Number), !C_BY_COLUMNS || sizeof(Vector) > 16);
}

INLINE Position first_in_box(void) {
    const Position by_rows = {lane() / ROW_LANES, lane() % ROW_LANES * C_WIDTH};
    const Position by_columns = {lane() % 16, lane() / 16};
    return C_BY_COLUMNS ? by_columns : by_rows;
}

INLINE Position offset_in_box(int p) {
    const Position offset = {C_BY_COLUMNS ? 0 : p * (WARP / ROW_LANES), C_BY_COLUMNS ? p * (WARP / 16) : 0};
    return offset;
}

INLINE Position first_pack(void) {
    const Position first = {warp_corner().m + first_in_box().m, warp_corner().n + first_in_box().n};
    return first;
}

INLINE Position pack_offset(int block, int bundle, int p) {
    const Position within = offset_in_box(bundle % BOX_BUNDLES * BUNDLE + p);
    const Position offset = {ROW_OF(2 * block) + within.m, bundle / BOX_BUNDLES * BOX_N + within.n};
    return offset;
}

INLINE void fill_box(__local char* space, const Sums* sums, int block, int box) {
    const uint pair = place_in_box(lane() / 4, lane() % 4 * VECTOR_N);
    warp_barrier();
    EACH(i, 2) EACH(j, BOX_N / RUN_PITCH_N) {
        *(__local Vector*)(space + shifted(pair, place_in_box(ROW_OF(i), j * RUN_PITCH_N))) =
            sums->at[2 * block + i][box * BOX_N / RUN_PITCH_N + j].all;
    }
    warp_barrier();
}

// `shared` has room for OUTBOXES boxes of each warp.
INLINE void take_bundle(Pack* packs, const Sums* sums, int block, int bundle, __local char* shared) {
    __local char* space = shared + member() / WARP * OUTBOXES * BOX_BYTES;
    if (bundle % BOX_BUNDLES == 0) fill_box(space, sums, block, bundle / BOX_BUNDLES);
    const uint first = place_in_box(first_in_box().m, first_in_box().n);
    EACH(p, BUNDLE) {
        const Position offset = offset_in_box(bundle % BOX_BUNDLES * BUNDLE + p);
        packs[p].all = *(__local const NUMBERS(C_WIDTH)*)(space + shifted(first, place_in_box(offset.m, offset.n)));
    }
}
