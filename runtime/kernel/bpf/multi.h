/* Several uprobes in one link. Unlike a perf event, that needs no lock which the kernel holds while it waits
 * for running handlers. So it can be attached while a handler waits for it. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

/* From Linux 6.12 on, which is also where removing a perf event waits for the handlers of all other uprobes.
 */
bool multi_is_usable(void);
/* The hooks are all one probe's. `pid` is -1 for every process, and else must have its first thread. */
bool multi_attach(struct bpf_run *run, const hook_list *hooks, const char *path, pid_t pid);
