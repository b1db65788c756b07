// `widen` and `narrow` for vectors, from those for scalars.

#define BY_HALVES(width, half_width) \
    INLINE float##width widen##width(ushort##width v) { \
        return LITERAL(float##width)(widen##half_width(LOWER(v)), widen##half_width(UPPER(v))); \
    } \
    INLINE ushort##width narrow##width(float##width v) { \
        return LITERAL(ushort##width)(narrow##half_width(LOWER(v)), narrow##half_width(UPPER(v))); \
    }
BY_HALVES(2, 1)
BY_HALVES(4, 2)
BY_HALVES(8, 4)
BY_HALVES(16, 8)
