#include "debuginfo/types/ctype.h"

#include <string.h>

enum {
    DEEPEST_MEMBER = 16
};

enum float_form ctype_float_form(const char *name, int64_t size)
{
    if (size == sizeof(float))
        return FORM_SINGLE;
    if (size == sizeof(double))
        return FORM_DOUBLE;
    return strcmp(name, "long double") == 0 ? FORM_EXTENDED : FORM_NONE;
}

const struct ctype *ctype_pointer_to(const struct ctype *target)
{
    struct arena *arena = target->source->arena;
    struct ctype pointer = {.kind = CTYPE_POINTER,
                            .name = arena_printf(arena, "%s*", target->name),
                            .size = sizeof(uint64_t),
                            .target = target,
                            .source = target->source};
    return arena_copy(arena, &pointer, sizeof pointer);
}

const struct ctype *ctype_complete(const struct ctype *type)
{
    const struct ctype *whole = type->tag ? type->source->find(type->source, type->tag) : NULL;
    return whole ? whole : type;
}

struct ctype_view ctype_view_of(const struct ctype *type)
{
    type = ctype_complete(type);
    return type->kind == CTYPE_RECORD && type->source->view ? type->source->view(type)
                                                            : (struct ctype_view){0};
}

static bool search(const struct ctype *record, const char *name, struct ctype_member *found,
                   text_list *passed, int depth)
{
    record = ctype_complete(record);
    if (record->kind != CTYPE_RECORD || depth > DEEPEST_MEMBER)
        return false;
    ctype_member_list members = record->source->members(record);
    vector_each(member, &members) {
        *found = *member;
        if (strcmp(member->name, name) == 0)
            return true;
        if (*member->name && passed)
            vector_push(record->source->arena, passed, member->name);
    }
    /* A class's own members hide those of its bases. */
    vector_each(member, &members) {
        if (!*member->name && search(member->type, name, found, passed, depth + 1)) {
            found->bit_offset += member->bit_offset;
            return true;
        }
    }
    return false;
}

bool ctype_find_member(const struct ctype *record, const char *name, struct ctype_member *found,
                       text_list *passed)
{
    return search(record, name, found, passed, 0);
}
