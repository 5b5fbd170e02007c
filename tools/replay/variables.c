/* $variables in a replay. Each field is one. What a live handler would write for a field, such as
 * `$prev->comm`, reads that field too. */
#include <fnmatch.h>
#include <string.h>

#include "abi/recorded.h"
#include "lang/syntax/unparse.h"
#include "runtime/core/context/syscalls.h"
#include "tools/replay/points.h"
#include "trace/lttng_names.h"

static struct node *value_at(struct arena *arena, struct span span, bool is_string, int place)
{
    return node_call(arena, span, is_string ? "__recorded_string" : "__recorded_long",
                     node_number(arena, span, place), NULL);
}

static struct node *typed(struct arena *arena, enum field_kind kind, struct node *value)
{
    return kind == FIELD_FLOAT ? node_call(arena, value->span, "__float_of_bits", value, NULL) : value;
}

struct node *recorded_field(struct arena *arena, struct span span, const struct event_type *type, int field)
{
    enum field_kind kind = type->fields.items[field].kind;
    return typed(arena, kind, value_at(arena, span, kind == FIELD_STRING, FIRST_FIELD + field));
}

static const struct tracepoint_field *known_fields(const struct recorded_site *site)
{
    static const struct tracepoint_field NONE[1];
    const struct tracepoint *known = site->is_general || site->type->domain != DOMAIN_KERNEL
                                         ? NULL
                                         : lttng_tracepoint(lttng_kernel_name(site->type->name));
    return known ? known->fields : NONE;
}

void recorded_list_variables(struct arena *arena, struct recorded_site *site)
{
    static const struct ctype CHARACTER = {
        .kind = CTYPE_INTEGER, .name = "char", .size = 1, .is_character = true};
    static const struct ctype TEXT = {
        .kind = CTYPE_POINTER, .name = "char*", .size = sizeof(int64_t), .target = &CHARACTER};
    const struct event_type *type = site->type;
    probe_variable_list *variables = &site->site.variables;
    if (!type) {
        vector_push(arena, variables, (struct probe_variable){"$id", TYPE_LONG, NULL});
        if (site->site.attachment.recorded.events == RECORDED_CALL_EXITS)
            vector_push(arena, variables, (struct probe_variable){"$ret", TYPE_LONG, NULL});
        return;
    }
    for (size_t i = site->is_general ? 0 : type->context_count; i < type->fields.count; i++) {
        const struct field *field = &type->fields.items[i];
        const char *name = arena_printf(arena, "$%s", field->name);
        for (const struct tracepoint_field *known = known_fields(site); known->field.name; known++)
            name = known->place && strcmp(known->field.name, field->name) == 0 ? known->place : name;
        struct probe_variable variable = {name, field->kind == FIELD_FLOAT ? TYPE_FLOAT : TYPE_LONG, NULL};
        if (field->kind == FIELD_STRING && (site->is_general || site->is_marker))
            variable.type = TYPE_STRING;
        else if (field->kind == FIELD_STRING)
            variable.declared = &TEXT;
        vector_push(arena, variables, variable);
    }
    vector_each(array, &type->arrays)
        if (!array->flat_count && (site->is_general || !array->is_context))
            vector_push(arena, variables,
                        (struct probe_variable){arena_printf(arena, "$%s[]", array->element.name),
                                                array->element.kind == FIELD_FLOAT ? TYPE_FLOAT : TYPE_LONG,
                                                NULL});
}

static struct node *combine(struct arena *arena, enum operation operation, struct node *left, int64_t right)
{
    return node_operation(arena, NODE_BINARY, operation, left, node_number(arena, left->span, right));
}

/* A string is given by its address. */
static struct node *read_as_number(struct arena *arena, struct span span, struct recorded_site *site,
                                   int field)
{
    if (site->type->fields.items[field].kind != FIELD_STRING)
        return recorded_field(arena, span, site->type, field);
    site->gives_addresses = true;
    return node_number(arena, span, recorded_string_address(FIRST_FIELD + (size_t)field));
}

static struct node *read_field(struct arena *arena, struct span span, struct recorded_site *site, int field)
{
    if (field == NO_FIELD)
        return NULL;
    return site->is_general || site->is_marker ? recorded_field(arena, span, site->type, field)
                                               : read_as_number(arena, span, site, field);
}

/* LTTng puts the length of a sequence NAME before it, as a field _NAME_length. */
static bool is_length(const struct field *field)
{
    return fnmatch("_*_length", field->name, 0) == 0;
}

typedef VECTOR(size_t) place_list;

/* The places of a marker's arguments among an event's values. An array is one argument. */
static place_list arguments_of(struct arena *arena, const struct event_type *type)
{
    place_list places = {0};
    size_t array = 0;
    for (size_t field = type->context_count; field < type->fields.count || array < type->arrays.count;) {
        const struct field_array *next = array < type->arrays.count ? &type->arrays.items[array] : NULL;
        if (next && next->place <= field) {
            if (!next->is_context) {
                vector_push(arena, &places, type->fields.count + array);
                field += next->flat_count;
            }
            array++;
        } else if (!is_length(&type->fields.items[field++])) {
            vector_push(arena, &places, field - 1);
        }
    }
    return places;
}

/* The place of the value that a marker's `$argN` stands for, or NO_FIELD. */
static int argument_place(struct arena *arena, const struct recorded_site *site, const char *name)
{
    if (!site->is_marker)
        return NO_FIELD;
    /* The markers that tscript records have such fields, and lack those that could not be read. */
    vector_each(field, &site->type->fields)
        if (fnmatch("arg+([0-9])", field->name, FNM_EXTMATCH) == 0)
            return event_type_field(site->type, name + 1);
    place_list places = arguments_of(arena, site->type);
    for (size_t i = 0; i < places.count; i++)
        if (strcmp(name, arena_printf(arena, "$arg%zu", i + 1)) == 0)
            return (int)places.items[i];
    return NO_FIELD;
}

static const struct field_array *array_named(struct arena *arena, const struct recorded_site *site,
                                             const char *name)
{
    const struct event_type *type = site->type;
    vector_each(array, &type->arrays)
        if (strcmp(array->element.name, name + 1) == 0)
            return array;
    int place = argument_place(arena, site, name);
    return place >= (int)type->fields.count ? &type->arrays.items[(size_t)place - type->fields.count] : NULL;
}

static struct node *read_element(struct arena *arena, const struct recorded_site *site,
                                 struct node *expression)
{
    struct span span = expression->span;
    if (expression->kind != NODE_INDEX || expression->children.count != 2 ||
        node_child(expression, 0)->kind != NODE_CONTEXT)
        return NULL;
    const char *name = node_child(expression, 0)->text;
    const struct field_array *array = array_named(arena, site, name);
    if (!array)
        return NULL;
    size_t place = FIRST_FIELD + site->type->fields.count + (size_t)(array - site->type->arrays.items);
    return typed(arena, array->element.kind,
                 node_call(arena, span, "__recorded_element", node_named(arena, NODE_STRING, span, name),
                           node_number(arena, span, recorded_string_address(place)),
                           value_at(arena, span, false, (int)place), node_child(expression, 1), NULL));
}

static struct node *read_place(struct arena *arena, struct span span, struct recorded_site *site,
                               const char *place)
{
    for (const struct tracepoint_field *known = known_fields(site); known->field.name; known++) {
        struct node *value =
            known->place && strcmp(known->place, place) == 0
                ? read_field(arena, span, site, event_type_field(site->type, known->field.name))
                : NULL;
        if (value)
            return known->shift ? combine(arena, OP_SUBTRACT, value, known->shift) : value;
    }
    return NULL;
}

static struct node *read_task(struct arena *arena, struct span span, struct recorded_site *site,
                              const char *variable)
{
    struct node *tid = read_place(arena, span, site, arena_printf(arena, "%s->pid", variable));
    return tid ? combine(arena, OP_ADD, combine(arena, OP_SHIFT_LEFT, tid, RECORDED_TASK_SHIFT),
                         RECORDED_TASKS)
               : NULL;
}

static struct node *describe_fields(struct arena *arena, struct span span, const struct event_type *type)
{
    struct buffer format = {0};
    struct node *call = node_call(arena, span, "sprintf", node_named(arena, NODE_STRING, span, ""), NULL);
    for (size_t i = type->context_count; i < type->fields.count; i++) {
        const struct field *field = &type->fields.items[i];
        const char *number = field->is_hex ? "%#x" : (field->kind == FIELD_SIGNED ? "%d" : "%u");
        buffer_printf(&format, "%s%s=%s", format.length ? " " : "", field->name,
                      field->kind == FIELD_STRING  ? "\"%s\""
                      : field->kind == FIELD_FLOAT ? "%s"
                                                   : number);
        struct node *value = recorded_field(arena, span, type, (int)i);
        node_add(arena, call,
                 field->kind == FIELD_FLOAT ? node_call(arena, span, "sprint", value, NULL) : value);
    }
    node_child(call, 0)->text = buffer_finish(&format, arena);
    return call;
}

static struct node *read_call_variable(struct arena *arena, struct span span, const struct site *site,
                                       const char *name)
{
    bool is_exit = site->attachment.recorded.events == RECORDED_CALL_EXITS;
    if (strcmp(name, "$$name") == 0)
        return node_named(arena, NODE_STRING, span, is_exit ? "sys_exit" : "sys_enter");
    bool is_result = is_exit && strcmp(name, "$ret") == 0;
    if (!is_result && strcmp(name, "$id") != 0)
        return NULL;
    return node_call(arena, span, "__operand",
                     node_number(arena, span, is_result ? RETURN_OPERAND : SYSCALL_NUMBER_OPERAND), NULL);
}

/* $$argc and the arguments, with those that a handler names only for other versions of the marker. */
static struct node *read_signature(struct arena *arena, struct span span, struct recorded_site *site,
                                   const char *name)
{
    int place =
        fnmatch("$arg+([0-9])", name, FNM_EXTMATCH) == 0 ? argument_place(arena, site, name) : NO_FIELD;
    if (place != NO_FIELD)
        return place < (int)site->type->fields.count ? read_as_number(arena, span, site, place) : NULL;
    int count = 0;
    while (argument_place(arena, site, arena_printf(arena, "$arg%d", count + 1)) != NO_FIELD)
        count++;
    if (strcmp(name, "$$argc") == 0) {
        site->has_read_argc = true;
        return node_number(arena, span, count);
    }
    for (int number = count + 1; site->has_read_argc && number <= MAX_OPERANDS; number++)
        if (strcmp(name, arena_printf(arena, "$arg%d", number)) == 0)
            return node_call(arena, span, "__absent_argument", node_named(arena, NODE_STRING, span, name),
                             NULL);
    return NULL;
}

struct node *recorded_read_variable(struct probes *probes, struct site *general, struct node *expression,
                                    struct problem *problem)
{
    struct arena *arena = probes->arena;
    struct recorded_site *site = (struct recorded_site *)general;
    const struct event_type *type = site->type;
    struct span span = expression->span;
    struct buffer text = {0};
    unparse_expression(&text, expression);
    const char *place = buffer_finish(&text, arena);
    problem_describe(problem, "%s was not recorded; probe %s has %s", place, general->binding.text,
                     probe_variables_text(arena, &general->variables, "no variables"));
    if (!type)
        return read_call_variable(arena, span, general, place);
    if (strcmp(place, "$$name") == 0)
        return value_at(arena, span, true, site->is_general ? FACT_EVENT_NAME : FACT_SHORT_NAME);
    site->depends_on_type = true;
    if (strcmp(place, "$$provider") == 0 && site->provider)
        return node_named(arena, NODE_STRING, span, site->provider);
    if (strcmp(place, "$$vars") == 0 || strcmp(place, "$$parms") == 0)
        return describe_fields(arena, span, type);
    int result = event_type_field(type, "return");
    if (strcmp(place, "$$return") == 0 && result != NO_FIELD &&
        type->fields.items[result].kind <= FIELD_UNSIGNED)
        return node_call(arena, span, "sprintf", node_named(arena, NODE_STRING, span, "return=%#x"),
                         recorded_field(arena, span, type, result), NULL);
    if (expression->kind == NODE_CONTEXT && array_named(arena, site, place))
        problem_describe(problem, "%s is an array; read an element of it, such as %s[0]", place, place);

    struct node *value = site->provider ? read_signature(arena, span, site, place) : NULL;
    value = value ? value : read_element(arena, site, expression);
    value = value ? value : read_place(arena, span, site, place);
    value = value ? value : read_task(arena, span, site, place);
    if (!value && expression->kind == NODE_MEMBER && strcmp(expression->text, "tgid") == 0 &&
        node_child(expression, 0)->kind == NODE_CONTEXT &&
        (value = read_task(arena, span, site, node_child(expression, 0)->text)))
        return node_call(arena, span, "task_pid", value, NULL);
    value = value ? value : read_field(arena, span, site, event_type_field(type, place + 1));
    return value ? value : read_field(arena, span, site, event_type_context(type, place + 1));
}
