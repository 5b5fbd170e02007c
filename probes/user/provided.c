#include "probes/user/provided.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "probes/files.h"
#include "probes/typed/typed.h"
#include "support/system/file.h"

static const char FIELD_PREFIX[] = "$$field_";

static enum type type_of(enum provided_kind kind)
{
    if (kind == PROVIDED_STRING || kind == PROVIDED_TEXT)
        return TYPE_STRING;
    return kind == PROVIDED_FLOAT ? TYPE_FLOAT : TYPE_LONG;
}

static void add_variable(struct arena *arena, probe_variable_list *variables, const char *name,
                         enum type type)
{
    if (!probe_variables_have(variables, name))
        vector_push(arena, variables, (struct probe_variable){name, type, NULL});
}

void provided_add_variables(struct arena *arena, const struct provided_event *event,
                            probe_variable_list *variables)
{
    vector_each(field, &event->fields) {
        const char *length = provided_length_name(arena, field);
        if (length)
            add_variable(arena, variables, arena_printf(arena, "$%s", length), TYPE_LONG);
        add_variable(arena, variables, arena_printf(arena, "$%s", field->name), type_of(field->place.kind));
    }
}

static void use_facts(struct site *site)
{
    site->attachment.operands |= 1 << PROVIDED_VALUES_OPERAND | 1 << PROVIDED_FACTS_OPERAND;
}

/* Handlers share a site's facts, so a name has one place in the whole script. NULL if there are too many. */
static struct node *place_of(struct probes *probes, struct site *site, struct span span, const char *name)
{
    size_t place = 0;
    while (place < probes->field_names.count && strcmp(probes->field_names.items[place], name) != 0)
        place++;
    if (place == PROVIDED_MOST_FIELDS)
        return NULL;
    text_list_add(probes->arena, &probes->field_names, name);
    vector_push(probes->arena, &site->attachment.marker.fields, (struct named_field){name, place});
    use_facts(site);
    return node_number(probes->arena, span, (int64_t)place);
}

/* What a variable is in the events that a point matches, as far as their files are known. */
struct finding {
    const char *name; /* of the field, or NULL */
    enum provided_kind kind;
    bool is_length, has_two_types;
    probe_variable_list all;
};

static void search_event(struct arena *arena, const struct provided_event *event, const char *variable,
                         struct finding *finding)
{
    provided_add_variables(arena, event, &finding->all);
    vector_each(field, &event->fields) {
        const char *length = provided_length_name(arena, field);
        bool is_length = length && strcmp(variable + 1, length) == 0;
        if (!is_length && strcmp(variable + 1, field->name) != 0)
            continue;
        enum provided_kind kind = field->place.kind == PROVIDED_TEXT ? PROVIDED_STRING : field->place.kind;
        finding->has_two_types |= finding->name && !is_length && kind != finding->kind;
        finding->name = arena_printf(arena, "%s", field->name);
        finding->kind = kind;
        finding->is_length = is_length;
    }
}

static struct finding find_field(struct probes *probes, const struct marker_payload *wanted,
                                 const char *variable)
{
    struct finding finding = {0};
    if (!*wanted->file && !probes->target_files.count)
        probes->target_files = probes_target_files(probes);
    text_list files =
        *wanted->file ? (text_list){(const char *[]){wanted->file}, 1, 0} : probes->target_files;
    vector_each(path, &files) {
        struct elf_file *file = *wanted->library && !file_has_library_name(*path, wanted->library)
                                    ? NULL
                                    : probes_open_file(probes, *path, &(struct problem){0});
        for (size_t i = 0; file && i < file->markers.count; i++) {
            const struct marker *marker = &file->markers.items[i];
            if (marker->provided && marker_matches(marker, wanted->pattern.provider, wanted->pattern.name))
                search_event(probes->arena, marker->provided, variable, &finding);
        }
        elf_file_close(file);
    }
    return finding;
}

static struct node *read_field(struct probes *probes, struct site *site, struct node *expression,
                               struct problem *problem)
{
    struct span span = expression->span;
    const char *variable = typed_root(expression)->text;
    struct finding finding = find_field(probes, &site->attachment.marker, variable);
    if (!finding.name && finding.all.count)
        problem_describe(problem, "no variable '%s' in probe %s, which has %s", variable, site->binding.text,
                         probe_variables_text(probes->arena, &finding.all, "none"));
    else if (!finding.name && !site->variables_known && expression->kind == NODE_CONTEXT)
        problem_describe(problem,
                         "%s; for a field of an LTTng event, name its provider's file in process(\"PATH\")",
                         arena_printf(probes->arena, "%s", problem->text));
    else if (finding.has_two_types)
        problem_describe(problem,
                         "%s has different types in the events that %s matches; give each a probe of its own",
                         variable, site->binding.text);
    struct node *place =
        finding.name && !finding.has_two_types ? place_of(probes, site, span, finding.name) : NULL;
    if (!place)
        return NULL;
    if (expression->kind == NODE_INDEX && expression->children.count == 2 &&
        node_child(expression, 0)->kind == NODE_CONTEXT && finding.kind == PROVIDED_ARRAY &&
        !finding.is_length)
        return builtin_call(probes, span, "__field_element", place, node_child(expression, 1), NULL);
    if (expression->kind != NODE_CONTEXT) {
        problem_describe(problem, "a field of an event can only be read, and only an array has elements");
        return NULL;
    }
    if (finding.is_length || finding.kind == PROVIDED_STRING)
        return builtin_call(probes, span, finding.is_length ? "__field_length" : "__field_string", place,
                            NULL);
    struct node *word = builtin_call(probes, span, "__field_word", place,
                                     node_number(probes->arena, span, finding.kind), NULL);
    return finding.kind == PROVIDED_FLOAT ? builtin_call(probes, span, "__float_of_bits", word, NULL) : word;
}

/* The recorder knows no types. It has $$field_NAME for a name's place, $$rules, $$facts and $$payload. */
struct node *provided_read(struct probes *probes, struct site *site, struct node *expression,
                           struct problem *problem)
{
    struct span span = expression->span;
    const char *variable = typed_root(expression)->text;
    if (variable[1] != '$')
        return fnmatch("$arg+([0-9])", variable, FNM_EXTMATCH) == 0
                   ? NULL
                   : read_field(probes, site, expression, problem);
    if (strncmp(variable, FIELD_PREFIX, strlen(FIELD_PREFIX)) == 0)
        return place_of(probes, site, span, variable + strlen(FIELD_PREFIX));
    if (fnmatch("$$@(rules|facts|payload)", variable, FNM_EXTMATCH) != 0)
        return NULL;
    use_facts(site);
    site->attachment.marker.sorts = MARKERS_PROVIDED;
    if (strcmp(variable, "$$facts") == 0)
        return builtin_call(probes, span, "__operand",
                            node_number(probes->arena, span, PROVIDED_FACTS_OPERAND), NULL);
    return builtin_call(probes, span, arena_printf(probes->arena, "__provided_%s", variable + strlen("$$")),
                        NULL);
}

void provided_read_rules(struct arena *arena, const char *text, struct marker_payload *payload)
{
    char *rest = arena_text(arena, text, strlen(text));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        struct provided_rule rule = {0};
        uint64_t *numbers[] = {&rule.least_level, &rule.most_level, &rule.kept, &rule.added};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            *numbers[i] = strtoull(line, &line, 0);
        line += *line == '\t';
        rule.pattern = strsep(&line, "\t");
        while (line)
            vector_push(arena, &rule.excluded, strsep(&line, "\t"));
        vector_push(arena, &payload->rules, rule);
    }
}
