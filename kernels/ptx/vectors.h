// `widen` and `narrow` for vectors, from those for scalars.

#define BY_HALVES(width, half_width) \
    INLINE float##width widen##width(ushort##width v) { \
        return (float##width)(widen##half_width(v.lo), widen##half_width(v.hi)); \
    } \
    INLINE ushort##width narrow##width(float##width v) { \
        return (ushort##width)(narrow##half_width(v.lo), narrow##half_width(v.hi)); \
    }
BY_HALVES(2, 1)
BY_HALVES(4, 2)
BY_HALVES(8, 4)
BY_HALVES(16, 8)
