/* Binds every name in a routine, and marks each variable with what is done to it.
 *
 * A node that is in error becomes a NODE_WILDCARD, which the type pass accepts as anything. So one mistake
 * gives one message. */
#include "lang/check/resolver.h"

#include <string.h>

#include "lang/check/builtins.h"
#include "lang/check/regex.h"

static const char *const EXTRACTORS[] = {"@count", "@sum", "@min", "@max", "@avg", "@variance"};

struct diagnostic *resolver_reject(struct resolver *resolver, struct node *node, enum diagnostic_tag tag,
                                   const char *text)
{
    struct diagnostic *error = diagnose_error(resolver->program->diagnostics, node->span, tag, "%s", text);
    *node = (struct node){.kind = NODE_WILDCARD, .span = node->span};
    return error;
}

static void resolve_children(struct resolver *resolver, struct node *node)
{
    vector_each(child, &node->children)
        resolve_value(resolver, *child);
}

static void bind(struct resolver *resolver, struct node *node, unsigned use)
{
    node->variable = use_variable(resolver->program, resolver->routine, node);
    node->use = use;
    node->variable->uses |= use;
    node->assignment = node->variable->assignment;
}

/* ---- Globals and their elements ---- */

static void resolve_element(struct resolver *resolver, struct node *node, unsigned use, bool may_slice)
{
    struct node *array = node_child(node, 0);
    if (array->kind != NODE_VARIABLE) {
        resolver_reject(resolver, node, TAG_NOT_AN_ARRAY, "only an array or a histogram can be indexed");
        return;
    }
    bind(resolver, array, use);
    if (array->variable->is_misused) {
        *node = (struct node){.kind = NODE_WILDCARD, .span = node->span};
        return;
    }
    if (!array->variable->global) {
        array->variable->is_misused = true;
        text_list names = {0};
        vector_each(global, &resolver->program->script->globals)
            vector_push(resolver->program->arena, &names, (*global)->name);
        const char *hint = suggest_name(resolver->program->arena, array->text, &names);
        node->span = array->span;
        REJECT(resolver, node, TAG_LOCAL_ARRAY, "'%s' is used as an array, and arrays must be global",
               array->text)
            ->hint =
            hint ? hint : arena_printf(resolver->program->arena, "add the line: global %s", array->text);
        return;
    }
    if (node->children.count > 1 + MAX_KEYS) {
        REJECT(resolver, node, TAG_ARITY, "an array can have at most %d keys", MAX_KEYS);
        return;
    }
    if (use & USE_CHANGE && !may_slice)
        note_key_names(array->variable, node);
    for (size_t i = 1; i < node->children.count; i++)
        if (!may_slice || node_child(node, i)->kind != NODE_WILDCARD)
            resolve_value(resolver, node_child(node, i));
}

static void resolve_place(struct resolver *resolver, struct node *node, unsigned use, bool may_slice)
{
    if (is_context(node))
        resolver_reject(resolver, node, TAG_NOT_ASSIGNABLE, "this cannot be done to the target's variables");
    else if (node->kind == NODE_VARIABLE)
        bind(resolver, node, use);
    else if (node->kind == NODE_INDEX)
        resolve_element(resolver, node, use, may_slice);
    else
        resolver_reject(resolver, node, TAG_NOT_ASSIGNABLE, "expected a variable or an array element");
}

/* The aggregate that `node` names, or NULL after an error. */
static struct variable *resolve_aggregate(struct resolver *resolver, struct node *node, unsigned use)
{
    resolve_place(resolver, node, use, false);
    struct node *base = node_base_variable(node);
    if (!base || base->variable->global)
        return base ? base->variable : NULL;
    const char *name = base->text;
    REJECT(resolver, node, TAG_LOCAL_AGGREGATE, "'%s' is used as an aggregate, and aggregates must be global",
           name)
        ->hint = arena_printf(resolver->program->arena, "add the line: global %s", name);
    return NULL;
}

static void resolve_assignment(struct resolver *resolver, struct node *node, bool result_is_used)
{
    enum operation operation = node->operation;
    struct node *target = node_child(node, 0);
    if (is_context(target) && operation != OP_ACCUMULATE) {
        resolve_context_assignment(resolver, node);
        return;
    }
    unsigned use = operation == OP_ADD || operation == OP_SUBTRACT ? USE_ACCUMULATE : USE_UPDATE;
    if (operation == OP_NONE)
        use = USE_WRITE;
    else if (result_is_used)
        use = USE_READ | USE_WRITE;
    if (operation == OP_ACCUMULATE)
        resolve_aggregate(resolver, target, USE_ACCUMULATE);
    else
        resolve_place(resolver, target, use, false);
    resolve_value(resolver, node_child(node, 1));
    if (operation == OP_NONE && target->kind == NODE_VARIABLE && !target->variable->global)
        target->variable->assignment = node;
}

/* ---- @names ---- */

static int find_extractor(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(EXTRACTORS); i++)
        if (strcmp(EXTRACTORS[i], name) == 0)
            return (int)i;
    return -1;
}

static void keep_extractor(struct variable *aggregate, int extractor)
{
    bool needs_sum = extractor == EXTRACT_AVG || extractor == EXTRACT_VARIANCE;
    aggregate->extractors |= 1U << extractor | (needs_sum ? 1U << EXTRACT_SUM : 0);
}

static bool has_arguments(struct resolver *resolver, struct node *node, size_t count)
{
    if (node->children.count == count)
        return true;
    REJECT(resolver, node, TAG_ARGUMENT_COUNT, "%s takes %zu argument%s, not %zu", node->text, count,
           count == 1 ? "" : "s", node->children.count);
    return false;
}

static bool read_linear_buckets(struct resolver *resolver, struct node *node, struct buckets *buckets)
{
    for (size_t i = 1; i <= 3; i++) {
        if (node_child(node, i)->kind != NODE_NUMBER) {
            resolver_reject(resolver, node, TAG_HISTOGRAM,
                            "the bounds and step of @hist_linear must be literal numbers");
            return false;
        }
    }
    int64_t high = node_child(node, 2)->number;
    *buckets = (struct buckets){.low = node_child(node, 1)->number, .step = node_child(node, 3)->number};
    uint64_t range = (uint64_t)high - (uint64_t)buckets->low;
    if (buckets->step <= 0 || high < buckets->low || range / (uint64_t)buckets->step > MAX_BUCKETS - 3) {
        REJECT(resolver, node, TAG_HISTOGRAM,
               "@hist_linear needs low <= high, a positive step, and at most %d buckets", MAX_BUCKETS - 2);
        return false;
    }
    buckets->count = (int64_t)(range / (uint64_t)buckets->step) + 3;
    return true;
}

static bool is_histogram(const struct node *node)
{
    return node_is_named(node, "@hist_log") || node_is_named(node, "@hist_linear");
}

static void resolve_histogram(struct resolver *resolver, struct node *node)
{
    struct buckets buckets = {.count = LOG_BUCKETS};
    bool is_linear = node_is_named(node, "@hist_linear");
    if (!has_arguments(resolver, node, is_linear ? 4 : 1) ||
        (is_linear && !read_linear_buckets(resolver, node, &buckets)))
        return;
    node->kind = NODE_HISTOGRAM;
    struct variable *aggregate = resolve_aggregate(resolver, node_child(node, 0), USE_READ);
    if (!aggregate)
        return;
    if (aggregate->buckets.count && memcmp(&aggregate->buckets, &buckets, sizeof buckets) != 0) {
        struct diagnostic *error = REJECT(resolver, node, TAG_HISTOGRAM,
                                          "'%s' can have only one kind of histogram", aggregate->name);
        diagnostic_add_note(resolver->program->diagnostics, error, aggregate->buckets_reason,
                            "the other is here");
        return;
    }
    aggregate->buckets = buckets;
    aggregate->buckets_reason = node->span;
}

static void resolve_percentile(struct resolver *resolver, struct node *node)
{
    if (!has_arguments(resolver, node, 2))
        return;
    node->kind = NODE_PERCENTILE;
    struct variable *aggregate = resolve_aggregate(resolver, node_child(node, 0), USE_READ);
    resolve_value(resolver, node_child(node, 1));
    if (!aggregate)
        return;
    aggregate->has_percentiles = true;
    keep_extractor(aggregate, EXTRACT_MIN);
    keep_extractor(aggregate, EXTRACT_MAX);
}

static void report_unknown_operator(struct resolver *resolver, struct node *node)
{
    static const char *const OTHERS[] = {"@percentile",     "@hist_log", "@hist_linear", "@defined",
                                         "@choose_defined", "@cast",     "@entry",       "@var",
                                         "@const",          "@enum",     "@enumname",    "@probewrite"};
    struct arena *arena = resolver->program->arena;
    text_list names = {0};
    for (size_t i = 0; i < COUNT_OF(EXTRACTORS) + COUNT_OF(OTHERS); i++)
        vector_push(arena, &names,
                    i < COUNT_OF(EXTRACTORS) ? EXTRACTORS[i] : OTHERS[i - COUNT_OF(EXTRACTORS)]);
    const char *hint = suggest_name(arena, node->text, &names);
    REJECT(resolver, node, TAG_UNKNOWN_OPERATOR, "no operator or macro '%s'", node->text)->hint = hint;
}

static void resolve_at(struct resolver *resolver, struct node *node)
{
    int extractor = find_extractor(node->text);
    /* SystemTap takes a number of bits to keep for precision. Ours is exact without. */
    if (extractor == EXTRACT_VARIANCE && node->children.count == 2 &&
        node_child(node, 1)->kind == NODE_NUMBER)
        node->children.count--;
    if (is_histogram(node)) {
        resolve_histogram(resolver, node);
    } else if (node_is_named(node, "@percentile")) {
        resolve_percentile(resolver, node);
    } else if (node_is_named(node, "@defined")) {
        if (has_arguments(resolver, node, 1))
            *node =
                *node_number(resolver->program->arena, node->span, is_defined(resolver, node_child(node, 0)));
    } else if (node_is_named(node, "@probewrite")) {
        bool holds;
        if (is_settled(resolver, node, &holds))
            *node = *node_number(resolver->program->arena, node->span, holds);
        else
            resolver_reject(resolver, node, TAG_ARGUMENT_COUNT, "@probewrite takes the name of one variable");
    } else if (node_is_named(node, "@choose_defined")) {
        if (!has_arguments(resolver, node, 2))
            return;
        *node = *node_child(node, is_defined(resolver, node_child(node, 0)) ? 0 : 1);
        resolve_value(resolver, node);
    } else if (extractor < 0) {
        report_unknown_operator(resolver, node);
    } else if (has_arguments(resolver, node, 1)) {
        node->kind = NODE_EXTRACT;
        node->number = extractor;
        struct variable *aggregate = resolve_aggregate(resolver, node_child(node, 0), USE_READ);
        if (aggregate)
            keep_extractor(aggregate, extractor);
    }
}

/* ---- Expressions ---- */

static void resolve_builtin(struct resolver *resolver, struct node *node, const struct builtin *builtin)
{
    if (!has_arguments(resolver, node, strlen(builtin->parameters)))
        return;
    if (builtin->flags & BUILTIN_GURU && !resolver->program->library->reader.environment->guru) {
        REJECT(resolver, node, TAG_GURU, "%s() can affect the system, so it needs -g",
               resolver->routine->function && !span_in_script(&node->span) ? resolver->routine->name
                                                                           : builtin->name);
        return;
    }
    node->kind = NODE_BUILTIN;
    node->builtin = builtin;
}

static void resolve_call(struct resolver *resolver, struct node *node)
{
    const struct builtin *builtin = builtin_find(node->text);
    if (builtin) {
        resolve_builtin(resolver, node, builtin);
    } else if (!resolve_print(resolver->program, node)) {
        node->function = use_function(resolver->program, resolver->routine, node);
        if (!node->function)
            node->kind = NODE_WILDCARD;
    }
    resolve_children(resolver, node);
}

static void resolve_match(struct resolver *resolver, struct node *node)
{
    struct node *pattern = node_child(node, 1);
    const char *complaint = "it must be a literal string";
    if (pattern->kind == NODE_STRING)
        node->regex = regex_compile(resolver->program->arena, pattern->text, &complaint);
    if (!node->regex)
        REJECT(resolver, pattern, TAG_REGEX, "cannot use this regular expression: %s", complaint);
    resolve_value(resolver, node_child(node, 0));
}

static void resolve_index(struct resolver *resolver, struct node *node)
{
    if (!is_histogram(node_child(node, 0))) {
        resolve_element(resolver, node, USE_READ, false);
    } else if (node->children.count != 2) {
        resolver_reject(resolver, node, TAG_ARITY, "a histogram takes one index");
    } else {
        node->kind = NODE_BUCKET;
        resolve_children(resolver, node);
    }
}

void resolve_value(struct resolver *resolver, struct node *node)
{
    bool holds;
    if (node->is_resolved)
        return;
    if (is_context(node)) {
        resolve_context(resolver, node);
        return;
    }
    switch (node->kind) {
    case NODE_VARIABLE:
        bind(resolver, node, USE_READ);
        break;
    case NODE_EMBEDDED:
        resolve_embedded(resolver, node);
        break;
    case NODE_WILDCARD:
        resolver_reject(resolver, node, TAG_SLICE,
                        "'*' can stand for a key only in foreach, delete and 'in'");
        break;
    case NODE_INDEX:
        resolve_index(resolver, node);
        break;
    case NODE_IN:
        resolve_element(resolver, node, USE_READ, true);
        break;
    case NODE_CALL:
        resolve_call(resolver, node);
        break;
    case NODE_AT:
        resolve_at(resolver, node);
        break;
    case NODE_ASSIGN:
    case NODE_POSTFIX:
        resolve_assignment(resolver, node, true);
        break;
    case NODE_MATCH:
        resolve_match(resolver, node);
        break;
    default:
        if (node->kind == NODE_CONDITIONAL && choose_branch(resolver, node))
            resolve_value(resolver, node);
        else if (node->kind == NODE_BINARY && is_settled(resolver, node, &holds))
            *node = *node_number(resolver->program->arena, node->span, holds);
        else {
            drop_unreachable(resolver, node);
            resolve_children(resolver, node);
        }
    }
}

/* ---- Statements ---- */

static void resolve_loop_body(struct resolver *resolver, struct node *body)
{
    resolver->loop_depth++;
    resolve_statement(resolver, body);
    resolver->loop_depth--;
}

static void resolve_foreach_source(struct resolver *resolver, struct node *loop, struct node *source)
{
    if (source->kind == NODE_AT && !is_histogram(source)) {
        resolver_reject(resolver, source, TAG_NOT_AN_ARRAY, "foreach needs an array or a histogram");
        return;
    }
    if (source->kind == NODE_AT) {
        resolve_histogram(resolver, source);
        return;
    }
    if (source->kind == NODE_VARIABLE) {
        /* A whole array is the slice that fixes no key. */
        struct arena *arena = resolver->program->arena;
        struct node *array = node_copy(arena, source);
        source->kind = NODE_INDEX;
        node_add(arena, source, array);
        for (size_t i = 0; i < node_child(loop, FOREACH_KEYS)->children.count; i++)
            node_add(arena, source, node_new(arena, NODE_WILDCARD, source->span));
    }
    resolve_element(resolver, source, USE_READ, true);
    loop->number = loop->text ? find_extractor(loop->text) : EXTRACT_COUNT;
    if (loop->number < 0)
        REJECT(resolver, source, TAG_UNKNOWN_OPERATOR, "cannot sort by '%s'", loop->text)->hint =
            "use @count, @sum, @min, @max, @avg or @variance";
    else if (source->kind == NODE_INDEX)
        keep_extractor(node_child(source, 0)->variable, (int)loop->number);
}

static void resolve_foreach(struct resolver *resolver, struct node *loop)
{
    resolve_foreach_source(resolver, loop, node_child(loop, FOREACH_SOURCE));
    vector_each(key, &node_child(loop, FOREACH_KEYS)->children)
        bind(resolver, *key, USE_WRITE);
    if (node_child(loop, FOREACH_VALUE))
        bind(resolver, node_child(loop, FOREACH_VALUE), USE_WRITE);
    if (node_child(loop, FOREACH_LIMIT))
        resolve_value(resolver, node_child(loop, FOREACH_LIMIT));
    resolve_loop_body(resolver, node_child(loop, FOREACH_BODY));
}

/* As a statement, `a && f()` needs no value from `f`. */
static bool rewrite_as_if(struct arena *arena, struct node *node)
{
    if (node->kind != NODE_BINARY || (node->operation != OP_LOGICAL_AND && node->operation != OP_LOGICAL_OR))
        return false;
    struct node *condition = node_child(node, 0);
    if (node->operation == OP_LOGICAL_OR)
        condition = node_operation(arena, NODE_UNARY, OP_NOT, condition, NULL);
    *node = *node_choice(arena, NODE_IF, node->span, condition, node_child(node, 1), NULL);
    return true;
}

static void resolve_result(struct resolver *resolver, struct node *value)
{
    resolve_value(resolver, value);
    vector_push(resolver->program->arena, &resolver->routine->results, value);
}

static void resolve_jump(struct resolver *resolver, struct node *node)
{
    if (node->kind == NODE_RETURN && !resolver->routine->function)
        resolver_reject(resolver, node, TAG_RETURN_OUTSIDE, "'return' can stand only in a function")->hint =
            "'next' leaves a probe's handler";
    else if (node->kind == NODE_RETURN && node_child(node, 0))
        resolve_result(resolver, node_child(node, 0));
    else if (node->kind != NODE_RETURN && !resolver->loop_depth)
        REJECT(resolver, node, TAG_OUTSIDE_LOOP, "'%s' can stand only in a loop",
               node->kind == NODE_BREAK ? "break" : "continue");
}

/* The branch that a literal rules out may be wrong in any way. It can still give a type to what nothing else
 * does. */
static void set_aside_dead_branch(struct resolver *resolver, struct node *choice)
{
    const struct node *condition = node_child(choice, 0);
    struct node **branch = &choice->children.items[condition->number ? 2 : 1];
    if (condition->kind != NODE_NUMBER || !*branch)
        return;
    struct diagnostics before = *resolver->program->diagnostics;
    resolve_statement(resolver, *branch);
    if (before.error_count == resolver->program->diagnostics->error_count)
        vector_push(resolver->program->arena, &resolver->routine->dead_code, *branch);
    *resolver->program->diagnostics = before;
    *branch = node_new(resolver->program->arena, NODE_BLOCK, choice->span);
}

void resolve_statement(struct resolver *resolver, struct node *node)
{
    if (!node)
        return;
    switch (node->kind) {
    case NODE_BLOCK:
        vector_each(child, &node->children)
            resolve_statement(resolver, *child);
        break;
    case NODE_IF:
        if (choose_branch(resolver, node)) {
            resolve_statement(resolver, node);
            break;
        }
        drop_unreachable(resolver, node);
        set_aside_dead_branch(resolver, node);
        resolve_value(resolver, node_child(node, 0));
        resolve_statement(resolver, node_child(node, 1));
        resolve_statement(resolver, node_child(node, 2));
        break;
    case NODE_LOOP:
        resolve_statement(resolver, node_child(node, 0));
        if (node_child(node, 1))
            resolve_value(resolver, node_child(node, 1));
        resolve_statement(resolver, node_child(node, 2));
        resolve_loop_body(resolver, node_child(node, 3));
        break;
    case NODE_FOREACH:
        resolve_foreach(resolver, node);
        break;
    case NODE_TRY:
        resolve_statement(resolver, node_child(node, 0));
        if (node_child(node, 1))
            bind(resolver, node_child(node, 1), USE_WRITE);
        resolve_statement(resolver, node_child(node, 2));
        break;
    case NODE_DELETE:
        resolve_place(resolver, node_child(node, 0), USE_WRITE, true);
        break;
    case NODE_RETURN:
    case NODE_BREAK:
    case NODE_CONTINUE:
        resolve_jump(resolver, node);
        break;
    case NODE_ASSIGN:
    case NODE_POSTFIX:
        resolve_assignment(resolver, node, false);
        break;
    case NODE_NEXT:
        break;
    default:
        if (rewrite_as_if(resolver->program->arena, node))
            resolve_statement(resolver, node);
        else
            resolve_value(resolver, node);
    }
}

void resolve_routine(struct program *program, struct routine *routine)
{
    if (routine->is_resolved)
        return;
    routine->is_resolved = true;
    resolve_statement(&(struct resolver){program, routine, 0}, routine->body);
}
