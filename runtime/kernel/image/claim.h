/* The part of the core's platform that BPF and the module share. */
#pragma once

#include "bundle/kernel_abi.h"
#include "runtime/core/builtins.h"

/* Takes one of the CPU's workers, and returns its number plus one. With none free, counts the hit and returns
 * 0. */
uint64_t kernel_claim(uint64_t cpu);
void kernel_release(const struct context *context);
/* `registers` is a struct pt_regs. */
void kernel_fetch_operands(struct context *context, offset_t site, const uint64_t *registers);

static inline offset_t kernel_worker(uint64_t claim)
{
    return region_header()->workers[(claim - 1) % MAX_WORKERS];
}
