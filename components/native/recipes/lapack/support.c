/* What the compiled Fortran calls, and does not define. */
#include <complex.h>
#include <math.h>
#include <stdio.h>

typedef float float_pair __attribute__((vector_size(8)));

int lsame(const char *a, const char *b, long long a_length, long long b_length) {
    return (*a | 0x20) == (*b | 0x20);
}

/* The reference would stop the program. Its caller also gets the error, as `info`. */
void xerbla(const char *routine, const int *parameter, long long length) {
    fprintf(stderr, "** On entry to %.*s, parameter %d had an illegal value\n", (int)length, routine, *parameter);
}

/* SciPy offers these two to Cython. They pass text in ways that `fortran.py` makes no entry for. */
void xerbla_array_(const char *routine, const int *length, const int *parameter) {
    xerbla(routine, parameter, *length);
}
char chla_transtype_(const int *code) { return *code >= 111 && *code <= 113 ? "NTC"[*code - 111] : 'X'; }

int _FortranAExponent4_4(float x) { return x == 0 ? 0 : ilogbf(x) + 1; }
int _FortranAExponent8_4(double x) { return x == 0 ? 0 : ilogb(x) + 1; }

static float_pair to_pair(float complex z) { return (float_pair){crealf(z), cimagf(z)}; }

float x86_cabsf(float_pair z) { return hypotf(z[0], z[1]); }
float_pair x86_csqrtf(float_pair z) { return to_pair(csqrtf(CMPLXF(z[0], z[1]))); }
float_pair x86_cexpf(float_pair z) { return to_pair(cexpf(CMPLXF(z[0], z[1]))); }
double x86_cabs(double real, double imaginary) { return hypot(real, imaginary); }
double complex x86_csqrt(double real, double imaginary) { return csqrt(CMPLX(real, imaginary)); }
double complex x86_cexp(double real, double imaginary) { return cexp(CMPLX(real, imaginary)); }
