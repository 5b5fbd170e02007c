/* The places in one file at which a bundle's handlers run, as uprobes need them. */
#pragma once

#include "debuginfo/elf_file.h"
#include "runtime/kernel/driver.h"
#include "runtime/markers.h"

/* One place in a file at which to run one probe's handler. */
struct hook {
    size_t probe;
    bool is_in_adapter;
    uint64_t offset, semaphore_offset; /* in the file */
    offset_t site;
    unsigned doubt;      /* as uprobe_place_doubt() gives it, until the kernel has accepted it */
    const char *refusal; /* why it is not probed, or NULL */
};

#define UPROBE_REFUSED_INSTRUCTION "the kernel cannot probe the instruction there"

typedef VECTOR(struct hook) hook_list;

/* In the order in which to attach them. `patched` is as in a struct uprobe_request. False if the region has
 * no room. */
bool uprobe_sites_write(struct session *session, const struct elf_file *file,
                        const marker_match_list *matches, const pid_list *patched, struct arena *owner,
                        hook_list *hooks);
