#include "numpy/ndarraytypes.h"
#include "numpy/dtype_api.h"

/* Puts a loop in the place of a ufunc's `loop` that also raises the flags, unless nobody would look. */
NPY_NO_EXPORT int npy_watch_float_errors(PyArrayMethod_Context *context, PyArrayMethod_StridedLoop **loop);
/* The same for casts from a floating-point type to one that may not hold the value. */
NPY_NO_EXPORT void npy_watch_float_casts(PyArrayMethod_Spec *spec);
/* Warns or raises for the matrix product `result`, which it takes over and passes on. It can be null. */
NPY_NO_EXPORT PyObject *npy_watched_product(const char *name, PyObject *result, PyObject *left, PyObject *right);
/* Raises the flags for one result of two scalars. */
NPY_NO_EXPORT void npy_note_scalar_errors(const char *name, int type, void *left, void *right, void *result);
