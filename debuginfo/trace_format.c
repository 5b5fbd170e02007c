/* A field's line reads "field:TYPE NAME[COUNT]; offset:N; size:N; signed:N;". See the kernel's
 * Documentation/trace/events.rst. */
#include "debuginfo/trace_format.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ELEMENTS = 16
};

static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

uint64_t trace_format_id(const char *format)
{
    return number_after(format, "\nID: ");
}

static void add_field(struct arena *arena, trace_field_list *fields, const char *line)
{
    char *type = arena_text(arena, line, strcspn(line, ";"));
    char *bracket = *type && type[strlen(type) - 1] == ']' ? strrchr(type, '[') : NULL;
    uint64_t count = bracket ? strtoull(bracket + 1, NULL, 10) : 0;
    if (bracket)
        *bracket = '\0';
    char *name = strrchr(type, ' ');
    if (!name || strncmp(name + 1, "common_", strlen("common_")) == 0)
        return;
    *name++ = '\0';
    struct trace_field field = {name, strchr(type, '*') ? TRACE_POINTER : TRACE_NUMBER,
                                number_after(line, "offset:"), number_after(line, "size:"),
                                number_after(line, "signed:")};
    if (strcmp(type, "__data_loc char[]") == 0 || strcmp(type, "__rel_loc char[]") == 0)
        field.form = strstr(type, "__rel") ? TRACE_TEXT_BY_DISTANCE : TRACE_TEXT_BY_OFFSET;
    else if (bracket && strcmp(type, "char") == 0)
        field.form = TRACE_TEXT;
    else if (strstr(type, "_loc ") || (bracket && (!count || count > MOST_ELEMENTS)))
        return;
    count = field.form == TRACE_TEXT ? 0 : count;
    field.size /= count ? count : 1;
    if (!field.size || (field.form != TRACE_TEXT && field.size > sizeof(uint64_t)))
        return;
    if (!count)
        vector_push(arena, fields, field);
    for (size_t i = 0; i < count; i++, field.offset += field.size) {
        field.name = arena_printf(arena, "%s_%zu", name, i);
        vector_push(arena, fields, field);
    }
}

trace_field_list trace_format_fields(struct arena *arena, const char *format)
{
    trace_field_list fields = {0};
    for (const char *at = format; (at = strstr(at, "\tfield:"));)
        add_field(arena, &fields, at += strlen("\tfield:"));
    return fields;
}
