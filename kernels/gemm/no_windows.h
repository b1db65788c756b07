// What stands for conv/windows.h where B and C are plain matrices.
#define WINDOW_PARAMETERS
#define WINDOW_FIELDS
#define WINDOWS(first)
#define GAP_FIELDS
#define GAPS
#define GAP(c, column) 0
#define INPUT_B(item, first, depth) \
    {b + b_offset + (item) * b_stride_item + (first) * b_stride_k, b_stride_n, b_stride_k, n, depth}
