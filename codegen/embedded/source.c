#include "codegen/embedded/embedded.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lang/check/program.h"
#include "support/system/embedded.h"

/* The compiler knows each place that has C as PLACE_PREFIX and a number, so no file's name need be quoted for
 * it. */
#define PLACE_PREFIX "script-c-"

/* The blocks at the top level, and then the pieces. */
static node_list all_code(const struct build *build)
{
    node_list all = {0};
    vector_each(unit, &build->program->units)
        vector_each(block, &(*unit)->embedded)
            vector_push(build->arena, &all, *block);
    vector_each(piece, &build->pieces)
        vector_push(build->arena, &all, *piece);
    return all;
}

bool embedded_prints(const struct build *build, const struct node *piece)
{
    return embedded_may_print(build->program, piece);
}

/* Leaves out the lines that only a file of its own needs. */
static void add_header(struct buffer *out, const char *name)
{
    buffer_printf(out, "#line 1 \"%s\"\n", name);
    for (const char *line = embedded_find(name)->bytes; *line; line += strcspn(line, "\n") + 1) {
        bool is_dropped = strncmp(line, "#pragma once", strlen("#pragma once")) == 0 ||
                          strncmp(line, "#include \"", strlen("#include \"")) == 0;
        buffer_printf(out, "%.*s\n", is_dropped ? 0 : (int)strcspn(line, "\n"), line);
    }
}

static void add_code(struct buffer *out, const struct node *code, size_t place)
{
    buffer_printf(out, "\n#line 1 \"" PLACE_PREFIX "%zu\"\n  %.*s\n", place,
                  (int)(strlen(code->text) - strlen("%{%}")), code->text + strlen("%{"));
}

static void add_member(struct buffer *out, const struct build *build, const struct node *node,
                       const char *prefix, const char *name)
{
    if (node->type == TYPE_STRING)
        buffer_printf(out, "    uint64_t length_%s%s;\n    char %s%s[%" PRIu64 "];\n", prefix, name, prefix,
                      name, string_buffer_size(build->bundle->string_limit) - sizeof(struct string));
    else
        buffer_printf(out, "    int64_t %s%s;\n", prefix, name);
}

static void add_setter(struct buffer *out, const struct node *node, const char *macro, const char *prefix,
                       const char *name)
{
    if (node->type == TYPE_STRING)
        buffer_printf(out, "#define %s%s(value) strlcpy(THIS->%s%s, value, MAXSTRINGLEN)\n", macro, name,
                      prefix, name);
    else
        buffer_printf(out, "#define %s%s(value) (THIS->%s%s = (int64_t)(value))\n", macro, name, prefix,
                      name);
}

static void add_names(struct buffer *out, const struct node *piece)
{
    buffer_add_text(out, "#undef TSCRIPT_SET_RESULT\n");
    add_setter(out, piece, "TSCRIPT_SET_RESULT", "__retvalue", "");
    vector_each(item, &piece->children) {
        const char *name = (*item)->text;
        if (!(*item)->variable->global)
            buffer_printf(out, "#define STAP_ARG_%s (THIS->l_%s)\n", name, name);
        else
            buffer_printf(out, "#define STAP_GLOBAL_GET_%s() (THIS->g_%s)\n", name, name);
        if ((*item)->use & USE_WRITE)
            add_setter(out, *item, "STAP_GLOBAL_SET_", "g_", name);
    }
}

static void add_piece(struct buffer *out, const struct build *build, size_t number, size_t place)
{
    const struct node *piece = build->pieces.items[number];
    buffer_printf(out, "struct tscript_piece_%zu {\n    struct tscript_call call;\n", number);
    add_member(out, build, piece, "__retvalue", "");
    vector_each(item, &piece->children)
        add_member(out, build, *item, (*item)->variable->global ? "g_" : "l_", (*item)->text);
    buffer_printf(out, "%s};\n",
                  embedded_prints(build, piece) ? "    char output[TSCRIPT_OUTPUT_BYTES];\n" : "");
    add_names(out, piece);
    buffer_printf(out,
                  "static __attribute__((__noinline__)) void tscript_piece_%zu(struct tscript_call "
                  "*tscript_call, struct tscript_piece_%zu *THIS)\n{\n{\n",
                  number, number);
    if (piece->number != EMBEDDED_BODY)
        buffer_add_text(out, piece->type == TYPE_STRING ? "const char *tscript_value = ("
                                                        : "int64_t tscript_value = (int64_t)(");
    add_code(out, piece, place);
    buffer_printf(out, "%s}\nout: __attribute__((unused));\n}\n",
                  piece->number == EMBEDDED_BODY ? "" : "); TSCRIPT_SET_RESULT(tscript_value);");
    vector_each(item, &piece->children)
        buffer_printf(out, "#undef STAP_ARG_%s\n#undef STAP_GLOBAL_GET_%s\n#undef STAP_GLOBAL_SET_%s\n",
                      (*item)->text, (*item)->text, (*item)->text);
}

const char *embedded_source(const struct build *build)
{
    if (!build->pieces.count)
        return NULL;
    struct buffer out = {0};
    buffer_printf(&out, "#define MAXSTRINGLEN %" PRIu64 "\n", build->bundle->string_limit + 1);
    vector_each(definition, &build->options->definitions)
        buffer_printf(&out, "#define %.*s %s\n", (int)strcspn(*definition, "="), *definition,
                      strchr(*definition, '=') ? strchr(*definition, '=') + 1 : "1");
    add_header(&out, build->bundle->runtime == RUNTIME_USER ? "c_user.h" : "c_kernel.h");
    add_header(&out, "embedded_call.h");
    add_header(&out, "c_macros.h");
    node_list all = all_code(build);
    size_t blocks = all.count - build->pieces.count;
    for (size_t i = 0; i < all.count; i++) {
        if (i < blocks)
            add_code(&out, all.items[i], i);
        else
            add_piece(&out, build, i - blocks, i);
    }
    buffer_add_text(&out, "#line 1 \"dispatch\"\nvoid tscript_embedded(struct tscript_call *call)\n{\n");
    for (size_t i = 0; i < build->pieces.count; i++)
        buffer_printf(&out,
                      "    if (call->piece == %zu && call->size == sizeof(struct tscript_piece_%zu))\n       "
                      " tscript_piece_%zu(call, (void *)call);\n",
                      i, i, i);
    buffer_add_text(&out, "    tscript_end_call(call);\n}\n");
    return buffer_finish(&out, build->arena);
}

static struct span span_within(const struct node *code, unsigned long line, unsigned long column)
{
    const char *at = code->text;
    for (; line > 1 && strchr(at, '\n'); line--)
        at = strchr(at, '\n') + 1;
    size_t length = strcspn(at, "\n");
    at += line > 1 || column > length ? length - (length > 0) : column - (column > 0);
    struct span span = code->span;
    span.start += (uint32_t)(at - code->text);
    span.end = span.start + 1;
    return span;
}

bool embedded_diagnose(const struct build *build, const char *log)
{
    node_list all = all_code(build);
    bool has_any = false;
    for (const char *at = log; (at = strstr(at, PLACE_PREFIX));) {
        char *next;
        size_t place = strtoul(at + strlen(PLACE_PREFIX), &next, 10);
        unsigned long line = *next == ':' ? strtoul(next + 1, &next, 10) : 0;
        unsigned long column = *next == ':' ? strtoul(next + 1, &next, 10) : 0;
        const char *message = strstr(next, "error: ");
        at = next + strcspn(next, "\n");
        if (!line || place >= all.count || !message || message > at)
            continue;
        message += strlen("error: ");
        struct diagnostic *error =
            diagnose_error(build->program->diagnostics, span_within(all.items[place], line, column),
                           TAG_EMBEDDED_C, "in C: %.*s", (int)(at - message), message);
        if (!has_any && build->bundle->runtime == RUNTIME_USER)
            error->hint =
                "on the user runtime, C has no headers and no kernel; as root, --runtime=kmod has both";
        has_any = true;
    }
    return has_any;
}
