// What stands for sides.h in a plain product.
#define SIDE_PARAMETERS
#define SIDE_FIELDS
#define SIDES_OF(item)
#define SIDES_ARE_CONTIGUOUS(c) true
#define FINISHED(width, Run, c, row, column, x) (x)
