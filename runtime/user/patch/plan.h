/* What to do to one file: which sites get which handlers, and which windows make room for them. A plan is
 * made once and serves every process that maps the file. Its addresses are those in the file. */
#pragma once

#include "bundle/bundle.h"
#include "runtime/user/patch/flow.h"
#include "runtime/user/quirks.h"

struct planned_site {
    uint64_t address;
    const struct marker *marker; /* NULL at a function that the supervisor hooks for itself */
    text_list handlers;          /* symbols of the agent, in the order to run them */
    uint64_t operands;           /* bit N: some handler reads operand N */
    struct repair repair;        /* instead of handlers, if it has calls */
};

/* A window that reaches its trampoline by way of an island. */
struct hop {
    uint64_t window, island;
};

struct file_plan {
    struct elf_file *file; /* whose arena holds the plan */
    const char *name;
    VECTOR(struct planned_site) sites; /* by address */
    flow_list functions;
    VECTOR(struct hop) hops;
    address_list semaphores;
    bool has_markers;
    bool *matched; /* per probe */

    text_list notes, warnings;
    const char *refusal; /* why the file's markers cannot be probed, or NULL */
};

/* `name` is the file's path as the target knows it. */
struct file_plan *plan_file(struct elf_file *file, const char *name, const struct bundle *bundle);
