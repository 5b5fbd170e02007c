/* Uprobes that the kernel hands on to the threads and processes that a target starts, so that nothing has to
 * stop those. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

/* NULL where the kernel cannot, or we may not. It lasts as long as the process. */
struct inherited *inherited_start(struct kernel_run *run);
/* Makes the uprobes, and gives each hook that fails its refusal. */
void inherited_add(struct inherited *inherited, const hook_list *hooks, const struct uprobe_request *request);
/* Removes those that were made for these hooks. The slow part is done by a thread. */
void inherited_remove(struct inherited *inherited, const hook_list *hooks);
/* Gives them to a thread. On failure it sets errno. */
bool inherited_cover(struct inherited *inherited, pid_t thread, enum covering way);
/* Takes them from every thread, and then frees them. */
void inherited_uncover(struct inherited *inherited);
/* Once the run's links are closed. */
void inherited_end(struct inherited *inherited);
