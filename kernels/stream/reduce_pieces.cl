// A later stage of reduce.cl, whose terms are the pieces that the stage before it left.

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void reduce_pieces(STAGE_PARAMETERS, __global const Sums* pieces, long pieces_offset) {
    Input input;
    input.is_first = false, input.pieces = pieces + pieces_offset;
    RUN_STAGE(input)
}
