// NVIDIA's OpenCL compiler targets sm_90, and rejects the instructions that only sm_90a has. So such an instruction
// starts with this mark, which makes its line a comment. `src/runtime/ptx.rs` then retargets the compiler's output, and
// removes the marks. CUDA needs none.
#ifdef __cplusplus
#define SM_90A ""
#else
#define SM_90A "//sm_90a "
#endif

// Lets TMA and the tensor cores see what this thread has written to local memory.
INLINE void fence_async_proxy(void) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
