// What CUDA spells in its own way.

#define SHARED(pointer) ((uint)__cvta_generic_to_shared(pointer))
