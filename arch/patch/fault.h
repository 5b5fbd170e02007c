/* Repairing a fault that the agent has caused. Part of the machine's Patching. */
#pragma once

#include "arch/threads.h"

/* The code at a faulting thread's pc. */
struct faulting_code {
    uint8_t bytes[32];
};

/* If the code is guarded_load() of arch/core.h, sends the thread to where that load fails. */
bool fault_fail_load(const struct faulting_code *code, struct registers *registers);
/* If the code is a trampoline's look for the thread's block, sends the thread to where that finds none. */
bool fault_miss_block(const struct faulting_code *code, struct registers *registers);
/* A process can be forbidden the instruction by which the vDSO tells the time. If the code is that, does its
 * work for it. */
bool fault_emulate_clock(const struct faulting_code *code, struct registers *registers);
