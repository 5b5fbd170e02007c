/* From probe points to handlers. An alias stands for other points and adds statements around the body; what
 * is left when no alias matches goes to the provider. Each resolved point gets its own copy of the
 * statements, because variables may differ from one point to the next. */
#include "lang/check/passes.h"

#include <fnmatch.h>
#include <string.h>

#include "lang/syntax/unparse.h"

enum {
    MAX_ALIAS_DEPTH = 32,
    MAX_HANDLERS = 20000
};

/* The way from a written point to the one being expanded. */
struct trail {
    const struct trail *outer;
    const struct point *point;
    const struct probe_declaration *alias; /* that `point` belongs to; NULL for the written point */
    const char *name;                      /* of the outermost alias */
    int depth;
};

struct expansion {
    struct program *program;
    struct unit *unit;
    const struct probe_declaration *probe;
    const struct point *written;
    size_t origin;
    struct problem problem;
    const struct point *failed; /* the first required point that matched nothing */
    binding_list preferred;     /* what the points that are being expanded stand in for */
};

static bool same_argument(const struct node *pattern, const struct node *actual)
{
    if (!pattern || !actual || pattern->kind != actual->kind)
        return pattern == actual;
    return pattern->kind == NODE_NUMBER ? pattern->number == actual->number
                                        : strcmp(pattern->text, actual->text) == 0;
}

/* `**` in a component also matches the dots between components. */
static bool components_match(struct arena *arena, const struct point_component *pattern, size_t pattern_count,
                             const struct point_component *name, size_t name_count)
{
    if (!pattern_count || !name_count)
        return pattern_count == name_count;
    size_t most = strstr(pattern->name, "**") ? name_count : 1;
    const char *joined = name->name;
    for (size_t used = 1; used <= most; used++) {
        if (used > 1)
            joined = arena_printf(arena, "%s.%s", joined, name[used - 1].name);
        if (fnmatch(pattern->name, joined, 0) == 0 &&
            same_argument(pattern->argument, name[used - 1].argument) &&
            components_match(arena, pattern + 1, pattern_count - 1, name + used, name_count - used))
            return true;
    }
    return false;
}

static bool has_wildcard(const struct point *point)
{
    vector_each(component, &point->components)
        if (strchr(component->name, '*'))
            return true;
    return false;
}

static void add_statements(struct arena *arena, struct node *block, const struct node *statements,
                           bool from_alias)
{
    if (!statements)
        return;
    vector_each(statement, &statements->children) {
        struct node *copy = node_copy(arena, *statement);
        copy->from_alias = from_alias;
        node_add(arena, block, copy);
    }
}

static void add_epilogues(struct arena *arena, struct node *block, const struct trail *trail)
{
    if (!trail->alias)
        return;
    add_epilogues(arena, block, trail->outer);
    add_statements(arena, block, trail->alias->epilogue, true);
}

static bool is_target_variable(const struct node *node, const void *data)
{
    (void)data;
    return node->kind == NODE_CONTEXT || node_is_named(node, "@var");
}

static bool reads_variables(const struct expansion *expansion, const struct trail *trail)
{
    for (; trail; trail = trail->outer)
        if (node_any(trail->point->condition, is_target_variable, NULL) ||
            (trail->alias && (node_any(trail->alias->body, is_target_variable, NULL) ||
                              node_any(trail->alias->epilogue, is_target_variable, NULL))))
            return true;
    return node_any(expansion->probe->body, is_target_variable, NULL) ||
           reaches_target_variables(expansion->program, expansion->probe->body);
}

static void note_changes(struct arena *arena, text_list *names, const struct node *node)
{
    if (!node)
        return;
    if (node->kind == NODE_ASSIGN && node_child(node, 0)->kind == NODE_CONTEXT)
        text_list_add(arena, names, node_child(node, 0)->text);
    vector_each(child, &node->children)
        note_changes(arena, names, *child);
}

static text_list changed_variables(const struct expansion *expansion, const struct trail *trail)
{
    text_list names = {0};
    note_changes(expansion->program->arena, &names, expansion->probe->body);
    for (; trail->alias; trail = trail->outer) {
        note_changes(expansion->program->arena, &names, trail->alias->body);
        note_changes(expansion->program->arena, &names, trail->alias->epilogue);
    }
    return names;
}

static void add_handler(struct expansion *expansion, const struct trail *trail, struct binding *binding)
{
    struct program *program = expansion->program;
    struct arena *arena = program->arena;
    struct routine *handler = add_routine(program, expansion->unit, trail->name ? trail->name : binding->text,
                                          expansion->written->span);
    const struct span *in_script = span_in_script(&expansion->written->span);
    if (in_script)
        handler->cause = *in_script;
    handler->origin = expansion->origin;
    handler->group = program->expansion_steps;
    handler->binding = binding;
    vector_each(preferred, &expansion->preferred)
        vector_push(arena, &binding->preferred, *preferred);
    handler->body = node_new(arena, NODE_BLOCK, expansion->probe->body->span);
    for (const struct trail *step = trail; step; step = step->outer) {
        handler->is_optional |= step->point->optional && (!step->alias || !step->point->sufficient);
        const struct node *condition = step->point->condition;
        if (condition)
            node_add(arena, handler->body,
                     node_next_unless(arena, condition->span, node_copy(arena, condition)));
    }
    for (const struct trail *step = trail; step->alias; step = step->outer)
        add_statements(arena, handler->body, step->alias->body, true);
    add_statements(arena, handler->body, expansion->probe->body, false);
    add_epilogues(arena, handler->body, trail);
}

static size_t expand_point(struct expansion *expansion, const struct trail *trail);

/* After a point with `!` has given the handlers from `first` on, says whether the later points are skipped.
 * That cannot be settled yet if all of those handlers are provisional. The later points are then expanded as
 * stand-ins, which the runtime uses only where these match nothing. */
static bool settles_choice(struct expansion *expansion, size_t first)
{
    struct program *program = expansion->program;
    for (size_t i = first; i < program->routines.count; i++) {
        struct binding *binding = program->routines.items[i]->binding;
        if (!binding || !binding->is_provisional)
            return true;
        vector_push(program->arena, &expansion->preferred, binding);
    }
    return first == program->routines.count;
}

static struct point *with_suffix(struct arena *arena, const struct point *base, const struct point *whole,
                                 size_t from)
{
    struct point *point = arena_copy(arena, base, sizeof *base);
    point->components.capacity = 0;
    for (size_t i = from; i < whole->components.count; i++)
        vector_push(arena, &point->components, whole->components.items[i]);
    return point;
}

static bool is_inside(const struct trail *trail, const struct probe_declaration *alias)
{
    for (; trail; trail = trail->outer)
        if (trail->alias == alias)
            return true;
    return false;
}

/* `name` of the alias matched the first `matched` components of the point, and the rest is a suffix. */
static size_t expand_alias(struct expansion *expansion, const struct trail *trail,
                           const struct probe_declaration *alias, const struct point *name, size_t matched)
{
    struct arena *arena = expansion->program->arena;
    struct trail inner = {.outer = trail, .alias = alias, .name = trail->name, .depth = trail->depth + 1};
    if (!inner.name)
        inner.name = point_text(arena, with_suffix(arena, name, trail->point, matched));
    size_t total = 0;
    size_t preferred_outside = expansion->preferred.count;
    vector_each(point, &alias->points) {
        inner.point = with_suffix(arena, *point, trail->point, matched);
        size_t first = expansion->program->routines.count;
        size_t count = expand_point(expansion, &inner);
        total += count;
        if (count && inner.point->sufficient && settles_choice(expansion, first))
            break;
    }
    expansion->preferred.count = preferred_outside;
    return total;
}

static bool is_built_in(const struct source *source)
{
    return source && source->kind == SOURCE_BUILTIN;
}

/* A user's own alias hides a built-in one of the same name, so that a script keeps its meaning as the library
 * grows. The library keeps its own meaning too. */
static bool is_hidden(struct arena *arena, const unit_list *units, const struct trail *trail,
                      const struct unit *home, const struct point *name)
{
    if (is_built_in(trail->point->span.source) || !is_built_in(home->source))
        return is_built_in(trail->point->span.source) && !is_built_in(home->source);
    vector_each(unit, units)
        if (!is_built_in((*unit)->source))
            vector_each(alias, &(*unit)->aliases)
                vector_each(own, &(*alias)->names)
                    if (!is_inside(trail, *alias) &&
                        strcmp(point_text(arena, *own), point_text(arena, name)) == 0)
                        return true;
    return false;
}

static size_t expand_aliases(struct expansion *expansion, const struct trail *trail, size_t matched,
                             bool *found)
{
    struct program *program = expansion->program;
    const struct point_component *pattern = trail->point->components.items;
    unit_list units =
        library_find(program->library, DECLARES_ALIAS, strstr(pattern->name, "**") ? "*" : pattern->name);
    vector_push(program->arena, &units, program->script);
    size_t total = 0;
    vector_each(unit, &units) {
        if (has_wildcard(trail->point) && is_built_in((*unit)->source) &&
            strstr((*unit)->source->name, "synonyms"))
            continue;
        vector_each(alias, &(*unit)->aliases) {
            vector_each(name, &(*alias)->names) {
                if (is_inside(trail, *alias) ||
                    !components_match(program->arena, pattern, matched, (*name)->components.items,
                                      (*name)->components.count) ||
                    is_hidden(program->arena, &units, trail, *unit, *name))
                    continue;
                *found = true;
                size_t count = expand_alias(expansion, trail, *alias, *name, matched);
                if (count)
                    use_unit(program, *unit);
                total += count;
            }
        }
    }
    return total;
}

static size_t expand_point(struct expansion *expansion, const struct trail *trail)
{
    struct program *program = expansion->program;
    const struct point *point = trail->point;
    if (trail->depth > MAX_ALIAS_DEPTH || ++program->expansion_steps > MAX_HANDLERS * (size_t)10 ||
        (program->routines.count > MAX_HANDLERS && !program->is_listing)) {
        diagnose_error(program->diagnostics, expansion->written->span, TAG_TOO_LARGE,
                       "aliases can be nested %d deep and expand to %d handlers", MAX_ALIAS_DEPTH,
                       MAX_HANDLERS);
        return 1;
    }

    const struct point *failed_before = expansion->failed;
    bool is_alias = false;
    size_t count = expand_aliases(expansion, trail, point->components.count, &is_alias);
    struct problem problem = {0};
    if (!is_alias || has_wildcard(point)) {
        binding_list bindings = {0};
        program->provider->reads_variables = reads_variables(expansion, trail);
        program->provider->changed_variables = changed_variables(expansion, trail);
        program->provider->resolve(program->provider, point, &bindings, &problem);
        vector_each(binding, &bindings) {
            if (expansion->preferred.count && !(*binding)->is_provisional)
                continue; /* the runtime could not leave it out */
            add_handler(expansion, trail, *binding);
            count++;
        }
    }
    for (size_t prefix = point->components.count - 1; prefix > 0 && !is_alias && !count; prefix--)
        count = expand_aliases(expansion, trail, prefix, &is_alias);

    /* What a wildcard or an optional point reaches may fail to resolve. */
    if (point->optional || (count && has_wildcard(point)))
        expansion->failed = failed_before;
    if (!count && !point->optional && !expansion->preferred.count && !expansion->failed) {
        expansion->failed = point;
        expansion->problem = problem;
    }
    return count;
}

static const char *suggest_point(struct program *program, const struct point *point)
{
    text_list known = {0};
    program->provider->list_points(program->provider, &known);
    unit_list units = library_find(program->library, DECLARES_ALIAS, "*");
    vector_push(program->arena, &units, program->script);
    vector_each(unit, &units)
        vector_each(alias, &(*unit)->aliases)
            vector_each(name, &(*alias)->names)
                vector_push(program->arena, &known, point_text(program->arena, *name));
    const char *suggestion = suggest_name(program->arena, point_shape(program->arena, point), &known);
    const char *family = "ruby.";
    const char *own = arena_printf(program->arena, "%s.", point->components.items[0].name);
    vector_each(name, &known)
        if (strncmp(*name, own, strlen(own)) == 0 && !strchr(*name, '('))
            family = own;
    return suggestion
               ? suggestion
               : arena_printf(program->arena,
                              "list probe points with -l and a wildcard, as in: tscript -l '%s**'", family);
}

static void report_failure(struct expansion *expansion)
{
    struct program *program = expansion->program;
    const char *text = point_text(program->arena, expansion->failed);
    program->diagnostics->cause = span_in_script(&expansion->written->span);
    if (expansion->problem.text[0]) {
        diagnose_error(program->diagnostics, expansion->failed->span, TAG_NO_MATCH, "%s",
                       expansion->problem.text);
        return;
    }
    diagnose_error(program->diagnostics, expansion->failed->span, TAG_UNKNOWN_POINT, "no probe point '%s'",
                   text)
        ->hint = suggest_point(program, expansion->failed);
}

void expand_probe(struct program *program, struct unit *unit, const struct probe_declaration *probe)
{
    struct expansion expansion = {.program = program, .unit = unit, .probe = probe};
    vector_each(point, &probe->points) {
        /* A stand-in shares its origin with what it stands in for, so that a match of either is enough. */
        if (!expansion.preferred.count)
            expansion.origin = program->origin_count++;
        expansion.written = *point;
        expansion.failed = NULL;
        size_t first = program->routines.count;
        size_t count = expand_point(&expansion, &(struct trail){.point = *point});
        if (expansion.failed)
            report_failure(&expansion);
        if (count && (*point)->sufficient && settles_choice(&expansion, first))
            break;
    }
}
