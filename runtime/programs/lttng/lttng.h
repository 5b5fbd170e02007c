/* Programs that are linked to LTTng's own liblttng-ust. Their providers' events become markers, which lie in
 * an adapter: see interface.h. */
#pragma once

#include "runtime/programs/lttng/providers.h"
#include "runtime/programs/programs.h"

/* A place in LTTng's own libraries at which the supervisor must look at the tracepoints again. */
struct lttng_hook {
    uint64_t address;
    const char *handler; /* in the agent */
};

/* An event that a probe asks for. */
struct wanted_event {
    const struct provider_event *described;
    const char *name; /* PROVIDER:NAME */
    uint64_t stub;    /* in the adapter */
    struct bundle_bytes facts;
    uint64_t published; /* the offset of the facts in the region, or 0 */
};

/* What a file has to do with LTTng in one run. */
struct lttng_plan {
    VECTOR(struct lttng_hook) hooks;
    tracepoint_site_list sites;
    address_list providers;
    VECTOR(struct wanted_event) events;
    text_list warnings;
};

/* Adds a marker for each event of the file's providers. `open_adapter` is called if there are any. */
void lttng_supply(struct elf_file *file,
                  struct elf_file *(*open_adapter)(struct elf_file *file, const char *name));
/* Adds to `needs` if any of the matches is such a marker. */
struct lttng_plan lttng_make_plan(struct elf_file *file, const struct bundle *bundle,
                                  const marker_match_list *matches, struct program_needs *needs);
