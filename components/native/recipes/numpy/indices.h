#include "numpy/ndarraytypes.h"
#include "numpy/dtype_api.h"
#include "numpy/ufuncobject.h"

typedef PyObject *npy_ufunc_call(PyUFuncObject *, PyObject *const *, Py_ssize_t, PyObject *, npy_bool);

/* Whether a 64-bit machine would allow this cast, to the type of an index. */
NPY_NO_EXPORT int npy_serves_as_index(PyArrayObject *array, PyArray_Descr *to, NPY_CASTING casting);
/* Has such a cast raise for a value that does not fit. */
NPY_NO_EXPORT void npy_check_casts_to_index(PyArrayMethod_Spec *spec);
/* The type in which to multiply and sum arrays of `type`. */
NPY_NO_EXPORT PyArray_Descr *npy_widened_type(PyArray_Descr *type);
/* `object` as a plain array, of int64 if it holds indices. */
NPY_NO_EXPORT PyArrayObject *npy_widened_array(PyObject *object);
/* Does arithmetic on indices in 64 bits. The result is an index again if it fits in one. */
NPY_NO_EXPORT PyObject *npy_call_widened(npy_ufunc_call *call, PyUFuncObject *ufunc, PyObject *const *args,
                                         Py_ssize_t count, PyObject *keywords, npy_bool is_outer);
/* Has a single index take that way too. */
NPY_NO_EXPORT void npy_widen_index_scalars(PyNumberMethods *methods);
