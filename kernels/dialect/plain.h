// Elements that are Numbers as they lie.

typedef Number Element;
#define ELEMENTS(width) NUMBERS(width)
#define WIDEN(width, elements) (elements)
#define NARROW(width, numbers) (numbers)
