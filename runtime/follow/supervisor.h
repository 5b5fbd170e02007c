/* The supervisor: a process of its own that follows the targets and their descendants with ptrace.
 *
 * It gives each process the agent, patches each file as it is mapped, and repairs faults in handlers. It
 * takes no part in a normal hit. Because it outlives the controller, it can undo all that even when tscript
 * is killed.
 *
 *   supervisor.c  its life: start and main loop             launch.c   the command, held before its exec
 *   attach.c      seizing the targets                       detach.c   undoing it all
 *   events.c      what each ptrace stop means               signals.c  faults, and signals during a hit
 *   hold.c        stopping all threads of a process         lives.c    process probes
 *   space.c       address spaces, and threads in them       install.c  the agent in an address space
 *   modules.c     the files in an address space             arm.c      changing one of them
 *   inject.c      system calls made by a stopped thread     seccomp.c  which of those it would survive
 *   tasks.c       the table of traced threads               patch/     where and how to put jumps */
#pragma once

#include "runtime/runtime.h"
#include "runtime/shared_memory.h"

#define SUPERVISOR_NAME "ts-supervisor"

/* Runs in a fresh child of the controller. Without `memory`, it only starts the command, if there is one, and
 * waits for the targets to end. */
_Noreturn void supervisor_main(const struct bundle *bundle, const struct run_options *options,
                               const struct shared_memory *memory, int channel);
