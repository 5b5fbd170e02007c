#include "codegen/codegen.h"

#include "codegen/emitter.h"
#include "lang/builtins.h"
#include "probes/probes.h"

enum {
    DEFAULT_STRING_SIZE = 512
};

#define DEFAULT_MEMORY (UINT64_C(256) << 20)

static void describe_probes(struct build *build)
{
    struct bundle *bundle = build->bundle;
    vector_each(item, &build->program->handlers) {
        const struct routine *handler = *item;
        vector_push(build->arena, &bundle->probes,
                    (struct bundle_probe){
                        .attachment = site_of(handler)->attachment,
                        .point = handler->name,
                        .location = build_location(build, &handler->span),
                        .origin = handler->origin,
                        .optional = handler->is_optional,
                        .handler = arena_printf(build->arena, "script_probe_%zu", bundle->probes.count),
                    });
        unsigned flags = handler->binding->phase == PHASE_EVENT ? handler->effects.builtin_flags : 0;
        bundle->needs |= (flags & BUILTIN_USER_MEMORY ? NEEDS_USER_MEMORY : 0) |
                         (flags & BUILTIN_THREAD_NAME ? NEEDS_THREAD_NAME : 0);
    }
}

static uint64_t region_size(const struct build *build)
{
    uint64_t wanted = build->options->limits.memory ? build->options->limits.memory : DEFAULT_MEMORY;
    uint64_t size = MIN_MEMORY;
    while (size < wanted || size < 2 * build->bundle->static_size)
        size *= 2;
    return size;
}

static bool compile_module(struct build *build, const struct target *target)
{
    struct diagnostics *diagnostics = build->program->diagnostics;
    struct module module;
    struct problem problem;
    bool ok = module_open(&module, build, target, &problem);
    if (ok)
        emit_routines(&module);
    if (!diagnostics->error_count && (!ok || !target->finish(&module, &problem)))
        diagnose_error(diagnostics, (struct span){0}, "codegen", "%s", problem.text);
    module_close(&module);
    return !diagnostics->error_count;
}

bool codegen_build(struct program *program, const struct codegen_options *options, struct bundle *bundle)
{
    struct build build = {.program = program, .arena = program->arena, .options = options, .bundle = bundle};
    uint64_t string_size = options->limits.string_size ? options->limits.string_size : DEFAULT_STRING_SIZE;
    *bundle = (struct bundle){
        .runtime = options->runtime, .string_limit = string_size - 1, .skip_limit = options->limits.skipped};
    build.layout = layout_globals(program, bundle);
    bundle->region_size = region_size(&build);
    describe_probes(&build);
    return compile_module(&build, &control_target) &&
           (!bundle_has_events(bundle) || compile_module(&build, &user_target));
}
