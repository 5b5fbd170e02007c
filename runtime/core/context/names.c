/* Symbolic names for errors, signals, flags and the like, in both directions. */
#include "runtime/core/builtins.h"
#include "runtime/core/context/syscalls.h"
#include "runtime/core/format.h"

struct name {
    uint32_t value, mask;
    char text[28];
};

#define VALUE(name, value) {(uint32_t)(value), UINT32_MAX, #name}
#define FIELD(name, value, mask) {value, mask, #name}
#define FLAG(name, bits) {bits, bits, #name}

#define SET(kind, ...) static const struct name NAMES_OF_##kind[] = {__VA_ARGS__, {0}};
#include "runtime/core/context/name_table.h"
#undef SET

/* With a constant kind, a script carries only the sets that it uses. */
static inline HOT const struct name *names_of(uint64_t wanted)
{
    const struct name *names = NULL;
#define SET(kind, ...) names = wanted == (kind) ? NAMES_OF_##kind : names;
#include "runtime/core/context/name_table.h"
#undef SET
    return names;
}

static COLD void append_from(struct string *out, const struct name *names, int64_t value)
{
    uint64_t limit = core_settings.string_limit;
    uint32_t unnamed = (uint32_t)value;
    uint32_t named = 0;
    for (const struct name *name = names; name && name->mask && named != UINT32_MAX; name++) {
        if ((unnamed & name->mask) != name->value || named & name->mask)
            continue;
        if (named)
            format_byte(out, limit, '|');
        format_text(out, limit, name->text);
        named |= name->mask;
        unnamed &= ~name->mask;
    }
    if (named && unnamed)
        format_byte(out, limit, '|');
    if (!named && (!names || names->mask == UINT32_MAX))
        format_long(out, limit, 'd', 0, NO_PRECISION, value);
    else if (!named || unnamed)
        format_long(out, limit, unnamed ? 'p' : 'd', 0, NO_PRECISION, unnamed);
}

HOT void names_append(struct string *out, uint64_t kind, int64_t value)
{
    append_from(out, names_of(kind), value);
}

HOT void builtin_name_of(struct context *context, struct string *result, int64_t kind, int64_t value)
{
    (void)context;
    result->length = 0;
    append_from(result, value == (int32_t)value || value == (uint32_t)value ? names_of((uint64_t)kind) : NULL,
                value);
    string_finish(result);
}

static COLD int64_t find_value(const struct name *names, const struct string *text)
{
    for (const struct name *name = names; name && name->mask; name++)
        if (text_is(text, name->text, sizeof name->text))
            return (int32_t)name->value;
    return -1;
}

HOT int64_t builtin_value_of(struct context *context, int64_t kind, const struct string *name)
{
    (void)context;
    return find_value(names_of((uint64_t)kind), name);
}
