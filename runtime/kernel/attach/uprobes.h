/* Probes in programs, as uprobes. The kernel sets the breakpoints and raises the semaphores, and undoes both
 * by itself. */
#pragma once

#include "debuginfo/elf_file.h"
#include "runtime/kernel/driver.h"

/* For a run with targets, whose supervisor attaches them. */
struct uprobe_service uprobes_service(struct kernel_run *run);
/* With no command: attaches for every process, in the files that probes name or that running processes map.
 */
bool uprobes_attach_everywhere(struct kernel_run *run, struct problem *problem);
/* For call_sites.c. The address is one in the file. False if the uprobes cannot be attached. */
bool uprobes_attach_call_site(struct kernel_run *run, const struct elf_file *file, uint64_t return_address,
                              size_t probe, struct uprobe_request *request);
/* Whether the run has ended meanwhile. */
bool uprobes_are_given_up(const struct uprobe_request *request);
/* What the kernel means by the errno of a uprobe that it refuses. */
const char *uprobes_explain(int error);
