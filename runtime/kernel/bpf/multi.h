/* Several uprobes in one link. Unlike a perf event, that needs no lock which the kernel holds while it waits
 * for running handlers. So it can be attached while a handler waits for it. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

/* From Linux 6.12 on, which is also where removing a perf event waits for the handlers of all other uprobes.
 */
bool multi_is_usable(void);
/* The program for such links, or -1. The run owns it. */
int multi_program(struct bpf_run *run, size_t probe, struct problem *problem);
/* Returns the link, or minus the error. Any thread may call it. `pid` is -1 for every process, and else must
 * have its first thread. */
int multi_link(int program, const hook_list *hooks, const char *path, pid_t pid);
/* Both, for hooks that are all one probe's. The run owns the link. */
bool multi_attach(struct bpf_run *run, const hook_list *hooks, const char *path, pid_t pid);
