/* What to do to one file: which sites get which handlers, and which instructions make room for them. A plan
 * is made once and serves every process that maps the file. Its addresses are those in the file. */
#pragma once

#include "abi/bundle.h"
#include "arch/patch/room.h"
#include "runtime/programs/lttng/lttng_ust.h"
#include "runtime/programs/programs.h"

struct planned_site {
    uint64_t address;
    size_t order;                        /* among the sites at one address */
    const struct marker *marker;         /* NULL at a function that the supervisor hooks for itself */
    text_list handlers;                  /* symbols of the agent, in the order to run them */
    uint64_t operands;                   /* as in an attachment, for all the handlers */
    const struct entry_hook *entry_hook; /* instead of handlers */
    const char *otherwise;               /* for a hook: what its loss means */
    bool may_fail;                       /* only wildcards ask for it */
};

struct file_plan {
    struct elf_file *file; /* whose arena holds the plan */
    const char *name;
    VECTOR(struct planned_site) sites; /* by address */
    move_list moves;
    address_list semaphores;
    struct program_needs needs;
    struct file_plan *adapter; /* for the sites in the file's adapter, or NULL if it needs none */
    int adapter_file;          /* the supervisor's descriptor of that adapter's code, or negative */
    struct lttng_ust lttng;
    bool has_markers;
    bool *matched; /* per probe */

    text_list notes, warnings;
    const char *refusal; /* why the file's markers cannot be probed, or NULL */
};

/* `name` is the file's path as the target knows it. `may_be_running` is as for programs_find_needs(). */
struct file_plan *plan_file(struct elf_file *file, const char *name, const struct bundle *bundle,
                            bool may_be_running);
