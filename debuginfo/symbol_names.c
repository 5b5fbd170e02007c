#include "debuginfo/symbol_names.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

char *demangle(const char *name, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

const char *symbol_signature(struct arena *arena, const char *name)
{
    int status;
    char *readable = strncmp(name, "_Z", 2) == 0 ? demangle(name, NULL, NULL, &status) : NULL;
    if (readable)
        name = arena_text(arena, readable, strlen(readable));
    free(readable);
    return name;
}

/* Rust ends a name with `::h` and 16 digits. */
static const char *without_hash(struct arena *arena, const char *name)
{
    const char *last = strrchr(name, ':');
    bool has_hash =
        last && last > name && last[1] == 'h' && strspn(last + 2, "0123456789abcdef") == 16 && !last[18];
    return has_hash ? arena_text(arena, name, (size_t)(last - 1 - name)) : name;
}

const char *symbol_readable_name(struct arena *arena, const char *name)
{
    const char *signature = symbol_signature(arena, name);
    const char *end = signature == name ? NULL : strrchr(signature, ')');
    if (!end)
        return signature == name ? name : without_hash(arena, signature);
    for (int depth = 1; depth && end > signature;) {
        end--;
        depth += (*end == ')') - (*end == '(');
    }
    /* A template's result comes first, and ends at a space outside all brackets. */
    const char *start = signature;
    int depth = 0;
    for (const char *next = signature; next < end && strncmp(next, "operator", strlen("operator")) != 0;
         next++) {
        depth += (strchr("(<{[", *next) != NULL) - (strchr(")>}]", *next) != NULL);
        if (*next == ' ' && !depth && end[-1] == '>')
            start = next + 1;
    }
    const char *tag = strstr(start, "[abi:");
    if (tag && tag < end && strchr(tag, ']') == end - 1)
        end = tag;
    const char *clone = strchr(name, '.');
    return arena_printf(arena, "%.*s%s", (int)(end - start), start, clone ? clone : "");
}

const char *symbol_origin(struct arena *arena, const char *name)
{
    static const char *const SUFFIXES[] = {".isra.",      ".constprop.",   ".lto_priv.", ".llvm.",
                                           ".localalias", ".specialized.", ".__uniq."};
    const char *end = NULL;
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        const char *suffix = strstr(name, SUFFIXES[i]);
        end = suffix && (!end || suffix < end) ? suffix : end;
    }
    return end ? arena_text(arena, name, (size_t)(end - name)) : name;
}
