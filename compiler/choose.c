#include "compiler/choose.h"

#include "codegen/split/split.h"
#include "lang/check/builtins.h"
#include "probes/probes.h"
#include "runtime/kernel/fitness.h"
#include "support/report.h"

/* An optional kernel probe in tscript's own tapsets does what the user runtime does by itself. */
static bool is_stand_in(const struct routine *handler)
{
    return handler->is_optional && handler->unit->source->kind == SOURCE_BUILTIN &&
           site_of(handler)->attachment.kind == PROBE_TRACEPOINT &&
           handler->effects.builtin_flags & BUILTIN_TARGET_SET;
}

static const struct routine *first_needing_kernel(const struct program *program, bool processes_too)
{
    vector_each(handler, &program->handlers) {
        enum probe_kind kind = site_of(*handler)->attachment.kind;
        if (is_stand_in(*handler))
            continue;
        if ((probe_kind_is_event(kind) && (!probe_kind_is_in_process(kind) || processes_too)) ||
            (kind != PROBE_NEVER && (*handler)->effects.builtin_flags & BUILTIN_KERNEL))
            return *handler;
    }
    return NULL;
}

/* `*why` completes "it ...". */
static const struct routine *first_needing_module(const struct program *program, const char **why)
{
    vector_each(handler, &program->handlers) {
        enum probe_kind kind = site_of(*handler)->attachment.kind;
        unsigned flags = kind == PROBE_NEVER ? 0 : (*handler)->effects.builtin_flags;
        *why = kind == PROBE_NETFILTER ? "is a netfilter hook"
               : flags & BUILTIN_SETS_REGISTER && probe_traits(kind)->place == RUNS_IN_KERNEL
                   ? "changes the kernel's variables"
               : flags & BUILTIN_EMBEDDED ? "runs C, its own or a library function's"
                                          : NULL;
        if (*why)
            return *handler;
    }
    return NULL;
}

static bool has_probe(const struct program *program, enum probe_kind kind)
{
    vector_each(handler, &program->handlers)
        if (site_of(*handler)->attachment.kind == kind)
            return true;
    return false;
}

static bool probes_programs(const struct program *program)
{
    return has_probe(program, PROBE_MARKER) || has_probe(program, PROBE_USER_CODE);
}

static enum runtime_kind choose(const struct compile_options *options, struct program *program,
                                struct kernel *kernel, const char **reason)
{
    struct arena *arena = options->arena;
    /* A bundle is given its command when it is run. */
    bool runs_now = options->goal == GOAL_RUN;
    const struct routine *handler = first_needing_kernel(program, runs_now && !run_has_target(options->run) &&
                                                                      !options->runtime_is_given);
    const char *why;
    const struct routine *modular = first_needing_module(program, &why);
    if (options->runtime_is_given) {
        if (modular && options->runtime == RUNTIME_BPF)
            diagnose_error(program->diagnostics, modular->span, TAG_UNSUPPORTED,
                           "probe %s %s, which BPF does not allow", modular->name, why)
                ->hint = "leave out --runtime, or use --runtime=kmod";
        if (handler && options->runtime == RUNTIME_USER)
            diagnose_error(program->diagnostics, handler->span, TAG_UNSUPPORTED,
                           "probe %s needs the kernel, and the user runtime has no part there", handler->name)
                ->hint = "leave out --runtime, or use --runtime=bpf or --runtime=kmod";
        *reason = "--runtime asks for it";
        return options->runtime;
    }
    if (options->kernel_release) {
        *reason = "-r builds a module";
        return RUNTIME_KMOD;
    }
    /* C that needs nothing of the kernel can do without. */
    if (modular && (handler || !((runs_now && fitness_obstacle(options->run, arena, RUNTIME_KMOD)) ||
                                 kbuild_obstacle(kernel)))) {
        *reason = arena_printf(arena, "probe %s %s", modular->name, why);
        return RUNTIME_KMOD;
    }
    *reason = handler ? arena_printf(arena, "probe %s needs the kernel", handler->name)
                      : "nothing in the script needs the kernel";
    const char *fallback = runs_now && !handler && !modular && probes_programs(program)
                               ? fitness_reason_for_uprobes(options->run, arena)
                               : NULL;
    if (fallback) {
        report_warning("using uprobes, which cost more for each hit, because %s", fallback);
        *reason = "the user runtime cannot be used";
        return RUNTIME_BPF;
    }
    if (!handler)
        return RUNTIME_USER;
    const char *obstacle = runs_now ? fitness_obstacle(options->run, arena, RUNTIME_BPF) : NULL;
    if (!obstacle || fitness_obstacle(options->run, arena, RUNTIME_KMOD) || kbuild_obstacle(kernel))
        return RUNTIME_BPF;
    *reason = arena_printf(arena, "%s, and bpf cannot be used: %s", *reason, obstacle);
    return RUNTIME_KMOD;
}

static void review_watchpoints(struct program *program, const struct arch *arch, enum runtime_kind runtime)
{
    vector_each(handler, &program->handlers) {
        const struct attachment *attachment = &site_of(*handler)->attachment;
        if (attachment->kind != PROBE_PERF || !attachment->perf.breakpoint_type)
            continue;
        if (!attachment->perf.of_target)
            diagnose_error(program->diagnostics, (*handler)->span, TAG_UNSUPPORTED,
                           "probe %s cannot be exact on %s, where it would fire again after an interrupt",
                           (*handler)->name, arch->title)
                ->hint = "probe the function that makes the access";
        else if (runtime == RUNTIME_KMOD)
            diagnose_error(program->diagnostics, (*handler)->span, TAG_UNSUPPORTED,
                           "probe %s is a watchpoint, which a module cannot use on %s", (*handler)->name,
                           arch->title)
                ->hint = "use --runtime=bpf";
    }
}

enum runtime_kind choose_runtime(const struct compile_options *options, struct program *program,
                                 struct kernel *kernel)
{
    const char *reason;
    enum runtime_kind runtime = choose(options, program, kernel, &reason);
    if (options->run->verbose)
        report_note("using the %s runtime, because %s", runtime_name(runtime), reason);
    vector_each(handler, &program->handlers)
        if (runtime == RUNTIME_USER && is_stand_in(*handler))
            site_of(*handler)->attachment.kind = PROBE_NEVER;
    if (runtime == RUNTIME_USER && options->guru && probes_programs(program) &&
        fitness_has_foreign_target(options->run, options->arena))
        diagnose_error(
            program->diagnostics, (struct span){0}, TAG_RUNTIME,
            "-g is refused, because a target belongs to another user, who could change the script's state")
            ->hint = "--runtime=bpf keeps the state out of the target's reach";
    if (kernel->arch->kernel.watches_before)
        review_watchpoints(program, kernel->arch, runtime);
    if (runtime != RUNTIME_KMOD || options->goal == GOAL_IR)
        return runtime;
    /* Say so before the seconds that kbuild takes. */
    const char *obstacle =
        options->goal == GOAL_RUN ? fitness_obstacle(options->run, options->arena, RUNTIME_KMOD) : NULL;
    if (!obstacle)
        obstacle = kbuild_obstacle(kernel);
    if (obstacle)
        diagnose_error(program->diagnostics, (struct span){0}, TAG_RUNTIME, "cannot use the kmod runtime: %s",
                       obstacle)
            ->hint = first_needing_module(program, &(const char *){NULL})
                         ? arena_printf(options->arena, "a module is used because %s", reason)
                     : fitness_obstacle(options->run, options->arena, RUNTIME_BPF)
                         ? "tscript doctor lists what works here"
                         : "--runtime=bpf needs neither modules nor headers";
    return runtime;
}

static const char *obstacle_to_split(const struct compile_options *options, const struct program *program,
                                     enum runtime_kind runtime)
{
    const char *obstacle = split_obstacle(program, runtime, &options->limits);
    if (!obstacle && options->guru && fitness_has_foreign_target(options->run, options->arena))
        obstacle = "under -g, a target of another user must not reach the script's state";
    /* A hit reads the clock to keep its order, and the kernel's probes would take that for the target's work.
     */
    if (!obstacle && fitness_has_slow_clock(options->run, options->arena))
        obstacle = "this machine's clock source takes a system call to read";
    return obstacle ? obstacle : fitness_obstacle_inside(options->run, options->arena);
}

bool choose_to_split(const struct compile_options *options, const struct program *program,
                     enum runtime_kind runtime)
{
    if (!options->may_split || options->goal != GOAL_RUN || options->runtime_is_given ||
        options->kernel_release || runtime == RUNTIME_USER || !run_has_target(options->run) ||
        !probes_programs(program) || !first_needing_kernel(program, false))
        return false;
    const char *obstacle = obstacle_to_split(options, program, runtime);
    if (options->run->verbose && obstacle)
        report_note("the probes in programs are uprobes, because %s", obstacle);
    else if (options->run->verbose)
        report_note("the probes in programs run in-process");
    return !obstacle;
}
