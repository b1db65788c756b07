// A later stage of reduce.cl, whose terms are the pieces that the stage before it left.

KERNEL_OF(GROUP)
void reduce_pieces(STAGE_PARAMETERS, __global const Sums* pieces, long pieces_offset) {
    Input input;
    input.is_first = false, input.pieces = pieces + pieces_offset;
    RUN_STAGE(input)
}
