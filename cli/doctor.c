#include "cli/doctor.h"

#include <stdio.h>
#include <stdlib.h>

#include "kmod/kbuild.h"
#include "runtime/kernel/obstacles.h"

static bool show(const char *what, const char *obstacle)
{
    printf("%-30s %s%s\n", what, obstacle ? "no: " : "yes", obstacle ? obstacle : "");
    return !obstacle;
}

int doctor_main(struct arena *arena)
{
    struct kernel kernel;
    struct problem problem;
    kernel_init(&kernel, arena, NULL, NULL);
    printf("Linux %s\n\n", kernel.release);
    bool any = show("user runtime", user_obstacle(arena));
    any |= show("bpf runtime", bpf_obstacle(arena));
    any |= show("kmod runtime, loading", kmod_obstacle(arena));
    show("kmod runtime, building", kbuild_obstacle(&kernel));
    putchar('\n');
    show("kernel types", kernel_btf(&kernel, &problem) ? NULL : problem.text);
    show("tracepoints by system", kernel_tracepoint_system(&kernel, "sched_switch")
                                      ? NULL
                                      : "tracefs cannot be read; run as root, or give names alone");
    show("kprobes",
         event_source("kprobe") >= 0
             ? NULL
             : "the kernel lacks CONFIG_KPROBE_EVENTS; kernel.function works only where it allows fentry");
    show("uprobes", event_source("uprobe") >= 0
                        ? NULL
                        : "the kernel lacks CONFIG_UPROBE_EVENTS; markers work on the user runtime");
    return any ? EXIT_SUCCESS : EXIT_FAILURE;
}
