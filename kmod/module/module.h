/* The hand-written part of a script's kernel module. It uses exported interfaces only.
 *
 * One controller opens the module's device, maps the region, and asks for each attachment. When the device is
 * closed, for whatever reason, everything is detached. */
#pragma once

#include <linux/ioctl.h>
#include <linux/preempt.h>
#include <linux/smp.h>
#include <linux/types.h>

#include "embedded_call.h"
#include "module_interface.h"

static inline notrace void run_handler(const struct tscript_hit *hit)
{
    preempt_disable_notrace();
    script_hit(hit, raw_smp_processor_id());
    preempt_enable_notrace();
}

struct mm_struct;

/* targets.c */
bool targets_have_current(void);
bool targets_have_memory(const struct mm_struct *memory);

/* targets.c, perf.c, netfilter.c and attach.c. The caller serialises these. */
int targets_add(const struct tscript_target *request);
/* No uprobe may be left. */
void targets_forget(void);
int perf_add(const struct tscript_perf *request);
void perf_remove_all(void);
int netfilter_add(const struct tscript_netfilter *request);
void netfilter_remove_all(void);
int attach_add(const struct tscript_attach *request);
int attach_forget_file(const struct tscript_attach *request);
/* Returns once no handler is running, with the number of hits that the kernel missed. */
uint64_t attach_remove_all(void);
