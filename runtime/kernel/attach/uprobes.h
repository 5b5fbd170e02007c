/* Probes in programs, as uprobes. The kernel sets the breakpoints and raises the semaphores, and undoes both
 * by itself. */
#pragma once

#include "runtime/kernel/driver.h"

/* Attaches to the sites of a file that one process has just mapped. `adapter` is the path of the file's
 * adapter, without which the markers that it supplies are left out. */
bool uprobes_attach_process(struct kernel_run *run, pid_t pid, const char *path, const char *adapter,
                            struct problem *problem);
void uprobes_forget_process(struct kernel_run *run, pid_t pid);
/* With no command: attaches for every process, in the files that probes name or that running processes map.
 */
bool uprobes_attach_everywhere(struct kernel_run *run, struct problem *problem);
