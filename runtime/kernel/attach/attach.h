/* Hooking a bundle's handlers into the kernel. A family of probes is one file here, which serves both kernel
 * runtimes, and one row in attach.c. */
#pragma once

#include <stdint.h>

#include "abi/module_interface.h"
#include "runtime/kernel/driver.h"

/* Attaches every probe that sits in the kernel itself. Those in programs follow their files: see uprobes.h.
 */
bool attach_in_kernel(struct kernel_run *run, struct problem *problem);

/* Each attaches the bundle's probe of this number, or says why it cannot. */
bool tracepoint_attach(struct kernel_run *run, size_t probe, struct problem *problem);
bool trace_record_attach(struct kernel_run *run, size_t probe, struct problem *problem);
bool function_attach(struct kernel_run *run, size_t probe, struct problem *problem);
bool perf_attach(struct kernel_run *run, size_t probe, struct problem *problem);
bool netfilter_attach(struct kernel_run *run, size_t probe, struct problem *problem);

/* Attaches those of the probes of this kind that can go in batches, and marks them in `is_attached`. */
void function_attach_batches(struct kernel_run *run, enum probe_kind kind, bool *is_attached);

/* For families, on kmod. `name` completes the request. On failure, errno is set too. */
bool attach_by_module(const struct kernel_run *run, struct tscript_attach request, const char *name,
                      struct problem *problem);
