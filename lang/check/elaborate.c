/* The order of the passes. */
#include <string.h>

#include "lang/check/passes.h"

struct progress {
    size_t units, routines;
};

void prepare_handler(struct program *program, struct routine *handler)
{
    if (program->provider->add_prologue)
        program->provider->add_prologue(program->provider, program, handler);
    if (program->is_listing)
        return;
    prune_alias_variables(program, handler);
    defer_alias_variables(program, handler);
}

/* Resolving a routine can bring in more functions, and their files can bring probes of their own. */
static void catch_up(struct program *program, struct progress *done)
{
    while (done->units < program->units.count || done->routines < program->routines.count) {
        if (done->units < program->units.count) {
            struct unit *unit = program->units.items[done->units++];
            vector_each(probe, &unit->probes)
                expand_probe(program, unit, *probe);
            continue;
        }
        struct routine *routine = program->routines.items[done->routines++];
        blame_routine(program, routine);
        if (routine->binding && !routine->is_resolved)
            prepare_handler(program, routine);
        resolve_routine(program, routine);
        infer_types(program, routine);
    }
}

/* A tapset's own probes set things up for the script's, so they run first. */
static void order_handlers(struct program *program)
{
    for (int scripts = 0; scripts <= 1; scripts++)
        vector_each(routine, &program->routines)
            if ((*routine)->binding && ((*routine)->unit == program->script) == scripts)
                vector_push(program->arena, &program->handlers, *routine);
}

/* These are most often the words of a command that lacks its -c, or pids that lack their -x, or the quotes of
 * either. */
static void check_arguments_are_read(struct program *program)
{
    const struct reader *reader = &program->library->reader;
    const text_list *arguments = &reader->environment->arguments;
    bool are_read = reader->has_read_arguments;
    vector_each(unit, &program->units)
        are_read |= (*unit)->reads_arguments;
    if (!arguments->count || are_read)
        return;
    const char *words = text_list_join(program->arena, arguments, " ");
    diagnose_warning(program->diagnostics, (struct span){0}, TAG_UNUSED_ARGUMENTS,
                     "the script reads no arguments, so it ignores '%s'", words)
        ->hint = words[strspn(words, "0123456789 ")]
                     ? "a command to probe goes after -c, in quotes, as in: -c 'ruby app.rb'"
                     : "processes to probe go after -x, and several in quotes, as in: -x \"$(pgrep ruby)\"";
}

bool program_elaborate(struct program *program)
{
    struct diagnostics *diagnostics = program->diagnostics;
    if (!program->script->probes.count) {
        diagnose_error(diagnostics, (struct span){.source = program->script->source}, TAG_NO_PROBES,
                       "the script has no probes")
            ->hint = "the smallest script is: probe begin { println(\"hello\"); exit() }";
        return false;
    }

    vector_each(code, &program->script->embedded)
        check_embedded_is_allowed(program, NULL, *code);
    struct progress done = {0};
    use_unit(program, program->script);
    catch_up(program, &done);
    struct diagnostics before = *diagnostics;
    vector_each(routine, &program->routines)
        vector_each(statement, &(*routine)->dead_code)
            infer_statement_types(program, *routine, *statement);
    *diagnostics = before;
    if (!diagnostics->error_count && program->has_metrics)
        find_metrics(program);
    const struct probe_declaration *display =
        diagnostics->error_count || program->hides_unread_globals ? NULL : display_unread_globals(program);
    if (display) {
        expand_probe(program, program->script, display);
        catch_up(program, &done);
    }
    order_handlers(program);
    if (!diagnostics->error_count)
        find_floats(program);
    for (size_t i = 0; i < program->handlers.count && !diagnostics->error_count; i++)
        connect_entry_values(program, program->handlers.items[i]);
    if (!diagnostics->error_count)
        settle_types(program);
    if (!diagnostics->error_count)
        settle_floats(program);
    if (!diagnostics->error_count)
        analyse_access(program);
    diagnostics->cause = NULL;
    if (!diagnostics->error_count)
        check_arguments_are_read(program);
    return !diagnostics->error_count;
}
