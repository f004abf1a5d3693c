/* What all libraries share, and the engine does not keep for them. */
#include <fenv.h>

/* The exception that is on its way to a handler. Only the code that wasmhost adds uses it. */
unsigned long long __wasm_thrown;

/* numpy's linear algebra reports a singular matrix by raising one of these. */
static int flags;

int feraiseexcept(int which) {
    flags |= which;
    return 0;
}

int feclearexcept(int which) {
    flags &= ~which;
    return 0;
}

int fetestexcept(int which) { return flags & which; }

/* The only thread never ends, and never forks. */
int __cxa_thread_atexit(void (*destroy)(void *), void *object, void *library) { return 0; }
int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) { return 0; }
