/* A file's many uprobes, attached in a few links of multi.h. One by one, the kernel takes a tenth of a second
 * to remove each. */
#pragma once

#include "runtime/kernel/attach/uprobe_sites.h"

/* Whether the hooks are enough for that, and the kernel can. */
bool batches_suit(const hook_list *hooks);
/* Gives each hook that fails its refusal. The request's process must have its first thread. */
void batches_attach(struct kernel_run *run, hook_list *hooks, const struct uprobe_request *request);
