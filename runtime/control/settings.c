/* -G NAME=VALUE: sets a global before `begin`. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "abi/globals.h"
#include "runtime/control/session.h"
#include "runtime/core/floats/float.h"

static bool set_global(struct session *session, const struct bundle_global *global, const char *value,
                       struct problem *problem)
{
    if (!global->offset)
        return true;
    void *place = region_place(global->is_in_programs ? vector_last(&session->regions) : &session->region,
                               global->offset);
    if (global->kind == VALUE_STRING) {
        struct string *string = place;
        size_t length = strlen(value);
        if (length > session->bundle->string_limit)
            return problem_set(problem, "-G %s: the value is too long; raise -DMAXSTRINGLEN", global->name);
        string->length = length;
        strncpy(string->bytes, value, string_words(length) * sizeof(uint64_t));
        return true;
    }
    if (global->kind == VALUE_FLOAT)
        return float_parse(value, strlen(value), place) ||
               problem_set(problem, "-G %s: this global is a float, and '%s' is not a decimal number",
                           global->name, value);
    char *end;
    errno = 0;
    *(uint64_t *)place = strtoull(value, &end, 0);
    if (errno || end == value || *end)
        return problem_set(problem, "-G %s: this global is a long, and '%s' is not a 64-bit integer",
                           global->name, value);
    return true;
}

bool settings_apply(struct session *session, struct problem *problem)
{
    vector_each(setting, &session->options->settings) {
        const char *name = arena_text(&session->arena, *setting, strcspn(*setting, "="));
        const struct bundle_global *found = NULL;
        vector_each(global, &session->bundle->globals)
            if (!found && strcmp(global->name, name) == 0)
                found = global;
        if (!found)
            return problem_set(problem,
                               "-G %s: the script has no global of that name that holds a number or a string",
                               name);
        if (!set_global(session, found, *setting + strlen(name) + 1, problem))
            return false;
    }
    return true;
}
