/* WebAssembly has no floating-point flags. These are only those that code raises by name. */
#define FE_INVALID 1
#define FE_DIVBYZERO 4
#define FE_OVERFLOW 8
#define FE_UNDERFLOW 16
#define FE_INEXACT 32
#define FE_ALL_EXCEPT 61
#define FE_TONEAREST 0
#define FE_DFL_ENV ((const fenv_t *)-1)

typedef unsigned long fexcept_t;
typedef struct {
    unsigned long flags;
} fenv_t;
