#include "debuginfo/symbol_names.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "support/buffer.h"

char *demangle(const char *name, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

static const char *take_name(struct arena *arena, char *readable, const char *otherwise)
{
    const char *name = readable ? arena_text(arena, readable, strlen(readable)) : otherwise;
    free(readable);
    return name;
}

/* NULL unless it is Rust's, in either mangling. The older looks like C++'s, so this is tried first. */
static const char *rust_name(struct arena *arena, const char *name)
{
    return *name == '_' ? take_name(arena, rust_demangle(name, 0), NULL) : NULL;
}

static const char *cxx_signature(struct arena *arena, const char *name)
{
    int status;
    return take_name(arena, strncmp(name, "_Z", 2) == 0 ? demangle(name, NULL, NULL, &status) : NULL, name);
}

const char *symbol_signature(struct arena *arena, const char *name)
{
    const char *rust = rust_name(arena, name);
    return rust ? rust : cxx_signature(arena, name);
}

const char *symbol_readable_name(struct arena *arena, const char *name)
{
    const char *rust = rust_name(arena, name);
    const char *signature = rust ? rust : cxx_signature(arena, name);
    const char *end = rust || signature == name ? NULL : strrchr(signature, ')');
    if (!end)
        return signature;
    for (int depth = 1; depth && end > signature;) {
        end--;
        depth += (*end == ')') - (*end == '(');
    }
    /* A template's result comes first, and ends at a space outside all brackets. */
    const char *start = signature;
    int depth = 0;
    for (const char *next = signature;
         next < end && end[-1] == '>' && strncmp(next, "operator", strlen("operator")) != 0; next++) {
        depth += (strchr("(<{[", *next) != NULL) - (strchr(")>}]", *next) != NULL);
        if (*next == ' ' && !depth)
            start = next + 1;
    }
    const char *tag = strstr(start, "[abi:");
    if (tag && tag < end && strchr(tag, ']') == end - 1)
        end = tag;
    const char *clone = strchr(name, '.');
    return arena_printf(arena, "%.*s%s", (int)(end - start), start, clone ? clone : "");
}

bool symbol_is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

const char *symbol_without_arguments(struct arena *arena, const char *name)
{
    struct buffer text = {0};
    int depth = 0;
    for (const char *next = name; *next; next++) {
        if (!depth && strncmp(next, "operator", strlen("operator")) == 0) {
            buffer_add_text(&text, next);
            break;
        }
        /* Rust's "<Type as Trait>::method" starts with one, and "function::<Type>" has colons before it. */
        if (!depth && strncmp(next, "::<", strlen("::<")) == 0)
            next += strlen("::");
        depth += *next == '<' && next > name;
        if (!depth)
            buffer_append(&text, next, 1);
        depth -= depth && *next == '>' && next[-1] != '-';
    }
    return buffer_finish(&text, arena);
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
