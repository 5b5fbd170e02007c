/* The supervisor: a process of its own that follows the command and its descendants with ptrace.
 *
 * It gives each process the agent, patches each file as it is mapped, and repairs faults in handlers. It
 * takes no part in a normal hit. Because it outlives the controller, it can undo all that even when tscript
 * is killed.
 *
 *   supervisor.c  its life: start the command, loop, undo       launch.c   the command, held before its exec
 *   events.c      what each ptrace stop means                   signals.c  faults, and signals during a hit
 *   space.c       the agent in an address space                 modules.c  the files in an address space
 *   inject.c      system calls made by a stopped thread         patch/     where and how to put jumps */
#pragma once

#include "runtime/runtime.h"
#include "runtime/user/shared_memory.h"

/* Runs in a fresh child of the controller. Without `memory`, it only starts the command and waits for it. */
_Noreturn void supervisor_main(const struct bundle *bundle, const struct command *command,
                               const struct shared_memory *memory, int channel);
