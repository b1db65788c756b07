// The pieces of pack.h, moved as the compiler sees fit.

#define load_piece(address) (*(address))
#define store_piece(address, piece) (*(address) = (piece))
