/* For --merge: how a run's globals leave one region and are added to another. The bundle's `script_exchange`
 * does both, so only its own code knows what the words mean. It is freestanding. */
#pragma once

#include "abi/common.h"

#define EXCHANGE_SYMBOL "script_exchange"

enum exchange_step {
    EXCHANGE_EXPORT,
    EXCHANGE_CHECK, /* reads the words and changes no global; it comes before any import */
    EXCHANGE_IMPORT_FIRST,
    EXCHANGE_IMPORT,
};

struct exchange {
    uint64_t step;
    void (*put)(struct exchange *self, const void *words, uint64_t count);
    const uint64_t *next, *end; /* what was put on a host, or anything at all */
    uint64_t is_malformed;
    /* The starting value of each long that is no array, in turn. A check stores them. */
    int64_t *start;
    /* Hosts disagree on a value that cannot be added up. */
    void (*note_conflict)(struct exchange *self, const char *name);
};

typedef void exchange_function(struct context *context, struct exchange *exchange);
