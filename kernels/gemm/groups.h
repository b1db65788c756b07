// Grouped GEMM. The rows of A and C are cut into `groups` groups, and group g is multiplied by batch entry g of B. If
// the GEMM is swapped, GROUPS_ALONG_N cuts the columns of B and C instead.
//
// The sizes of the groups lie in device memory, so the host launches as many tiles as any sizes could need. Tiles are
// numbered group by group, and those beyond the last are surplus. A tile starts where its group does, and the group's
// end stands in for the edge of C. Whatever the sizes are, every row is in exactly one group: a size is clamped to the
// rows that are left, and the last group takes the rest.

#define GROUP_PARAMETERS , __global const int* restrict group_sizes, long group_sizes_offset, int groups

// A group's part of C, and the number of a tile within that part.
typedef struct {
    int entry;
    uint tile;
    Position corner, size;
} Group;

// A group's rows, and the number of a tile among theirs.
typedef struct {
    int entry;
    uint tile;
    int first, count;
} Rows;

// Finds the rows of a tile's group, among `length` in all, where tiles have `side` rows and lie `across` in a row. A
// surplus tile gets one row just past the edge of C.
#if WHOLE_WARPS
// The family defines it, for whole warps that look for one tile.
INLINE Rows rows_of_tile(uint number, int length, int side, uint across, __global const int* sizes, int groups);
#else
// The loop has no exit, so that its loads overlap.
INLINE Rows rows_of_tile(uint number, int length, int side, uint across, __global const int* sizes, int groups) {
    int entry = 0, first = length, count = 1, next_row = 0;
    uint within = 0, next_tile = 0;
    UNROLL_BY(4) for (int g = 0; g < groups; g++) {
        const int size = g == groups - 1 ? length - next_row : min(max(sizes[g], 0), length - next_row);
        const uint tiles = (uint)(size + side - 1) / side * across;
        if (number - next_tile < tiles) entry = g, within = number - next_tile, first = next_row, count = size;
        next_row += size;
        next_tile += tiles;
    }
    const Rows rows = {entry, within, first, count};
    return rows;
}
#endif

INLINE Group group_of_tile(uint number, int tile_m, int tile_n, Position whole, __global const int* sizes, int groups) {
    const int length = GROUPS_ALONG_N ? whole.n : whole.m, side = GROUPS_ALONG_N ? tile_n : tile_m;
    const uint across = GROUPS_ALONG_N ? (whole.m - 1) / tile_m + 1 : (whole.n - 1) / tile_n + 1;
    const Rows rows = rows_of_tile(number, length, side, across, sizes, groups);
    const Group of_rows = {rows.entry, rows.tile, {rows.first, 0}, {rows.count, whole.n}};
    const Group of_columns = {rows.entry, rows.tile, {0, rows.first}, {whole.m, rows.count}};
    return GROUPS_ALONG_N ? of_columns : of_rows;
}

// Declares `found`, the tile or task with this number, and `is_surplus`. Moves the kernel's m and n to the end of its
// group. `locate` is an expression that finds it within `group`, as in a plain GEMM.
#define FIND_IN_GROUP(Type, found, number, tile_m, tile_n, whole, locate) \
    const Group group = group_of_tile(number, tile_m, tile_n, whole, group_sizes + group_sizes_offset, groups); \
    const bool is_surplus = GROUPS_ALONG_N ? group.corner.n == whole.n : group.corner.m == whole.m; \
    Type found = locate; \
    found.entry = group.entry, found.corner.m += group.corner.m, found.corner.n += group.corner.n; \
    m = min(group.corner.m + group.size.m, whole.m), n = min(group.corner.n + group.size.n, whole.n)
