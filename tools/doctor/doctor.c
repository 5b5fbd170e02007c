#include "tools/doctor/doctor.h"

#include <stdio.h>

#include "kmod/kbuild.h"
#include "runtime/kernel/obstacles.h"
#include "tools/doctor/trial.h"

/* The runtimes that can run a script here */
struct working {
    bool user, bpf, kmod;
};

static bool show(const char *what, const char *obstacle)
{
    printf("%-30s %s%s\n", what, obstacle ? "no: " : "yes", obstacle ? obstacle : "");
    return !obstacle;
}

/* Both kernel runtimes have these probes. They are tried only on bpf, as a module takes long to build. */
static const char *source_obstacle(struct arena *arena, struct working working, const char *source,
                                   const char *point, const char *if_missing)
{
    if (event_source(source) < 0)
        return if_missing;
    if (working.bpf)
        return trial_of_command(arena, "bpf", point);
    return working.kmod ? NULL : "the kernel has them, but they need the bpf or the kmod runtime";
}

bool doctor_report(struct arena *arena)
{
    struct kernel kernel;
    struct problem problem;
    kernel_init(&kernel, arena, NULL, NULL);
    printf("Linux %s\n\n", kernel.release);
    struct working working;
    working.user = show("user runtime", trial_of_command(arena, "user", NULL));
    working.user |= show("user runtime, with -x", trial_of_attaching(arena));
    const char *obstacle = bpf_obstacle(arena);
    working.bpf =
        show("bpf runtime", obstacle ? obstacle : trial_of_command(arena, "bpf", "syscall.exit_group"));
    working.kmod = show("kmod runtime, loading", kmod_obstacle(arena));
    show("kmod runtime, building", kbuild_obstacle(&kernel));
    putchar('\n');
    show("kernel types", kernel_btf(&kernel, &problem) ? NULL : problem.text);
    show("tracepoints by system", kernel_tracepoint_system(&kernel, "sched_switch")
                                      ? NULL
                                      : "tracefs cannot be read; run as root, or give names alone");
    show("kprobes",
         source_obstacle(
             arena, working, "kprobe", "kprobe.function(\"do_exit\")",
             "the kernel lacks CONFIG_KPROBE_EVENTS; kernel.function works only where it allows fentry"));
    show("uprobes",
         source_obstacle(arena, working, "uprobe", NULL,
                         "the kernel lacks CONFIG_UPROBE_EVENTS; markers work on the user runtime"));
    return working.user || working.bpf || working.kmod;
}
