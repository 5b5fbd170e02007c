/* The globals that --listen serves: those that the script writes and never reads. This gives each its kind,
 * and names that Prometheus accepts. */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "lang/check/passes.h"

/* ---- Labels ---- */

/* Such a function says less about a key than its argument does. */
static bool is_conversion(const char *function)
{
    return fnmatch("@(@(user|kernel)_@(string|char|short|int|long|u@(short|int|long))*|sprint|sprintf|substr|"
                   "text_str|text_strn)",
                   function, FNM_EXTMATCH) == 0;
}

/* NULL if nothing in it has a name, as in a literal. */
static const char *name_of(const struct node *node)
{
    if (!node || node->kind == NODE_CONDITIONAL)
        return NULL;
    bool is_named = node->kind == NODE_VARIABLE || node->kind == NODE_CONTEXT || node->kind == NODE_MEMBER ||
                    (node->kind == NODE_CALL && !is_conversion(node->text));
    if (is_named && node->text && node->text[strspn(node->text, "$_")])
        return node->text;
    const char *name = NULL;
    for (size_t i = 0; i < node->children.count && !name; i++)
        name = name_of(node_child(node, i));
    return name;
}

void note_key_names(struct variable *array, const struct node *element)
{
    for (size_t i = 1; i < element->children.count; i++)
        if (!array->key_names[i - 1])
            array->key_names[i - 1] = name_of(node_child(element, i));
}

/* Only letters, digits and underscores, with a letter first. */
static const char *make_valid(struct arena *arena, const char *name, const char *prefix)
{
    name += strspn(name, "$_");
    char *valid = arena_printf(arena, "%s%s", isalpha((unsigned char)*name) ? "" : prefix, name);
    for (char *next = valid; *next; next++)
        *next = isalnum((unsigned char)*next) ? *next : '_';
    return valid;
}

static void add_label(struct arena *arena, text_list *labels, const char *wanted)
{
    const char *label = wanted;
    for (int number = 2;
         text_list_has(labels, label) || strcmp(label, "le") == 0 || strcmp(label, "quantile") == 0; number++)
        label = arena_printf(arena, "%s_%d", wanted, number);
    vector_push(arena, labels, label);
}

static text_list choose_labels(struct arena *arena, const struct variable *global, enum metric_kind kind)
{
    text_list labels = {0};
    for (int i = 0; i < global->key_count; i++)
        add_label(arena, &labels,
                  global->key_names[i] ? make_valid(arena, global->key_names[i], "key")
                                       : arena_printf(arena, "key%d", i + 1));
    if (kind == METRIC_INFO)
        add_label(arena, &labels, "value");
    return labels;
}

/* ---- Kinds ---- */

/* Only what the text shows. A difference, such as that of two times, is taken to be positive. */
static bool is_negative(const struct node *node)
{
    if (node->kind == NODE_CONDITIONAL)
        return is_negative(node_child(node, 1)) || is_negative(node_child(node, 2));
    if (node->kind == NODE_BINARY && (node->operation == OP_MULTIPLY || node->operation == OP_DIVIDE))
        return is_negative(node_child(node, 0)) || is_negative(node_child(node, 1));
    return (node->kind == NODE_UNARY && node->operation == OP_SUBTRACT) ||
           ((node->kind == NODE_NUMBER || node->kind == NODE_FLOAT) && node->number < 0);
}

static bool lowers(const struct node *node, const void *global)
{
    if (node->kind != NODE_ASSIGN && node->kind != NODE_POSTFIX)
        return false;
    const struct node *base = node_base_variable(node_child(node, 0));
    return base && base->variable == global &&
           (node->operation != OP_ADD || is_negative(node_child(node, 1)));
}

static enum metric_kind kind_of(const struct program *program, const struct variable *global)
{
    enum type type = cell_type(&global->value);
    if (type == TYPE_STAT || type == TYPE_STRING)
        return type == TYPE_STAT ? METRIC_HISTOGRAM : METRIC_INFO;
    if (global->uses != USE_ACCUMULATE)
        return METRIC_GAUGE;
    vector_each(routine, &program->routines)
        if (node_any((*routine)->body, lowers, global))
            return METRIC_GAUGE;
    return METRIC_COUNTER;
}

/* ---- Names ---- */

/* What follows a metric's stem in its name, and then in the names of its other series. */
static const char *const SUFFIXES[METRIC_KINDS][5] = {
    [METRIC_COUNTER] = {"_total"},
    [METRIC_GAUGE] = {""},
    [METRIC_HISTOGRAM] = {"", "_bucket", "_sum", "_count"},
    [METRIC_INFO] = {"_info"},
};

static bool claim(struct arena *arena, struct map *taken, const char *stem, enum metric_kind kind)
{
    for (const char *const *suffix = SUFFIXES[kind]; *suffix; suffix++)
        if (map_get(taken, arena_printf(arena, "%s%s", stem, *suffix)))
            return false;
    for (const char *const *suffix = SUFFIXES[kind]; *suffix; suffix++)
        map_put(arena, taken, arena_printf(arena, "%s%s", stem, *suffix), taken);
    return true;
}

static const char *choose_name(struct arena *arena, struct map *taken, const char *global,
                               enum metric_kind kind)
{
    const char *suffix = SUFFIXES[kind][0];
    const char *wanted = make_valid(arena, global, "script_");
    size_t length = strlen(wanted);
    if (length > strlen(suffix) && strcmp(wanted + length - strlen(suffix), suffix) == 0)
        wanted = arena_text(arena, wanted, length - strlen(suffix));
    /* tscript's own, and those that Prometheus adds to each scrape. */
    if (fnmatch("@(tscript|tscript_*|up|scrape_*)", wanted, FNM_EXTMATCH) == 0)
        wanted = arena_printf(arena, "script_%s", wanted);
    const char *stem = wanted;
    for (int number = 2; !claim(arena, taken, stem, kind); number++)
        stem = arena_printf(arena, "%s_%d", wanted, number);
    return arena_printf(arena, "%s%s", stem, suffix);
}

void find_metrics(struct program *program)
{
    struct map taken = {0};
    vector_each(declaration, &program->script->globals) {
        struct variable *global = (*declaration)->variable;
        if (!global_is_unread(global))
            continue;
        enum metric_kind kind = kind_of(program, global);
        if (kind == METRIC_HISTOGRAM) {
            global->extractors |= 1U << EXTRACT_SUM;
            global->buckets = (struct buckets){.count = METRIC_BUCKETS, .low = METRIC_FIRST_BUCKET};
        }
        vector_push(program->arena, &program->metrics,
                    (struct metric){global, kind, choose_name(program->arena, &taken, global->name, kind),
                                    choose_labels(program->arena, global, kind)});
    }
}
