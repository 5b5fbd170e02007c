/* What to do to one file: which sites get which handlers, and which instructions make room for them. A plan
 * is made once and serves every process that maps the file. Its addresses are those in the file. */
#pragma once

#include <linux/sched.h>

#include "abi/bundle.h"
#include "arch/patch/trampoline.h"
#include "debuginfo/places.h"
#include "runtime/programs/lttng/lttng.h"
#include "runtime/programs/programs.h"

/* With these, LeakSanitizer starts the process that stops the others with ptrace. */
#define CHECKER_CLONE_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED)

/* The part of a plan that changes. */
struct plan_use {
    size_t modules;
    bool has_been_used;
    bool is_considered; /* as a reason why probes have not matched */
    int64_t idle_since; /* or 0 */
    uint64_t number;    /* in the order of making */
    int handle;         /* a descriptor that only names the file, or negative */
    bool is_announced;  /* the controller knows that a target has the file */
    VECTOR(struct file_plan *) supplements;
    address_list awaited; /* the seeds of those that are being made */
};

struct file_plan {
    struct elf_file *file; /* whose arena holds the plan */
    const char *name;
    struct plan_use *use;
    planned_site_list sites; /* by address */
    move_list moves;
    address_list semaphores;
    struct program_needs needs;
    struct file_plan *adapter; /* for the sites in the file's adapter, or NULL if it needs none */
    int adapter_file;          /* the supervisor's descriptor of that adapter's code, or negative */
    struct lttng_plan lttng;
    bool has_markers, is_glibc_loader;
    bool hides_filters; /* it could install a seccomp filter past the hooks, and that would matter */
    bool *matched;      /* per probe */

    range_list callees;    /* the functions whose exits all end pending calls, by address */
    address_list expected; /* places in those that tail calls are likely to lead to */
    /* A *supplement* has only more callees, for a file that is already running. */
    const struct file_plan *base; /* or NULL */
    uint64_t seed;                /* the start of the function that it was made for */

    text_list notes, warnings;
    const char *refusal; /* why the file's markers cannot be probed, or NULL */
};

/* `name` is the file's path as the target knows it. `may_be_running` is as for programs_find_needs(). */
struct file_plan *plan_file(struct elf_file *file, const char *name, const struct bundle *bundle,
                            bool may_be_running);
/* For messages. */
const char *planned_site_name(const struct planned_site *site);
struct planned_site *plan_add_site(struct file_plan *plan, uint64_t address);

/* What to make a supplement for. */
struct supplement_order {
    const struct file_plan *base;
    uint64_t seed;
    address_list known; /* the starts of the callees that it is to leave out */
};

/* `file` is the base's, opened again. */
struct file_plan *plan_supplement(struct elf_file *file, const struct bundle *bundle,
                                  const struct supplement_order *order);
/* Closes its file too, and frees its supplements. */
void plan_free(struct file_plan *plan);
