#include "trace/direct/schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "arch/arch.h"
#include "trace/ctf/metadata.h"

struct parser {
    struct arena *arena;
    const char *rest;
};

static bool take(struct parser *parser, const char *text)
{
    size_t length = strlen(text);
    bool is_there = strncmp(parser->rest, text, length) == 0;
    if (is_there)
        parser->rest += length;
    return is_there;
}

/* With a leading zero it would be octal. */
static bool take_number(struct parser *parser, int64_t most, int64_t *number)
{
    const char *start = parser->rest;
    for (*number = 0; isdigit((unsigned char)*parser->rest); parser->rest++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *parser->rest - '0', number))
            return false;
    return parser->rest > start && (*start != '0' || parser->rest == start + 1) && *number <= most;
}

/* With the end of its line. */
static bool take_literal(struct parser *parser, const char **value)
{
    if (!take(parser, "\""))
        return false;
    char *next = arena_alloc(parser->arena, strcspn(parser->rest, "\n") + 1);
    for (*value = next; *parser->rest != '"'; *next++ = *parser->rest++)
        if ((unsigned char)*parser->rest < ' ' ||
            (take(parser, "\\") && *parser->rest != '"' && *parser->rest != '\\'))
            return false;
    return take(parser, "\";\n");
}

/* Its first underscore is no part of it. */
static bool take_name(struct parser *parser, const char **name)
{
    if (!take(parser, "_"))
        return false;
    const char *start = parser->rest;
    while (isalnum((unsigned char)*parser->rest) || *parser->rest == '_')
        parser->rest++;
    *name = arena_text(parser->arena, start, (size_t)(parser->rest - start));
    return parser->rest > start;
}

static bool take_uuid(struct parser *parser, struct schema *schema)
{
    const char *start = parser->rest;
    for (int i = 0; i < UUID_BYTES; i++, parser->rest += 2) {
        if ((i >= 4 && i <= 10 && i % 2 == 0 && !take(parser, "-")) ||
            strspn(parser->rest, "0123456789abcdef") < 2)
            return false;
        schema->uuid[i] = (uint8_t)strtoul((char[]){parser->rest[0], parser->rest[1], '\0'}, NULL, 16);
    }
    schema->uuid_text = arena_text(parser->arena, start, (size_t)(parser->rest - start));
    return true;
}

/* The first release named no machine, and had only one. */
static bool take_environment(struct parser *parser, struct schema *schema)
{
    const char *version;
    const char *machine = "";
    if (!take_literal(parser, &schema->host) ||
        !take(parser, "\tsysname = \"Linux\";\n\tkernel_release = ") ||
        !take_literal(parser, &schema->release))
        return false;
    if (take(parser, "\tdomain = \"kernel\";\n\ttracer_name = \"lttng-modules\";\n"))
        schema->domain = DOMAIN_KERNEL;
    else if (take(parser, "\tdomain = \"ust\";\n\ttracer_name = \"lttng-ust\";\n"))
        schema->domain = DOMAIN_USER;
    else
        return false;
    if (!take(parser,
              "\ttracer_major = 2;\n\ttracer_minor = 11;\n\ttracer_patchlevel = 0;\n\ttscript_version = ") ||
        !take_literal(parser, &version) || !*version || !take(parser, "\ttscript_format = 1;\n"))
        return false;
    if (take(parser, "\ttscript_machine = ") && !take_literal(parser, &machine))
        return false;
    schema->machine = *machine ? arch_by_name(machine) : ARCHES[0];
    if (take(parser, "\ttscript_target = ") &&
        !(take_number(parser, INT32_MAX, &schema->target) && schema->target && take(parser, ";\n")))
        return false;
    schema->is_target_only = take(parser, "\ttscript_scope = \"target\";\n");
    return true;
}

static bool take_integer(struct parser *parser, struct field *field, bool *is_character)
{
    int64_t bits;
    int64_t is_signed;
    if (!take(parser, "integer { size = ") || !take_number(parser, 64, &bits) || !bits || bits % 8 ||
        !take(parser, "; align = 8; signed = ") || !take_number(parser, 1, &is_signed) || !take(parser, ";"))
        return false;
    field->kind = is_signed ? FIELD_SIGNED : FIELD_UNSIGNED;
    field->size = (uint8_t)(bits / 8);
    *is_character = !take(parser, " encoding = none;") && take(parser, " encoding = UTF8;");
    field->is_hex = !take(parser, " base = 10;") && take(parser, " base = 16;");
    return take(parser, " } ") && (!*is_character || bits == 8);
}

/* What follows the bracket after an integer's name. */
static bool take_length(struct parser *parser, const struct member *previous, bool is_character,
                        struct member *member)
{
    member->form = is_character ? MEMBER_TEXT : MEMBER_SEQUENCE;
    if (is_character)
        member->field = (struct field){.name = member->field.name, .kind = FIELD_STRING};
    int64_t length;
    const char *name;
    if (is_character && *parser->rest != '_') {
        if (!take_number(parser, INT32_MAX, &length) || !length)
            return false;
        member->length = (uint64_t)length;
    } else if (!take_name(parser, &name) || !previous || previous->form != MEMBER_NUMBER ||
               previous->field.kind != FIELD_UNSIGNED || strcmp(previous->field.name, name) != 0) {
        return false;
    }
    return take(parser, "]");
}

static bool take_member(struct parser *parser, const struct member *previous, struct member *member)
{
    bool is_character = false;
    if (take(parser, "string "))
        *member = (struct member){.field.kind = FIELD_STRING, .form = MEMBER_STRING};
    else if (take(parser, CTF_DOUBLE " "))
        member->field = (struct field){.kind = FIELD_FLOAT, .size = sizeof(double)};
    else if (!take_integer(parser, &member->field, &is_character))
        return false;
    bool is_integer = member->field.kind == FIELD_SIGNED || member->field.kind == FIELD_UNSIGNED;
    return take_name(parser, &member->field.name) &&
           (!is_integer || !take(parser, "[") || take_length(parser, previous, is_character, member)) &&
           take(parser, ";");
}

/* Adds those of one struct, up to its end. */
static bool take_members(struct parser *parser, member_list *members)
{
    size_t first = members->count;
    for (;;) {
        parser->rest += strspn(parser->rest, " \t\n");
        if (take(parser, "};\n"))
            return true;
        struct member member = {0};
        if (members->count + 1 >= MAX_READ_VALUES ||
            !take_member(parser, members->count > first ? &vector_last(members) : NULL, &member))
            return false;
        for (size_t i = first; i < members->count; i++)
            if (strcmp(members->items[i].field.name, member.field.name) == 0)
                return false;
        vector_push(parser->arena, members, member);
    }
}

static bool take_event(struct parser *parser, const member_list *contexts, struct schema *schema)
{
    struct declared_event *event = arena_new(parser->arena, struct declared_event);
    int64_t id;
    int64_t level;
    const char *model;
    if (!take(parser, "\nevent {\n\tid = ") || !take_number(parser, CTF_MAX_TYPES - 1, &id) ||
        (size_t)id < schema->by_id.count || !take(parser, ";\n\tstream_id = 0;\n\tname = ") ||
        !take_literal(parser, &event->name) || !*event->name)
        return false;
    if (take(parser, "\tloglevel = ") && !(take_number(parser, INT32_MAX, &level) && take(parser, ";\n")))
        return false;
    if (take(parser, "\tmodel.emf.uri = ") && !take_literal(parser, &model))
        return false;
    event->id = (uint64_t)id;
    event->number = schema->events.count;
    vector_each(context, contexts)
        vector_push(parser->arena, &event->members, *context);
    vector_push(parser->arena, &schema->events, event);
    vector_reach(parser->arena, &schema->by_id, event->id);
    schema->by_id.items[event->id] = event;
    return take(parser, "\tfields := struct {\n") && take_members(parser, &event->members) &&
           take(parser, "};\n");
}

bool schema_parse(struct arena *arena, const char *text, struct schema *schema)
{
    struct parser parser = {arena, text};
    member_list contexts = {0};
    *schema = (struct schema){0};
    if (!take(&parser, CTF_BEFORE_UUID) || !take_uuid(&parser, schema) || !take(&parser, CTF_BEFORE_HOST) ||
        !take_environment(&parser, schema) || !take(&parser, CTF_BEFORE_OFFSET) ||
        !take_number(&parser, INT64_MAX / 2, &schema->clock_offset) || !schema->clock_offset ||
        !take(&parser, CTF_AFTER_OFFSET))
        return false;
    if (take(&parser, "\tevent.context := struct {\n") &&
        !(take_members(&parser, &contexts) && contexts.count))
        return false;
    schema->context_count = contexts.count;
    if (!take(&parser, "};\n"))
        return false;
    while (*parser.rest)
        if (!take_event(&parser, &contexts, schema))
            return false;
    return true;
}
