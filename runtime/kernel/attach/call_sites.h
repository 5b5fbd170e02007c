/* Uprobes around the call instructions that tail calls return to, as hits ask for them. The other half is
 * runtime/kernel/image/call_sites.c. */
#pragma once

#include "runtime/kernel/driver.h"
#include "runtime/markers.h"

/* These two are as in a struct uprobe_service. */
bool call_sites_probe(struct kernel_run *run, int64_t patience);
void call_sites_answer(struct kernel_run *run);
/* Has a process ask again, or with 0 every process. */
void call_sites_forget(const struct kernel_run *run, pid_t pid);
/* The sites before and after the call. None if no call returns to that address of the file. */
marker_match_list call_sites_matches(struct arena *arena, const struct elf_file *file,
                                     uint64_t return_address, size_t probe);
