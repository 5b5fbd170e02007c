#include "runtime/programs/lttng/lttng.h"

#include <string.h>

#include "debuginfo/code/exits.h"
#include "debuginfo/operand.h"
#include "runtime/programs/lttng/interface.h"
#include "support/map.h"

/* The operands of a stub's marker */
enum {
    STUB_VALUES,
    STUB_LINK,
};

/* An argument is a field's number, or a pointer to its characters or elements. They are numbered as in a
 * trace, which lacks the fields that are only for filters. */
static const struct indirect_operands *operands_of(struct arena *arena, const struct provided_event *event)
{
    struct indirect_operands *operands = arena_new(arena, struct indirect_operands);
    vector_each(field, &event->fields) {
        int64_t word = field->place.word + provided_has_elements(field->place);
        if (field->is_recorded && operands->argument_count < PROVIDED_ARGUMENTS)
            operands->items[operands->argument_count++] =
                (struct indirect_operand){INDIRECT_WORD, STUB_VALUES, word * (int64_t)sizeof(uint64_t),
                                          field->place.kind == PROVIDED_FLOAT};
    }
    operands->items[PROVIDED_VALUES_OPERAND] =
        (struct indirect_operand){INDIRECT_POINTER, STUB_VALUES, 0, false};
    operands->items[PROVIDED_FACTS_OPERAND] =
        (struct indirect_operand){INDIRECT_WORD, STUB_LINK, offsetof(struct link, facts), false};
    return operands;
}

static const char *name_of(struct arena *arena, const struct marker *marker)
{
    return arena_printf(arena, "%s:%s", marker->provider, marker->name);
}

/* An LTTng that is configured with --with-sdt also leaves a note at each call of a tracepoint. */
static void find_namesakes(struct elf_file *file)
{
    struct arena arena = {0};
    struct map provided = {0};
    vector_each(marker, &file->markers)
        if (marker->provided)
            map_put(&arena, &provided, name_of(&arena, marker), marker);
    vector_each(marker, &file->markers) {
        struct marker *other = marker->provided ? NULL : map_get(&provided, name_of(&arena, marker));
        if (other)
            marker->has_namesake = other->has_namesake = true;
    }
    arena_free(&arena);
}

void lttng_supply(struct elf_file *file,
                  struct elf_file *(*open_adapter)(struct elf_file *file, const char *name))
{
    struct providers providers = providers_read(file);
    if (!providers.events.count)
        return;
    struct elf_file *image = open_adapter(file, "lttng");
    const struct marker *stub = image->markers.items;
    vector_each(described, &providers.events) {
        while (!marker_matches(stub, "lttng", "stub"))
            stub++;
        struct marker marker = *stub++;
        marker.provider = described->event.provider;
        marker.name = described->event.name;
        marker.adapter = image;
        marker.provided = &described->event;
        marker.level = described->event.level;
        marker.indirect = operands_of(&file->arena, &described->event);
        vector_push(&file->arena, &file->markers, marker);
    }
    find_namesakes(file);
}

static void hook_entry(struct elf_file *file, const char *function, const char *handler,
                       struct lttng_plan *plan)
{
    uint64_t address = elf_file_symbol(file, function);
    if (address)
        vector_push(&file->arena, &plan->hooks, (struct lttng_hook){address, handler});
}

static void hook_returns(struct elf_file *file, const char *function, struct lttng_plan *plan)
{
    uint64_t address = elf_file_symbol(file, function);
    uint64_t end;
    if (!address || !elf_file_function_at(file, address, &address, &end))
        return;
    for (struct branch branch; address < end && exits_read_branch(file, address, &branch);
         address = branch.next)
        if (branch.is_return)
            vector_push(&file->arena, &plan->hooks, (struct lttng_hook){address, "agent_hook_loader"});
}

/* LTTng writes over a tracepoint's listeners when a file registers it, and when a daemon enables or disables
 * its event. It ends each batch of a daemon's changes by pruning. */
static void find_hooks(struct elf_file *file, struct lttng_plan *plan)
{
    if (!providers_may_be_in(file))
        return;
    hook_entry(file, "lttng_ust_probe_register", "agent_hook_new_provider", plan);
    hook_entry(file, "lttng_ust_probe_unregister", "agent_hook_leaving_provider", plan);
    hook_entry(file, "lttng_ust_tp_probe_prune_release_queue", "agent_hook_loader", plan);
    hook_returns(file, "lttng_ust_tracepoint_module_register", plan);
    hook_returns(file, "lttng_ust_tracepoint_provider_register", plan);
    hook_returns(file, "lttng_ust_tracepoint_provider_unregister", plan);
}

static struct bundle_bytes facts_of(struct arena *arena, const struct bundle *bundle,
                                    const struct provided_event *event, uint64_t rules)
{
    struct provided_facts head = {.rules = rules};
    VECTOR(struct provided_place) places = {0};
    vector_each(probe, &bundle->probes) {
        if (probe->attachment.kind != PROBE_MARKER)
            continue;
        vector_each(named, &probe->attachment.marker.fields) {
            vector_reach(arena, &places, named->place);
            places.items[named->place] = provided_event_place(arena, event, named->name);
        }
    }
    head.named_count = (uint16_t)places.count;
    uint64_t least = 0;
    vector_each(field, &event->fields) {
        if (!field->is_recorded)
            continue;
        vector_push(arena, &places, field->place);
        least += provided_field_least_bytes(field);
        head.recorded_count++;
    }
    head.least_bytes = least < UINT32_MAX ? (uint32_t)least : UINT32_MAX;
    struct buffer facts = {0};
    buffer_append(&facts, &head, sizeof head);
    vector_each(place, &places)
        buffer_append(&facts, place, sizeof *place);
    size_t size = facts.length;
    return (struct bundle_bytes){buffer_finish(&facts, arena), size};
}

static void warn_of_unreadable(struct elf_file *file, const struct bundle *bundle, const text_list *names,
                               struct lttng_plan *plan)
{
    text_list asked = {0};
    vector_each(name, names) {
        const char *colon = strchr(*name, ':');
        struct marker marker = {.provider = arena_text(&file->arena, *name, (size_t)(colon - *name)),
                                .name = colon + 1};
        bool is_asked = false;
        vector_each(probe, &bundle->probes)
            is_asked |= probe->attachment.kind == PROBE_MARKER && !probe->attachment.marker.rules.count &&
                        marker_matches(&marker, probe->attachment.marker.pattern.provider,
                                       probe->attachment.marker.pattern.name);
        if (is_asked)
            vector_push(&file->arena, &asked, *name);
    }
    if (asked.count)
        vector_push(
            &file->arena, &plan->warnings,
            arena_printf(&file->arena,
                         "%zu of LTTng's events are not probed, such as %s; tscript takes up to %d from one "
                         "file, if that file itself describes their fields",
                         asked.count, *asked.items, LTTNG_MOST_EVENTS));
}

struct lttng_plan lttng_make_plan(struct elf_file *file, const struct bundle *bundle,
                                  const marker_match_list *matches, struct program_needs *needs)
{
    struct arena *arena = &file->arena;
    struct lttng_plan plan = {0};
    if (!bundle_has_probe(bundle, PROBE_MARKER))
        return plan;
    find_hooks(file, &plan);
    plan.sites = tracepoint_sites_read(file);
    struct providers providers = providers_read(file);
    warn_of_unreadable(file, bundle, &providers.unreadable, &plan);
    plan.providers = providers.descriptions;
    uint64_t rules = 0;
    vector_each(match, matches) {
        const struct marker *marker = match->marker;
        if (!marker->provided)
            continue;
        rules |= markers_apply_rules(&bundle->probes.items[match->probe].attachment.marker, marker);
        if (match < &vector_last(matches) && match[1].marker == marker)
            continue;
        needs->adapter.image = marker->adapter;
        vector_push(arena, &plan.events,
                    (struct wanted_event){(const struct provider_event *)marker->provided,
                                          name_of(arena, marker),
                                          marker->address & -(uint64_t)LTTNG_STUB_BYTES,
                                          facts_of(arena, bundle, marker->provided, rules), 0});
        rules = 0;
    }
    if (plan.events.count) {
        vector_push(arena, &needs->adapter.imports, *plan.providers.items);
        vector_push(arena, &needs->purposes, "switching LTTng's tracepoints on");
        needs->is_supplied = true;
    }
    return plan;
}
