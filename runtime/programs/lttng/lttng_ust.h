/* tracef() in programs that are linked to LTTng's own liblttng-ust, which has no markers. */
#pragma once

#include "abi/bundle.h"
#include "debuginfo/elf_file.h"

/* What one of LTTng's libraries needs. All zero for any other file, and for a bundle that wants no tracef. */
struct lttng_ust {
    uint64_t object, slot;   /* the tracepoint's object, and the word that says which copy of it is in use */
    VECTOR(uint64_t) resets; /* by these instructions, the library has switched the tracepoint off again */
};

/* Also gives the file the marker lttng_ust_tracef:event, which tscript's own tracef library has. */
struct lttng_ust lttng_ust_examine(struct elf_file *file, const struct bundle *bundle);
/* Switches the tracepoint on or off. `memory` is the process's /proc/PID/mem. */
MUST_CHECK bool lttng_ust_switch(const struct lttng_ust *library, int memory, uint64_t bias, bool on);
