/* Raises the floating-point flags that a processor would, by comparing each result with its inputs. */
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define _MULTIARRAYMODULE
#define _UMATHMODULE
#include <Python.h>
#include <fenv.h>
#include <float.h>

#include "float_errors.h"
#include "numpy/arrayobject.h"
#include "numpy/halffloat.h"
#include "numpy/ufuncobject.h"

#include "array_method.h"
#include "extobj.h"
#include "lowlevel_strided_loops.h"

/* So many results are looked at while they are still in the cache. */
#define BLOCK 512
#define MAX_ITEM_BYTES sizeof(npy_clongdouble)
/* Private to `extobj.c`. */
#define UFUNC_MASK_UNDERFLOW (0x07 << 6)

enum kind { ZERO = 1, SUBNORMAL = 2, ONE = 4, ORDINARY = 8, INFINITE = 16, NOT_A_NUMBER = 32 };

/* numpy's own functions that can fail. Another package's may give NaN on purpose. */
static const char CAN_FAIL[] =
    " add subtract multiply divide floor_divide remainder fmod divmod power float_power reciprocal square sqrt exp"
    " exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arccosh arctanh sinh cosh hypot ldexp ";
static const char CAN_UNDERFLOW[] = " multiply divide power float_power reciprocal square exp exp2 ldexp ";
static const char PRODUCTS[] = " dot matmul vecdot matvec vecmat ";
/* The only loop that this file stands in for. */
static PyArrayMethod_StridedLoop *plain_loop;

static int is_among(const char *name, const char *names) {
    size_t length = strlen(name);
    for (const char *found = names; length > 0 && (found = strstr(found + 1, name)) != NULL;) {
        if (found[-1] == ' ' && found[length] == ' ') return 1;
    }
    return 0;
}

#define KIND(x, smallest) \
    (isnan(x) ? NOT_A_NUMBER : isinf(x) ? INFINITE : (x) == 0 ? ZERO : (x) == 1 || (x) == -1 ? ONE \
     : -(smallest) < (x) && (x) < (smallest) ? SUBNORMAL : ORDINARY)

static int kind_of(int type, const char *item) {
    int real, imaginary;
    switch (type) {
    case NPY_HALF: return KIND(npy_half_to_float(*(npy_half *)item), 0x1p-14f);
    case NPY_FLOAT: return KIND(*(float *)item, FLT_MIN);
    case NPY_DOUBLE: return KIND(*(double *)item, DBL_MIN);
    case NPY_LONGDOUBLE: return KIND(*(long double *)item, LDBL_MIN);
    case NPY_CFLOAT:
    case NPY_CDOUBLE:
    case NPY_CLONGDOUBLE:
        real = kind_of(type - NPY_CFLOAT + NPY_FLOAT, item);
        imaginary = kind_of(type - NPY_CFLOAT + NPY_FLOAT, item + (sizeof(float) << (type - NPY_CFLOAT)));
        return Py_MAX(real, imaginary);
    default: return ORDINARY;
    }
}

/* `inputs` has the kinds of all the inputs. A pole is at 0, or at 1 or -1 as those of arctanh are. */
static int flags_for(int result, int inputs, int is_unary, int can_underflow) {
    if (result == NOT_A_NUMBER) return inputs & NOT_A_NUMBER ? 0 : FE_INVALID;
    if (inputs & (INFINITE | NOT_A_NUMBER)) return 0;
    if (result == INFINITE) return inputs & (ZERO | (is_unary ? ONE : 0)) ? FE_DIVBYZERO : FE_OVERFLOW;
    return can_underflow && result & (ZERO | SUBNORMAL) && !(inputs & ZERO) ? FE_UNDERFLOW : 0;
}

/* A quick test, which may say no when they are. */
static int are_finite(int type, const char *items, npy_intp count, npy_intp stride) {
#define ARE_FINITE(T, exponent)                                                                   \
    {                                                                                             \
        T carries = 0;                                                                            \
        for (npy_intp i = 0; i < count; i++) {                                                    \
            carries |= (*(const T *)(items + i * stride) & exponent) + (exponent & -exponent);    \
        }                                                                                         \
        return carries >> (8 * sizeof(T) - 1) == 0;                                               \
    }
    if (type == NPY_DOUBLE && stride == sizeof(double)) ARE_FINITE(npy_uint64, 0x7ff0000000000000ull)
    if (type == NPY_FLOAT && stride == sizeof(float)) ARE_FINITE(npy_uint32, 0x7f800000u)
    if (type == NPY_DOUBLE) ARE_FINITE(npy_uint64, 0x7ff0000000000000ull)
    return 0;
}

/* A reduction has one result, which is also its first input. Its sum must be taken in one piece. */
static int reduce(PyArrayMethod_Context *context, char *const *data, npy_intp count, const npy_intp *strides,
                  NpyAuxData *extra) {
    int type = context->descriptors[2]->type_num, inputs = kind_of(type, data[0]);
    if (plain_loop(context, data, &count, strides, extra) < 0) return -1;
    int result = kind_of(type, data[2]);
    if (result < INFINITE) return 0;
    for (npy_intp i = 0; i < count; i++) inputs |= kind_of(context->descriptors[1]->type_num, data[1] + i * strides[1]);
    int is_division = strcmp(((PyUFuncObject *)context->caller)->name, "divide") == 0;
    feraiseexcept(flags_for(result, is_division ? inputs : inputs & ~ZERO, 0, 0));
    return 0;
}

static int watch(PyArrayMethod_Context *context, char *const *data, npy_intp count, const npy_intp *strides,
                 NpyAuxData *extra, int can_underflow) {
    int out = context->method->nin, type = context->descriptors[out]->type_num;
    npy_intp size = context->descriptors[out]->elsize;
    if (out == 2 && data[0] == data[2] && strides[2] == 0 && count > 1) {
        return reduce(context, data, count, strides, extra);
    }
    _Alignas(16) char before[BLOCK * MAX_ITEM_BYTES];
    for (npy_intp done = 0; done < count; done += BLOCK) {
        npy_intp length = Py_MIN(BLOCK, count - done);
        char *block[4];
        for (int i = 0; i < out + context->method->nout; i++) block[i] = data[i] + done * strides[i];
        /* An input may be overwritten. */
        if (data[0] == data[out] || data[out - 1] == data[out]) {
            npy_intp run = strides[out] == size ? length : 1;
            for (npy_intp i = 0; i < length; i += run) memcpy(before + i * size, block[out] + i * strides[out], run * size);
        }
        if (plain_loop(context, block, &length, strides, extra) < 0) return -1;
        if (!can_underflow && are_finite(type, block[out], length, strides[out])) continue;
        for (npy_intp i = 0; i < length; i++) {
            int result = kind_of(type, block[out] + i * strides[out]), inputs = 0;
            if (result < INFINITE && !can_underflow) continue;
            for (int j = 0; j < out; j++) {
                const char *input = data[j] == data[out] ? before + i * size : block[j] + i * strides[j];
                inputs |= kind_of(context->descriptors[j]->type_num, input);
            }
            int flags = flags_for(result, inputs, out == 1, can_underflow);
            /* Only divmod has a second result. */
            if (context->method->nout == 2) flags |= flags_for(kind_of(type, block[3] + i * strides[3]), inputs, 0, 0);
            if (flags) feraiseexcept(flags);
        }
    }
    return 0;
}

static int watched_loop(PyArrayMethod_Context *context, char *const *data, const npy_intp *count,
                        const npy_intp *strides, NpyAuxData *extra) {
    return watch(context, data, *count, strides, extra, 0);
}

static int watched_loop_with_underflow(PyArrayMethod_Context *context, char *const *data, const npy_intp *count,
                                       const npy_intp *strides, NpyAuxData *extra) {
    return watch(context, data, *count, strides, extra, 1);
}

NPY_NO_EXPORT int npy_watch_float_errors(PyArrayMethod_Context *context, PyArrayMethod_StridedLoop **loop) {
    PyUFuncObject *ufunc = (PyUFuncObject *)context->caller;
    if (ufunc->nargs > 4 || ufunc->nin > 2 || ufunc->core_enabled || ufunc->name == NULL) return 0;
    int type = context->descriptors[ufunc->nin]->type_num, wanted;
    if (!(PyTypeNum_ISFLOAT(type) || PyTypeNum_ISCOMPLEX(type)) || !PyDataType_ISNUMBER(context->descriptors[0])) return 0;
    if (_get_bufsize_errmask(NULL, &wanted) < 0) return -1;
    if (wanted != 0 && is_among(ufunc->name, CAN_FAIL)) {
        plain_loop = *loop;
        *loop = wanted & UFUNC_MASK_UNDERFLOW && is_among(ufunc->name, CAN_UNDERFLOW) ? watched_loop_with_underflow
                                                                                      : watched_loop;
    }
    return 0;
}

NPY_NO_EXPORT void npy_note_scalar_errors(const char *name, int type, void *left, void *right, void *result) {
    int kind = kind_of(type, result);
    if (kind != ORDINARY && kind != ONE) {
        int can_underflow = kind < ONE && is_among(name, CAN_UNDERFLOW);
        feraiseexcept(flags_for(kind, kind_of(type, left) | kind_of(type, right), 0, can_underflow));
    }
}

/* Those of all its items, as far as they are not finite. */
static int kinds_in(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)PyArray_FROM_OF(object, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED);
    if (array == NULL) return -1;
    int type = PyArray_TYPE(array), kinds = 0;
    npy_intp count = PyArray_SIZE(array), size = PyArray_ITEMSIZE(array);
    if ((PyTypeNum_ISFLOAT(type) || PyTypeNum_ISCOMPLEX(type)) && !are_finite(type, PyArray_BYTES(array), count, size)) {
        for (npy_intp i = 0; i < count; i++) kinds |= kind_of(type, PyArray_BYTES(array) + i * size);
    }
    Py_DECREF(array);
    return kinds & (INFINITE | NOT_A_NUMBER);
}

NPY_NO_EXPORT PyObject *npy_watched_product(const char *name, PyObject *result, PyObject *left, PyObject *right) {
    int is_plain = result != NULL && (PyArray_CheckExact(result) || PyArray_IsScalar(result, Inexact));
    int results = is_plain && name != NULL && is_among(name, PRODUCTS) ? kinds_in(result) : 0;
    int inputs = results > 0 ? kinds_in(left) : 0;
    inputs |= results > 0 && inputs >= 0 ? kinds_in(right) : 0;
    int errors = (results & NOT_A_NUMBER && !(inputs & NOT_A_NUMBER) ? NPY_FPE_INVALID : 0) |
                 (results && !inputs ? NPY_FPE_OVERFLOW : 0);
    if (results < 0 || inputs < 0 || (errors && PyUFunc_GiveFloatingpointErrors(name, errors) < 0)) Py_CLEAR(result);
    return result;
}

static int watched_cast(PyArrayMethod_Context *context, char *const *data, const npy_intp *count,
                        const npy_intp *strides, NpyAuxData *extra) {
    PyArray_Descr *from = context->descriptors[0], *to = context->descriptors[1];
    /* A value strictly between these becomes one of `to`. */
    double high = to->type_num == NPY_FLOAT ? 0x1.ffffffp127 : ldexp(1, 8 * to->elsize - PyDataType_ISSIGNED(to));
    double low = to->type_num == NPY_FLOAT ? -high : PyDataType_ISSIGNED(to) ? nextafter(-high - 1, -INFINITY) : -1;
    int is_out = 0;
    for (npy_intp i = 0; i < *count; i++) {
        union { float narrow; double wide; } item;
        if (from->type_num == NPY_FLOAT) {
            memcpy(&item, data[0] + i * strides[0], sizeof(float));
            item.wide = item.narrow;
        } else {
            memcpy(&item, data[0] + i * strides[0], sizeof(double));
        }
        is_out |= !(low < item.wide && item.wide < high) && (to->type_num != NPY_FLOAT || isfinite(item.wide));
    }
    if (is_out) feraiseexcept(to->type_num == NPY_FLOAT ? FE_OVERFLOW : FE_INVALID);
    return PyArray_GetStridedNumericCastFn(0, strides[0], strides[1], from->type_num, to->type_num)(
        context, data, count, strides, extra);
}

NPY_NO_EXPORT void npy_watch_float_casts(PyArrayMethod_Spec *spec) {
    int from = spec->dtypes[0]->type_num, to = spec->dtypes[1]->type_num;
    if ((from == NPY_FLOAT || from == NPY_DOUBLE) && (PyTypeNum_ISINTEGER(to) || (to == NPY_FLOAT && from != to))) {
        /* The four loops, for each alignment and stride. */
        for (int slot = 1; slot <= 4; slot++) spec->slots[slot].pfunc = watched_cast;
    }
}
