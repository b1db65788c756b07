// What a loader holds, as Numbers.

// Element e of the pack of pass (i, j).
INLINE Number OWN(held)(const OWN(Loader)* loader, int i, int j, int e) {
    union { ELEMENTS(OWN(WIDTH)) all; Element each[OWN(WIDTH)]; } pack;
    pack.all = loader->held[i][j];
    return READ(1, OWN(CONJUGATED), pack.each[e]);
}

// Element (x, k) of a loader whose packs touch each other.
INLINE Number OWN(element)(const OWN(Loader)* loader, int x, int k) {
    return OWN(held)(loader, x / PACK_X, k / PACK_K, x % PACK_X + k % PACK_K);
}
