/* Values as text: `$x$`, `$x$$`, and `$$vars` with its kin. Most become one call of sprintf. */
#include "probes/typed/walker.h"

#include <string.h>

enum {
    /* More would not fit a string of the usual length. */
    MOST_VALUES = 64,
    DEEPEST = 8,
    MOST_CONSTANTS = 100,
    MOST_ELEMENTS = 8,
};

struct text {
    const struct walker *walker;
    struct buffer format;
    node_list values;
    size_t *count; /* of the values in the whole expression */
};

static void add_value(struct text *text, const char *directive, struct node *value)
{
    buffer_add_text(&text->format, value ? directive : "?");
    if (value)
        vector_push(text->walker->probes->arena, &text->values, value);
    ++*text->count;
}

static struct node *literal(const struct walker *walker, const char *string)
{
    return node_named(walker->probes->arena, NODE_STRING, walker->span, string);
}

static struct node *finish(struct text *text)
{
    struct probes *probes = text->walker->probes;
    struct node *call =
        builtin_call(probes, text->walker->span, "sprintf",
                     literal(text->walker, buffer_finish(&text->format, probes->arena)), NULL);
    vector_each(value, &text->values)
        node_add(probes->arena, call, *value);
    return call;
}

static struct node *choose(const struct walker *walker, struct node *condition, struct node *then,
                           struct node *otherwise)
{
    return node_choice(walker->probes->arena, NODE_CONDITIONAL, walker->span, condition, then, otherwise);
}

/* A function of tapsets/typed.tp, for the type's address space. */
static struct node *call_helper(const struct walker *walker, const struct ctype *type, const char *name,
                                struct node *address, int64_t size)
{
    return builtin_call(
        walker->probes, walker->span,
        arena_printf(walker->probes->arena, "__%s_%s", type->source->is_user ? "user" : "kernel", name),
        address, walker_number(walker, size), NULL);
}

/* Evaluates `value` once, into a local that `*local` then names. */
static struct node *keep(const struct text *text, struct node *value, struct node **local)
{
    const struct walker *walker = text->walker;
    struct arena *arena = walker->probes->arena;
    *local = node_named(arena, NODE_VARIABLE, walker->span,
                        arena_printf(arena, "__shown_%u_%zu", walker->span.start, ++*text->count));
    return node_operation(arena, NODE_ASSIGN, OP_NONE, node_copy(arena, *local), value);
}

static void add_enum(struct text *text, const struct ctype *type, struct node *number)
{
    const struct walker *walker = text->walker;
    struct arena *arena = walker->probes->arena;
    ctype_member_list constants = type->source->members(type);
    if (!number || !constants.count || constants.count > MOST_CONSTANTS) {
        add_value(text, "%d", number);
        return;
    }
    struct node *local;
    struct node *first = keep(text, number, &local);
    struct node *name = builtin_call(walker->probes, walker->span, "sprint", node_copy(arena, local), NULL);
    for (size_t i = constants.count; i-- > 0;)
        name = choose(walker,
                      walker_combine(walker, OP_EQUAL, i ? node_copy(arena, local) : first,
                                     walker_number(walker, constants.items[i].value)),
                      literal(walker, constants.items[i].name), name);
    add_value(text, "%s", name);
}

static void add_float(struct text *text, struct typed_value value)
{
    const struct walker *walker = text->walker;
    struct node *number = walker_fetch(walker, value);
    const char *function = value.type->float_form == FORM_SINGLE ? "__single_text" : "sprint";
    add_value(text, "%s", number ? builtin_call(walker->probes, walker->span, function, number, NULL) : NULL);
}

static void add_described(struct text *text, struct typed_value value, int levels);

/* Returns whether anything has been added, here or before. */
static bool add_members(struct text *text, struct typed_value record, int levels, int depth, bool has_some)
{
    const struct ctype *type = ctype_complete(record.type);
    ctype_member_list members = {0};
    if (type->kind == CTYPE_RECORD && depth < DEEPEST)
        members = type->source->members(type);
    vector_each(member, &members) {
        if (*text->count >= MOST_VALUES) {
            buffer_add_text(&text->format, depth ? "" : ", ...");
            break;
        }
        if (!*member->name) {
            has_some = add_members(text, walker_member(record, member), levels, depth + 1, has_some);
            continue;
        }
        buffer_printf(&text->format, "%s.%s=", has_some ? ", " : "", member->name);
        add_described(text, walker_member(record, member), levels - 1);
        has_some = true;
    }
    return has_some;
}

/* A call of a function with the two numbers of a text or an error, or NULL. */
static struct node *call_with_both(const struct walker *walker, const char *name, struct typed_value record,
                                   const struct ctype_view *view)
{
    struct node *start = walker_fetch(walker, walker_member(record, &view->start));
    struct node *length = walker_fetch(walker, walker_member(record, &view->length));
    return start && length ? builtin_call(walker->probes, walker->span, name, start, length, NULL) : NULL;
}

struct node *walker_string(const struct walker *walker, struct typed_value value)
{
    struct ctype_view view = ctype_view_of(value.type);
    return view.meaning == MEANS_TEXT ? call_with_both(walker, "__counted_string", value, &view) : NULL;
}

static void add_list(struct text *text, struct typed_value list, const struct ctype_view *view, int levels)
{
    const struct walker *walker = text->walker;
    struct arena *arena = walker->probes->arena;
    struct typed_value first = walker_follow(walker, walker_member(list, &view->start));
    struct node *length = walker_fetch(walker, walker_member(list, &view->length));
    if (!first.type || !length || levels < 0) {
        buffer_add_text(&text->format, levels < 0 ? "[...]" : "?");
        return;
    }
    struct node *count;
    struct node *is_empty =
        walker_combine(walker, OP_EQUAL, keep(text, length, &count), walker_number(walker, 0));
    struct node *readable =
        call_helper(walker, first.type, "readable", keep(text, first.node, &first.node), first.type->size);
    struct text elements = {.walker = walker, .count = text->count};
    buffer_add_text(&elements.format, "[");
    for (int64_t i = 0;; i++) {
        struct text element = {.walker = walker, .count = text->count};
        bool is_past = i == MOST_ELEMENTS || *text->count >= MOST_VALUES;
        buffer_printf(&element.format, "%s%s", i ? ", " : "", is_past ? "..." : "");
        struct ctype_member member = {.type = first.type, .bit_offset = (uint64_t)(i * first.type->size) * 8};
        if (!is_past)
            add_described(&element, walker_member(first, &member), levels - 1);
        add_value(
            &elements, "%s",
            choose(walker,
                   walker_combine(walker, OP_GREATER, node_copy(arena, count), walker_number(walker, i)),
                   finish(&element), literal(walker, "")));
        if (is_past)
            break;
    }
    buffer_add_text(&elements.format, "]");
    add_value(text, "%s",
              choose(walker, is_empty, literal(walker, "[]"),
                     choose(walker, readable, finish(&elements), literal(walker, "ERROR"))));
}

/* "None", "Some(1)" or "Moved{.x=1}". The members of a tuple are named by their numbers. */
static struct node *describe_variant(const struct text *outer, struct typed_value whole,
                                     const struct ctype_member *variant, int levels)
{
    struct text text = {.walker = outer->walker, .count = outer->count};
    struct typed_value value = walker_member(whole, variant);
    ctype_member_list members =
        value.type->kind == CTYPE_RECORD ? value.type->source->members(value.type) : (ctype_member_list){0};
    bool is_tuple = members.count && strcmp(members.items[0].name, "__0") == 0;
    buffer_add_text(&text.format, variant->name);
    if (members.count && (levels < 0 || *text.count >= MOST_VALUES)) {
        buffer_add_text(&text.format, is_tuple ? "(...)" : "{...}");
    } else if (is_tuple) {
        vector_each(member, &members) {
            buffer_add_text(&text.format, member == members.items ? "(" : ", ");
            add_described(&text, walker_member(value, member), levels - 1);
        }
        buffer_add_text(&text.format, ")");
    } else if (members.count) {
        add_described(&text, value, levels);
    }
    return finish(&text);
}

static struct node *describe_variants(const struct text *text, struct typed_value value,
                                      const struct ctype_view *view, int levels)
{
    const struct walker *walker = text->walker;
    struct node *number =
        view->length.type ? walker_fetch(walker, walker_member(value, &view->length)) : NULL;
    if ((view->variants.count && !number) || view->variants.count > MOST_CONSTANTS)
        return NULL;
    struct node *local = NULL;
    struct node *first = number ? keep(text, number, &local) : NULL;
    struct node *rest =
        view->otherwise.type ? describe_variant(text, value, &view->otherwise, levels) : literal(walker, "?");
    for (size_t i = view->variants.count; i-- > 0;) {
        /* DWARF gives a negative number only as many bytes as it has. */
        struct node *difference =
            walker_combine(walker, OP_XOR, i ? node_copy(walker->probes->arena, local) : first,
                           walker_number(walker, view->variants.items[i].value));
        rest = choose(walker,
                      walker_combine(walker, OP_SHIFT_LEFT, difference,
                                     walker_number(walker, 64 - 8 * view->length.type->size)),
                      rest, describe_variant(text, value, &view->variants.items[i], levels));
    }
    return rest;
}

static void add_described(struct text *text, struct typed_value value, int levels)
{
    const struct walker *walker = text->walker;
    const struct ctype *type = value.type;
    struct ctype_view view = ctype_view_of(type);
    if (view.meaning == MEANS_TEXT || view.meaning == MEANS_GO_ERROR) {
        add_value(text, "%s",
                  call_with_both(walker, view.meaning == MEANS_TEXT ? "__counted_quoted" : "__go_error",
                                 value, &view));
    } else if (view.meaning == MEANS_LIST) {
        add_list(text, value, &view, levels);
    } else if (view.meaning == MEANS_VARIANTS) {
        add_value(text, "%s", describe_variants(text, value, &view, levels));
    } else if (type->kind == CTYPE_RECORD) {
        buffer_add_text(&text->format, levels > 0 ? "{" : "{...");
        if (levels > 0)
            add_members(text, value, levels, 0, false);
        buffer_add_text(&text->format, "}");
    } else if (type->target && type->target->is_character) {
        struct node *address = walker_fetch(walker, value);
        add_value(text, "%s",
                  address ? call_helper(walker, type, "quoted", address, type->count ? type->count : -1)
                          : NULL);
    } else if (type->kind == CTYPE_ARRAY && type->target) {
        buffer_add_text(&text->format, "[");
        if (type->count)
            add_described(text, walker_member(value, &(struct ctype_member){.type = type->target}), levels);
        buffer_add_text(&text->format, type->count > 1 ? ", ...]" : "]");
    } else if (type->kind == CTYPE_FLOAT) {
        add_float(text, value);
    } else if (type->kind == CTYPE_ENUM) {
        add_enum(text, type, walker_fetch(walker, value));
    } else if (type->size > 1 && strcmp(type->name, "char") == 0) {
        struct node *number = walker_fetch(walker, value);
        add_value(text, "%s",
                  number ? builtin_call(walker->probes, walker->span, "__rust_character", number, NULL)
                         : NULL);
    } else if (type->is_character) {
        add_value(text, "'%#c'", walker_fetch(walker, value));
    } else {
        const char *for_integer = type->is_signed ? "%d" : "%u";
        add_value(text, type->kind == CTYPE_INTEGER ? for_integer : "%p", walker_fetch(walker, value));
    }
}

/* A pointer is followed once, unless it is a string or leads to nothing that can be shown. */
static struct node *describe(const struct walker *walker, struct typed_value value, size_t detail,
                             size_t *count)
{
    struct text text = {.walker = walker, .count = count};
    const struct ctype *target =
        value.type->kind == CTYPE_POINTER ? ctype_complete(value.type->target) : NULL;
    struct node *readable = NULL;
    if (target && target->size && !target->is_character) {
        value = walker_follow(walker, value);
        if (!value.type)
            return literal(walker, "?");
        readable =
            call_helper(walker, target, "readable", keep(&text, value.node, &value.node), target->size);
    }
    add_described(&text, value, detail > 1 ? DEEPEST : 1);
    return readable ? choose(walker, readable, finish(&text), literal(walker, "ERROR")) : finish(&text);
}

struct node *walker_describe(const struct walker *walker, struct typed_value value, size_t detail)
{
    return describe(walker, value, detail, &(size_t){0});
}

static void add_variable(struct text *text, const struct typed_variable *variable, size_t detail)
{
    const struct walker *walker = text->walker;
    struct typed_value value = walker_variable(walker, variable);
    struct text part = {.walker = walker, .count = text->count};
    struct text *into = value.guard ? &part : text;
    if (!value.type)
        add_value(into, "", NULL);
    else if (detail)
        add_value(into, "%s", describe(walker, value, detail, text->count));
    else if (value.type->kind == CTYPE_RECORD || value.type->kind == CTYPE_ARRAY)
        buffer_add_text(&into->format, value.type->kind == CTYPE_RECORD ? "{...}" : "[...]");
    else if (value.type->kind == CTYPE_FLOAT)
        add_float(into, value);
    else
        add_value(into, "%p", walker_fetch(walker, value));
    if (value.guard)
        add_value(text, "%s", choose(walker, value.guard, finish(&part), literal(walker, "?")));
}

struct node *walker_own_text(const struct walker *walker, const char *text)
{
    return site_can_have_row(walker->site)
               ? site_add_label(walker->probes, walker->site, (struct site_label){.text = text},
                                walker_number(walker, 0))
               : literal(walker, text);
}

static bool can_be_labelled(const struct typed_site *site)
{
    vector_each(variable, &site->variables) {
        const struct ctype *type = variable->type;
        if (type->kind == CTYPE_FLOAT || type->kind == CTYPE_ARRAY ||
            (type->kind != CTYPE_RECORD && (type->size <= 0 || type->size > (int64_t)sizeof(uint64_t))))
            return false;
    }
    return site_can_have_row(&site->site) && !site->locate;
}

/* With their names and types in the point table, sites differ only in how many variables they have. */
static struct node *describe_by_labels(const struct walker *walker, unsigned roles)
{
    struct node *whole = NULL;
    vector_each(variable, &((struct typed_site *)walker->site)->variables) {
        if (!(roles >> variable->role & 1))
            continue;
        bool is_record = variable->type->kind == CTYPE_RECORD;
        struct site_label label = {arena_printf(walker->probes->arena, "%s%s=%s", whole ? " " : "",
                                                variable->name + 1, is_record ? "{...}" : ""),
                                   is_record ? 0 : (uint16_t)(8 * variable->type->size),
                                   variable->type->is_signed};
        struct typed_value value = walker_variable(walker, variable);
        /* A record is no number that @entry could keep. */
        struct node *word = is_record && value.node->kind == NODE_AT ? walker_number(walker, 0)
                                                                     : walker_fetch_word(walker, value);
        struct node *part = site_add_label(walker->probes, walker->site, label, word);
        whole = whole ? walker_combine(walker, OP_CONCATENATE, whole, part) : part;
    }
    return whole ? whole : literal(walker, "");
}

struct node *walker_describe_all(const struct walker *walker, const char *name, size_t detail)
{
    static const struct {
        const char *name;
        unsigned roles;
    } LISTS[] = {{"$$parms", 1 << ROLE_PARAMETER},
                 {"$$locals", 1 << ROLE_LOCAL},
                 {"$$vars", 1 << ROLE_PARAMETER | 1 << ROLE_LOCAL},
                 {"$$return", 1 << ROLE_RESULT}};
    unsigned roles = 0;
    for (size_t i = 0; i < COUNT_OF(LISTS); i++)
        roles |= strcmp(LISTS[i].name, name) == 0 ? LISTS[i].roles : 0;
    if (!roles)
        return NULL;
    if (!detail && can_be_labelled((struct typed_site *)walker->site))
        return describe_by_labels(walker, roles);
    struct text text = {.walker = walker, .count = &(size_t){0}};
    vector_each(variable, &((struct typed_site *)walker->site)->variables) {
        if (!(roles >> variable->role & 1))
            continue;
        buffer_printf(&text.format, "%s%s=", text.format.length ? " " : "", variable->name + 1);
        add_variable(&text, variable, detail);
    }
    return finish(&text);
}
