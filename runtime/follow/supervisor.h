/* The supervisor: a process of its own that follows the targets and their descendants, with ptrace if the
 * script needs that.
 *
 * It gives each process the agent, patches each file as it is mapped, and repairs faults in handlers. It
 * takes no part in a normal hit. Because it outlives the controller, it can undo all that even when tscript
 * is killed. It never waits for the controller.
 *
 *   supervisor.c  its life: start and main loop             launch.c   the command, held before its exec
 *   attach.c      seizing the targets                       detach.c   undoing it all
 *   events.c      what each ptrace stop means               tasks.c    the table of traced threads
 *   hold.c        stopping all threads of a process         enter.c    a new address space
 *   modules.c     the files in an address space             process_probes.c  process.begin and its kin
 *   outbox.c      messages for the controller               waits.c    threads that wait for slow work
 *   following.c   doing without ptrace                      succession/  passing the targets to another run
 *   callees.c     the targets of tail calls                 carriers.c  uprobes whose thread ends
 *   selecting.c   targets that come later, by name or cgroup
 *
 * What it does inside a process is in `runtime/inprocess/`. */
#pragma once

#include "runtime/runtime.h"
#include "runtime/shared_memory.h"
#include "runtime/uprobe_service.h"
#include "support/system/clock.h"

/* For which a thread of a process that was attached to may be kept waiting. */
#define LONGEST_PAUSE (70 * MILLISECOND)

/* What the supervisor works with, if it is to follow the targets. */
struct following {
    const struct shared_memory *memory;   /* for the agents */
    const struct uprobe_service *uprobes; /* NULL if probes in programs run in-process */
};

/* Runs in a fresh child of the controller. `region` is the script's. Without `following`, it only starts the
 * command, if there is one, and waits for the targets to end. */
_Noreturn void supervisor_main(const struct bundle *bundle, const struct run_options *options,
                               const struct following *following, const struct region *region, int channel);
