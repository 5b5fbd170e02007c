#include "tools/record/listing.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "debuginfo/file_search.h"
#include "runtime/programs/lttng/event.h"
#include "runtime/programs/programs.h"
#include "support/printable.h"
#include "support/proc/process_status.h"
#include "tools/live/catalogue.h"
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

static const char *describe_field(struct arena *arena, const struct provided_field *field)
{
    static const char *const KINDS[PROVIDED_KINDS] = {[PROVIDED_INTEGER] = "integer",
                                                      [PROVIDED_FLOAT] = "float",
                                                      [PROVIDED_STRING] = "string",
                                                      [PROVIDED_TEXT] = "string",
                                                      [PROVIDED_ARRAY] = "array"};
    bool is_sequence = field->place.kind == PROVIDED_ARRAY && field->place.length_size;
    return arena_printf(arena, "%s (%s%s)", field->name,
                        field->labels.count ? "enumeration"
                        : is_sequence       ? "sequence"
                                            : KINDS[field->place.kind],
                        field->is_recorded ? "" : ", only for filters");
}

static const char *describe_marker(struct arena *arena, const struct marker *marker, bool with_fields)
{
    const struct provided_event *event = marker->provided;
    if (!event)
        return arena_printf(arena, "%s:%s", marker->provider, marker->name);
    text_list fields = {0};
    for (size_t i = 0; with_fields && i < event->fields.count; i++)
        vector_push(arena, &fields, describe_field(arena, &event->fields.items[i]));
    const char *level = event->level <= INT_MAX ? level_name((int)event->level) : NULL;
    return arena_printf(arena, "%s:%s (level %s)%s%s", event->provider, event->name,
                        level ? level : arena_printf(arena, "%" PRIu64, event->level),
                        fields.count ? ": " : "", text_list_join(arena, &fields, ", "));
}

static text_list events_of(struct arena *arena, pid_t pid, bool with_fields)
{
    text_list names = {0};
    text_list paths = search_process_files(&(struct file_search){.arena = arena, .process = pid});
    vector_each(path, &paths) {
        struct elf_file *file = elf_file_open(*path, &(struct problem){0});
        if (!file)
            continue;
        programs_supply(file, NULL);
        vector_each(marker, &file->markers)
            /* Only LTTng's daemon makes a program dump its state. */
            if ((marker->provided || !marker->has_namesake) &&
                strcmp(marker->provider, "lttng_ust_statedump") != 0)
                text_list_add(arena, &names, describe_marker(arena, marker, with_fields));
        elf_file_close(file);
    }
    return names;
}

void list_programs(const struct store *store, bool with_fields)
{
    struct arena *arena = store->arena;
    pid_list programs = recorder_find_programs(store, arena);
    if (!programs.count)
        puts("No program with liblttng-ust or tscript's tracef library is running.");
    vector_each(pid, &programs) {
        struct process_status status;
        text_list names = events_of(arena, *pid, with_fields);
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
