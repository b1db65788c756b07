// The moduli of the Ozaki scheme II. Each is the largest number up to 256 that is coprime with all before it.

#define MAX_MODULI 24

INLINE uint modulus_at(int index) {
    const uchar less_one[MAX_MODULI] = {255, 254, 252, 250, 246, 240, 238, 232, 228, 226, 222, 216,
                                        210, 198, 196, 192, 190, 180, 178, 172, 166, 162, 156, 150};
    uint modulus = 0;
    EACH(i, MAX_MODULI) if (i == index) modulus = less_one[i] + 1;
    return modulus;
}
