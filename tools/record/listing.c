#include "tools/record/listing.h"

#include <inttypes.h>
#include <stdio.h>

#include "debuginfo/elf_file.h"
#include "support/printable.h"
#include "tools/live/catalogue.h"
#include "tools/live/processes.h"
#include "tools/record/output/status.h"
#include "tools/record/recorder.h"
#include "trace/lttng_names.h"

static const char *const DOMAIN_TITLES[] = {[DOMAIN_KERNEL] = "Kernel", [DOMAIN_USER] = "User"};

static void show_heading(const struct store *store, const struct recording *recording)
{
    pid_t recorder = store_recorder(store, recording->name);
    printf("Recording %s: ", recording->name);
    if (recorder)
        printf("active, in process %d\n", recorder);
    else
        puts(store_tally(store, recording->name).is_running ? "inactive, since its recorder was killed"
                                                            : "inactive");
    if (recording->output)
        printf("  %s: %s\n", recording->settings.flight.is_on ? "Snapshots" : "Trace", recording->output);
}

bool list_recording(const struct store *store, const char *name, struct problem *problem)
{
    struct recording recording;
    if (!store_load(store, name, &recording, problem))
        return false;
    struct tally tally = store_tally(store, recording.name);
    show_heading(store, &recording);
    output_show_status(store->arena, &recording, &tally);
    if (tally.written || tally.lost)
        printf("  In finished traces: %" PRIu64 " events written, %" PRIu64 " lost\n", tally.written,
               tally.lost);
    for (enum domain domain = DOMAIN_KERNEL; domain <= DOMAIN_USER; domain++) {
        vector_each(rule, &recording.plan.rules)
            if (rule->domain == domain)
                printf("  %s event: %s\n", DOMAIN_TITLES[domain], rule_describe(store->arena, rule));
        const char *tracked = tracking_describe(store->arena, &recording.plan.tracking[domain]);
        if (tracked)
            printf("  %s events are kept for: %s\n", DOMAIN_TITLES[domain], tracked);
        if (recording.plan.contexts[domain].count)
            printf("  %s contexts: %s\n", DOMAIN_TITLES[domain],
                   text_list_join(store->arena, &recording.plan.contexts[domain], ", "));
    }
    return true;
}

static void show_names(struct arena *arena, const char *title, text_list *names)
{
    text_list_sort(names);
    printf("%s:\n", printable_text(arena, title));
    vector_each(name, names)
        printf("  %s\n", printable_text(arena, *name));
}

bool list_tracepoints(struct arena *arena, struct problem *problem)
{
    struct catalogue catalogue = {.options = compile_defaults(arena)};
    const point_listing *tracepoints = catalogue_tracepoints(&catalogue, problem);
    if (!tracepoints)
        return false;
    text_list names = {0};
    vector_each(tracepoint, tracepoints)
        vector_push(arena, &names, lttng_event_name(arena, tracepoint->name));
    for (enum dump_event event = 0; event < DUMP_EVENTS; event++)
        vector_push(arena, &names, state_dump_name(event));
    show_names(arena, "Kernel events", &names);
    return true;
}

void list_calls(struct arena *arena)
{
    text_list names = {0};
    for (const struct syscall *call = arch_native()->syscalls; call->name; call++)
        vector_push(arena, &names, lttng_call_name(call->name));
    show_names(arena, "System calls", &names);
}

void list_programs(const struct store *store)
{
    struct arena *arena = store->arena;
    pid_list programs = recorder_find_programs(store, arena);
    if (!programs.count)
        puts("No program with tscript's tracef library is running.");
    vector_each(pid, &programs) {
        struct process_status status;
        struct problem ignored;
        struct elf_file *file = elf_file_open(arena_printf(arena, "/proc/%d/exe", *pid), &ignored);
        text_list names = {0};
        vector_push(arena, &names, TRACEF_EVENT);
        for (size_t i = 0; file && i < file->markers.count; i++)
            text_list_add(
                arena, &names,
                arena_printf(arena, "%s:%s", file->markers.items[i].provider, file->markers.items[i].name));
        elf_file_close(file);
        if (process_status_of(*pid, &status))
            show_names(arena, arena_printf(arena, "Process %d, %s", *pid, status.name), &names);
    }
}

void list_recordings(const struct store *store)
{
    text_list names = store_names(store);
    if (!names.count)
        puts("There is no recording.");
    vector_each(name, &names) {
        struct recording recording;
        struct problem problem;
        if (store_load(store, *name, &recording, &problem))
            show_heading(store, &recording);
        else
            printf("Recording %s: %s\n", *name, problem.text);
    }
}
