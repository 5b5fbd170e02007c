#include "tools/replay/hooks.h"

#include "probes/kernel/syscall_table.h"
#include "trace/lttng_names.h"

struct replay_hooks {
    struct compile_hooks hooks;
    struct replay_probes points;
};

static struct replay_probes *points_of(struct compile_hooks *hooks)
{
    return &((struct replay_hooks *)hooks)->points;
}

static void before_tapsets(struct compile_hooks *hooks, struct library *library)
{
    replay_take_over(points_of(hooks), library);
}

static void after_tapsets(struct compile_hooks *hooks, struct library *library)
{
    replay_hide_aliases(points_of(hooks), library);
}

static void before_codegen(struct compile_hooks *hooks, struct program *program)
{
    replay_adapt(points_of(hooks), program);
}

struct compile_hooks *replay_hooks(struct arena *arena, const struct event_source *source)
{
    struct replay_hooks *replay = arena_new(arena, struct replay_hooks);
    replay->hooks =
        (struct compile_hooks){&replay->points.probes, before_tapsets, after_tapsets, before_codegen};
    replay->points.source = source;
    return &replay->hooks;
}

const struct replay_probes *replay_points(struct compile_hooks *hooks)
{
    return points_of(hooks);
}

bool replay_lacks_events(struct compile_hooks *hooks, const struct diagnostics *diagnostics)
{
    vector_each(item, &diagnostics->list)
        if ((*item)->is_error && (*item)->tag != TAG_NO_MATCH)
            return false;
    return points_of(hooks)->has_missed && diagnostics->error_count;
}

static size_t count_known_calls(const struct event_source *source, const struct arch *machine)
{
    size_t count = 0;
    vector_each(type, &source->types) {
        bool is_exit;
        const char *name = lttng_call_of(source, *type, &is_exit);
        count += name && syscall_by_name(machine, lttng_linux_call_name(name));
    }
    return count;
}

const struct arch *replay_guess_machine(const struct event_source *source)
{
    const struct arch *best = arch_native();
    for (const struct arch *const *machine = ARCHES; *machine; machine++)
        if (count_known_calls(source, *machine) > count_known_calls(source, best))
            best = *machine;
    return best;
}
