typedef float Real;
#define REALS(count) JOIN(float, count)
