#include "compiler/selection.h"

#include <string.h>

#include "support/buffer.h"

static const char PLAIN_MACROS[] = "@define __TARGET %( __target() %)\n"
                                   "@define __IS_TARGET(pid) %( __is_target(@pid) %)\n";
static const char SELECTING_MACROS[] =
    "@define __TARGET %( (target_set_pid(__pid()) ? __pid() : __target()) %)\n"
    "@define __IS_TARGET(pid) %( __is_selected(@pid) %)\n";

/* A byte of a regular expression, inside a string of a script's. */
static void add_byte(struct buffer *text, char byte)
{
    buffer_printf(text, "\\%03o", (unsigned char)byte);
}

static void add_glob(struct buffer *text, const char *glob, bool has_escapes)
{
    for (const char *next = glob; *next; next++) {
        if (*next == '*' || *next == '?') {
            buffer_add_text(text, *next == '*' ? ".*" : ".");
            continue;
        }
        next += has_escapes && *next == '\\' && next[1];
        if (strchr("\\.[]()^$|+*?{}", *next))
            add_byte(text, '\\');
        add_byte(text, *next);
    }
}

/* A set of letters is taken literally. The supervisor finds the processes that only such a glob names. */
static const char *expression_for(struct arena *arena, const text_list *globs, bool are_paths)
{
    struct buffer text = {0};
    buffer_add_text(&text, "\"^(");
    vector_each(glob, globs) {
        buffer_add_text(&text, glob == globs->items ? "" : "|");
        add_glob(&text, **glob ? *glob : "*", !are_paths);
    }
    buffer_add_text(&text, are_paths ? ")(/.*)?$\"" : ")$\"");
    return buffer_finish(&text, arena);
}

static const char *test_of_containers(struct arena *arena, const text_list *ids)
{
    text_list tests = {0};
    vector_each(id, ids)
        vector_push(arena, &tests,
                    arena_printf(arena, "__substr(container_id(), 0, %zu) == \"%s\"", strlen(*id), *id));
    return ids->count ? text_list_join(arena, &tests, " || ") : "1";
}

/* The user runtime drops the probe, as it does that of target_set.tp. The command may be tscript's own. */
static const char *selecting_tapset(struct arena *arena, const struct selection *selection)
{
    const char *cgroups = expression_for(arena, &selection->cgroups, true);
    const char *names = expression_for(arena, &selection->names, false);
    return arena_printf(
        arena,
        "function __is_selected:long(pid:long) { return __is_target(pid) }\n"
        "probe kernel.trace(\"sched_process_exec\") ? {\n"
        "    try {\n"
        "        if (!(%s) || !(%s)) __set_is_target(__pid(), 0)\n"
        "        else if (__ppid() != stp_pid() && (%s)) __set_is_target(__pid(), 1)\n"
        "    } catch { }\n"
        "}\n",
        selection->cgroups.count ? arena_printf(arena, "cgroup_path() =~ %s", cgroups) : "1",
        test_of_containers(arena, &selection->containers),
        selection->names.count
            ? arena_printf(arena, "__execname() =~ %s || d_name($p->mm->exe_file->f_path->dentry) =~ %s",
                           names, names)
            : "1");
}

static void add_source(struct library *library, struct arena *arena, const char *name, const char *text)
{
    library_add(library, source_new(arena, name, text, strlen(text), SOURCE_BUILTIN));
}

void selection_add_to_library(struct library *library, struct arena *arena, const struct selection *selection)
{
    add_source(library, arena, "tapsets/selection.tpm", selection ? SELECTING_MACROS : PLAIN_MACROS);
    if (selection)
        add_source(library, arena, "tapsets/selection.tp", selecting_tapset(arena, selection));
}
