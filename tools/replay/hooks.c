#include "tools/replay/hooks.h"

#include "tools/replay/points.h"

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
