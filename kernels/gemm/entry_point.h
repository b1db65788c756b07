// The kernel of a family that launches one work-group for each tile, or for each split-K job. The family defines
// DECLARE_SHARED, which declares its local memory, and `main_loop`.

#include "gemm/store.h"
#if SPLIT_K
#include "gemm/split_k.h"

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS, SPLIT_K_PARAMETERS COUNTER_PARAMETERS) {
    DECLARE_SHARED(shared);
    LOCAL uint is_last;
    const Job job = JOB_AT(get_group_id(0));
    FIND_TILE(job.tile);
    const Input input_a = INPUT_A(tile.entry, job.first_k, K_OF_TILE(job.size_k));
    const Input input_b = INPUT_B(tile.entry, job.first_k, K_OF_TILE(job.size_k));
    const Output output = OUTPUT_C(tile.entry);
    Accumulators acc;
    main_loop(&acc, &input_a, &input_b, tile.corner, shared);
    if (FIXUP(job, &acc, &is_last)) store(&output, &acc, tile.corner, (__local char*)shared);
}
#else

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS) {
    DECLARE_SHARED(shared);
    FIND_TILE(get_group_id(0));
    const Input input_a = INPUT_A(tile.entry, 0, K_OF_TILE(k)), input_b = INPUT_B(tile.entry, 0, K_OF_TILE(k));
    const Output output = OUTPUT_C(tile.entry);
    Accumulators acc;
    main_loop(&acc, &input_a, &input_b, tile.corner, shared);
    store(&output, &acc, tile.corner, (__local char*)shared);
}
#endif
