/* `fdopen` for a descriptor from `os.dup`, which the sandbox's Python knows and its libc does not. */
#include <errno.h>
#include <stdio.h>

/* Takes over what a function of `os` has returned. */
static inline long long npy_number_or_errno(PyObject *result) {
    long long number = result == NULL ? -1 : result == Py_None ? 0 : PyLong_AsLongLong(result);
    Py_XDECREF(result);
    if (number < 0) {
        PyErr_Clear();
        errno = EIO;
    }
    return number;
}

#define NPY_CALL_OS(name, format, cookie, ...)                                                       \
    npy_number_or_errno(PyObject_CallMethod(PyDict_GetItemString(PyImport_GetModuleDict(), "os"), name, \
                                            "i" format, (int)(intptr_t)(cookie), ##__VA_ARGS__))

static inline ssize_t npy_stream_read(void *cookie, char *buffer, size_t size) {
    return NPY_CALL_OS("readinto", "N", cookie, PyMemoryView_FromMemory(buffer, size, PyBUF_WRITE));
}

static inline ssize_t npy_stream_write(void *cookie, const char *buffer, size_t size) {
    size_t done = 0;
    for (long long written = 1; done < size && written > 0; done += written > 0 ? written : 0) {
        PyObject *rest = PyMemoryView_FromMemory((char *)buffer + done, size - done, PyBUF_READ);
        written = NPY_CALL_OS("write", "N", cookie, rest);
    }
    return done < size ? -1 : (ssize_t)done;
}

static inline int npy_stream_seek(void *cookie, off_t *position, int whence) {
    *position = NPY_CALL_OS("lseek", "Li", cookie, (long long)*position, whence);
    return *position < 0 ? -1 : 0;
}

/* It is also called with an exception on its way. */
static inline int npy_stream_close(void *cookie) {
    PyObject *pending = PyErr_GetRaisedException();
    int result = NPY_CALL_OS("close", "", cookie);
    PyErr_SetRaisedException(pending);
    return result;
}

static inline FILE *npy_fdopen(int descriptor, const char *mode) {
    cookie_io_functions_t functions = {npy_stream_read, npy_stream_write, npy_stream_seek, npy_stream_close};
    return fopencookie((void *)(intptr_t)descriptor, mode, functions);
}
