/* The heap's adapter's services and imports, as lists that both it and the supervisor expand. It serves any
 * file that exports malloc(), and is for `tscript profile --alloc`. */
#pragma once

/* The first has a block, or 0 if its end will not be told, and the number of bytes that it stands for. */
#define HEAP_MARKERS(X)            \
    X(HEAP_ALLOCATED, __allocated) \
    X(HEAP_RELEASED, __released)

#define HEAP_NUMBER(number, name) number,

enum heap_service {
    HEAP_MARKERS(HEAP_NUMBER)
};

/* The supervisor tells the adapter of one file from that of another by this. */
#define HEAP_IMPORTS(X) X(REQUIRED, void *, malloc, (size_t))
