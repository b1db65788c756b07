// WIDTH neighbouring items of a tensor, which move together. The plan names three types: Item, a vector Items of WIDTH
// of them, and a vector Piece with the bytes of one load. A pack in memory is aligned only as its pieces are.

#define PIECES (int)(sizeof(Items) / sizeof(Piece))

typedef union {
    Items all;
    Piece pieces[PIECES];
    Item each[WIDTH];
} Pack;

INLINE Items load_pack(__global const Item* address) {
    Pack pack;
    EACH(p, PIECES) pack.pieces[p] = load_piece((__global const Piece*)address + p);
    return pack.all;
}

INLINE void store_pack(__global Item* address, Items items) {
    const Pack pack = {items};
    EACH(p, PIECES) store_piece((__global Piece*)address + p, pack.pieces[p]);
}
