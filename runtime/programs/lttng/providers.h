/* What a file has of LTTng-UST 2.13 or later, whose headers lay it out as constant data. A *tracepoint* is
 * the object that a call of lttng_ust_tracepoint() tests. A *provider* describes events, and has the code
 * that evaluates their fields. The two may be in different files, and belong together by name. */
#pragma once

#include "debuginfo/elf_file.h"
#include "runtime/programs/lttng/event.h"

struct provider_event {
    struct provided_event event; /* comes first, as a marker points to it */
    const char *signature;       /* its arguments, as they were written */
    uint64_t callback;
    size_t provider; /* its number in the file */
};

struct tracepoint_site {
    const char *name; /* PROVIDER:NAME */
    const char *signature;
    uint64_t pointer; /* the word that says which copy of the object is in use */
};

struct providers {
    address_list descriptions; /* one for each provider */
    VECTOR(struct provider_event) events;
    text_list unreadable; /* the names of further events */
};

typedef VECTOR(struct tracepoint_site) tracepoint_site_list;

/* A quick test, which LTTng's own libraries pass too. */
bool providers_may_be_in(const struct elf_file *file);
/* What these return lives in the file's arena. */
struct providers providers_read(struct elf_file *file);
tracepoint_site_list tracepoint_sites_read(struct elf_file *file);
