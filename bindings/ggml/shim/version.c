// ggml's backend interface is private. Its operations get renumbered and its tables grow, even within one version, and
// a backend that was compiled for another ggml then crashes or computes the wrong thing.

#include <stdio.h>

#include "shim.h"

// The shorter of two hashes must start the other. ggml adds "-dirty" to its own, or says "unknown" outside a
// repository.
static bool is_same_commit(const char* one, const char* other) {
    const size_t lengths[] = {strcspn(one, "-"), strcspn(other, "-")};
    const bool is_unknown = strcmp(one, "unknown") == 0 || strcmp(other, "unknown") == 0;
    return is_unknown || strncmp(one, other, MIN(lengths[0], lengths[1])) == 0;
}

// Whether ggml finds a struct's `field`, which follows its table of functions, where the shim would put it.
#define FINDS(Struct, field, getter) (getter(&(PADDED(Struct)){.it.field = MARK}.it) == MARK)
#define PADDED(Struct) struct { struct Struct it; char beyond[1024]; }
#define MARK ((void*)BUFFER_BASE)

// The header that ggml puts before each tensor.
#define OBJECT_BYTES 32

static bool has_same_structs(void) {
    return ggml_tensor_overhead() == OBJECT_BYTES + sizeof(struct ggml_tensor) &&
           FINDS(ggml_backend, device, ggml_backend_get_device) &&
           FINDS(ggml_backend_device, reg, ggml_backend_dev_backend_reg) &&
           FINDS(ggml_backend_buffer, buft, ggml_backend_buffer_get_type) &&
           FINDS(ggml_backend_buffer_type, device, ggml_backend_buft_get_device);
}

// From the lowest number up, since ggml does not check that a number is in its table of names.
#define IS_NAMED(op) (strcmp(ggml_op_name(GGML_OP_##op), #op) == 0)

static bool has_same_operations(void) {
    return IS_NAMED(ADD) && IS_NAMED(MUL) && IS_NAMED(RMS_NORM) && IS_NAMED(MUL_MAT) && IS_NAMED(CPY) &&
           IS_NAMED(SET_ROWS) && IS_NAMED(SOFT_MAX) && IS_NAMED(ROPE) && IS_NAMED(FLASH_ATTN_EXT) && IS_NAMED(UNARY) &&
           IS_NAMED(GLU);
}

#define IS_THERE(function) && function != NULL

bool is_the_expected_ggml(void) {
    const char *version = ggml_version ? ggml_version() : "none", *commit = ggml_commit ? ggml_commit() : "unknown";
    const bool is_same_source = strcmp(version, GT_GGML_VERSION) == 0 && is_same_commit(commit, GT_GGML_COMMIT);
    if (is_same_source GGML_FUNCTIONS(IS_THERE) && has_same_structs() && has_same_operations()) return true;
    // Another ggml's logger is no more to be trusted than the rest of it.
    fprintf(stderr,
            "gemm-tune: error: libggml-gemmtune was built for ggml %s (%s), but this program has another: %s (%s). "
            "Rebuild it with gemm-tune's scripts/build-ggml, from the source that this program was built from. "
            "The program must use ggml as a shared library.\n",
            GT_GGML_VERSION, GT_GGML_COMMIT, version, commit);
    return false;
}
