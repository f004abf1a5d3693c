/* Indices and counts have 32 bits here. They give the numbers that they would with 64, or raise. */
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define _MULTIARRAYMODULE
#define _UMATHMODULE
#include <Python.h>

#include "indices.h"
#include "numpy/arrayobject.h"
#include "numpy/arrayscalars.h"

#include "array_method.h"
#include "dtypemeta.h"
#include "gil_utils.h"

/* Two inputs and a result, and then `out`, `dtype` and the other keywords. */
#define MAX_ARGUMENTS 16

static const char *const CAN_OVERFLOW[] = {
    "add", "subtract", "multiply", "square", "power", "left_shift", "lcm", "matmul", "vecdot", "matvec", "vecmat",
};

static int fits(npy_int64 value) { return NPY_MIN_INTP <= value && value <= NPY_MAX_INTP; }

NPY_NO_EXPORT int npy_serves_as_index(PyArrayObject *array, PyArray_Descr *to, NPY_CASTING casting) {
    return to->type_num == NPY_INTP && casting == NPY_SAFE_CASTING && PyArray_ISINTEGER(array) &&
           PyArray_TYPE(array) != NPY_UINT64;
}

/* The cast cannot tell whether its result is for indexing or for arithmetic, so its error is of both kinds. */
static PyObject *index_overflow(void) {
    static PyObject *type;
    if (type == NULL) {
        PyObject *bases = PyTuple_Pack(2, PyExc_IndexError, PyExc_OverflowError);
        type = bases == NULL ? NULL : PyErr_NewException("numpy.IndexOverflowError", bases, NULL);
        Py_XDECREF(bases);
    }
    return type == NULL ? PyExc_OverflowError : type;
}

static int cast_to_index(PyArrayMethod_Context *context, char *const *data, const npy_intp *count,
                         const npy_intp *strides, NpyAuxData *NPY_UNUSED(extra)) {
    int is_wide = context->descriptors[0]->elsize == sizeof(npy_int64);
    const char *from = data[0];
    char *to = data[1];
    for (npy_intp left = *count; left > 0; left--, from += strides[0], to += strides[1]) {
        npy_int64 value = 0;
        if (is_wide) {
            memcpy(&value, from, sizeof(npy_int64));
        } else {
            memcpy(&value, from, sizeof(npy_uint32));
        }
        if (!fits(value)) {
            /* A caller that overlooks the error must not find an index that it can use. */
            for (npy_intp none = NPY_MAX_INTP; left > 0; left--, to += strides[1]) memcpy(to, &none, sizeof none);
            npy_gil_error(index_overflow(),
                          "%lld is out of bounds for an index, which has 32 bits in the sandbox; "
                          "to calculate with indices or counts, use .astype(int) first", value);
            return -1;
        }
        memcpy(to, &value, sizeof(npy_intp));
    }
    return 0;
}

NPY_NO_EXPORT void npy_check_casts_to_index(PyArrayMethod_Spec *spec) {
    int from = spec->dtypes[0]->type_num;
    if (spec->dtypes[1]->type_num == NPY_INTP && (from == NPY_INT64 || from == NPY_UINT64 || from == NPY_UINT32)) {
        /* The four loops, for each alignment and stride. */
        for (int slot = 1; slot <= 4; slot++) spec->slots[slot].pfunc = cast_to_index;
        spec->flags |= NPY_METH_REQUIRES_PYAPI;
    }
}

static int is_index(PyObject *object) {
    return Py_IS_TYPE(object, &PyIntpArrType_Type) ||
           (PyArray_Check(object) && PyArray_TYPE((PyArrayObject *)object) == NPY_INTP);
}

static PyObject *as_type(PyObject *object, int type) {
    PyObject *array = PyArray_FromAny(object, PyArray_DescrFromType(type), 0, 0, 0, NULL);
    return PyArray_Check(object) ? array : PyArray_Return((PyArrayObject *)array);
}

NPY_NO_EXPORT PyArray_Descr *npy_widened_type(PyArray_Descr *type) {
    return type->type_num == NPY_INTP ? PyArray_DescrFromType(NPY_INT64) : NPY_DT_CALL_ensure_canonical(type);
}

NPY_NO_EXPORT PyArrayObject *npy_widened_array(PyObject *object) {
    PyArray_Descr *wide = is_index(object) ? PyArray_DescrFromType(NPY_INT64) : NULL;
    return (PyArrayObject *)PyArray_FromAny(object, wide, 0, 0, NPY_ARRAY_ENSUREARRAY, NULL);
}

/* Whether it leaves the type of an index as it is, beside one in a calculation. */
static int is_narrow(PyObject *object) {
    int type = NPY_OBJECT;
    if (PyLong_Check(object)) {
        return 1;
    } else if (PyArray_Check(object)) {
        type = PyArray_TYPE((PyArrayObject *)object);
    } else if (PyArray_IsScalar(object, Generic)) {
        PyArray_Descr *description = PyArray_DescrFromScalar(object);
        type = description->type_num;
        Py_DECREF(description);
    }
    return type <= NPY_INTP && type != NPY_UINT32;
}

static int needs_widening(PyUFuncObject *ufunc, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (ufunc->nin > 2 || count < ufunc->nin) return 0;
    PyObject *first = args[0], *last = args[ufunc->nin - 1];
    if (!(is_index(first) || is_index(last)) || !is_narrow(first) || !is_narrow(last)) return 0;
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, i);
        int names_a_type = PyUnicode_EqualToUTF8(name, "dtype") || PyUnicode_EqualToUTF8(name, "signature") ||
                           PyUnicode_EqualToUTF8(name, "sig");
        int forbids_casts = PyUnicode_EqualToUTF8(name, "casting") && PyUnicode_Check(args[count + i]) &&
                            (PyUnicode_EqualToUTF8(args[count + i], "no") ||
                             PyUnicode_EqualToUTF8(args[count + i], "equiv"));
        if ((names_a_type && args[count + i] != Py_None) || forbids_casts) return 0;
    }
    for (size_t i = 0; ufunc->name != NULL && i < Py_ARRAY_LENGTH(CAN_OVERFLOW); i++) {
        if (strcmp(ufunc->name, CAN_OVERFLOW[i]) == 0) return 1;
    }
    return 0;
}

static int is_given(PyObject *result, PyObject *const *args, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        int is_one_tuple = PyTuple_Check(args[i]) && PyTuple_GET_SIZE(args[i]) == 1;
        if (result == (is_one_tuple ? PyTuple_GET_ITEM(args[i], 0) : args[i])) return 1;
    }
    return 0;
}

/* Takes over `result`. */
static PyObject *narrowed(PyObject *result) {
    if (!PyArray_IsScalar(result, Int64) &&
        !(PyArray_Check(result) && PyArray_TYPE((PyArrayObject *)result) == NPY_INT64)) {
        return result;
    }
    PyObject *narrow = as_type(result, NPY_INTP);
    if (narrow == NULL && PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        return result;
    }
    Py_DECREF(result);
    return narrow;
}

NPY_NO_EXPORT PyObject *npy_call_widened(npy_ufunc_call *call, PyUFuncObject *ufunc, PyObject *const *args,
                                         Py_ssize_t count, PyObject *keywords, npy_bool is_outer) {
    Py_ssize_t all = count + (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords));
    if (all > MAX_ARGUMENTS || !needs_widening(ufunc, args, count, keywords)) {
        return call(ufunc, args, count, keywords, is_outer);
    }
    /* One wide input makes the whole calculation wide. */
    int place = is_index(args[0]) ? 0 : 1;
    PyObject *wide[MAX_ARGUMENTS];
    memcpy(wide, args, all * sizeof *args);
    wide[place] = as_type(args[place], NPY_INT64);
    if (wide[place] == NULL) return NULL;
    PyObject *result = call(ufunc, wide, count, keywords, is_outer);
    Py_DECREF(wide[place]);
    return result == NULL || is_given(result, args, all) ? result : narrowed(result);
}

NPY_NO_EXPORT void npy_widen_index_scalars(PyNumberMethods *methods) {
    PyNumberMethods *by_ufuncs = PyGenericArrType_Type.tp_as_number;
    methods->nb_add = by_ufuncs->nb_add;
    methods->nb_subtract = by_ufuncs->nb_subtract;
    methods->nb_multiply = by_ufuncs->nb_multiply;
    methods->nb_power = by_ufuncs->nb_power;
    methods->nb_lshift = by_ufuncs->nb_lshift;
}
