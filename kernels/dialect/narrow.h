// Elements of 16 bits. They travel as whole numbers, so the device needs no `cl_khr_fp16`. The parts that follow define
// `widen` and `narrow` for scalars, and `widenN` and `narrowN` for vectors. Narrowing rounds to nearest, ties to even.

typedef ushort Element;
typedef ushort ushort1;
#define widen1 widen
#define narrow1 narrow

#define ELEMENTS(width) JOIN(ushort, width)
#define WIDEN(width, elements) JOIN(widen, width)(elements)
#define NARROW(width, numbers) JOIN(narrow, width)(numbers)
