#include "tools/profile/outputs.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"
#include "tools/profile/write.h"

static const struct format {
    const char *name;
    const char *files; /* a glob */
    void (*write)(const struct profile *profile, struct buffer *out);
} FORMATS[] = {
    {"html", "*.@(html|htm)", profile_write_flame_graph},
    {"pprof", "*.@(pprof|prof|pb|pb.gz|pprof.gz)", profile_write_pprof},
    {"folded", "@(*.folded|*.collapsed|*.txt|-)", profile_write_folded},
};

static bool is_standard_stream(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* NULL if there is none. */
static const struct format *format_of(const struct profile_outputs *outputs, const char *path)
{
    for (const struct format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
        if (outputs->format ? strcmp(outputs->format, format->name) == 0
                            : fnmatch(format->files, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return format;
    return NULL;
}

static bool check_stream(const struct format *format, bool has_several_hosts, struct problem *problem)
{
    if (format->write == profile_write_pprof && isatty(STDOUT_FILENO))
        return problem_set(problem, "pprof's format is binary; name a file with -o");
    if (format->write != profile_write_folded && has_several_hosts)
        return problem_set(problem, "each host has a profile of its own, so name a file with -o");
    return true;
}

static bool check_file(struct arena *arena, const char *path, const text_list *inputs,
                       struct problem *problem)
{
    vector_each(input, inputs)
        if (file_is_same(*input, path))
            return problem_set(problem, "-o would overwrite '%s', which is being imported", *input);
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    const char *folder = arena_printf(arena, "%s/", dirname(arena_text(arena, path, strlen(path))));
    if (access(exists && !S_ISREG(status.st_mode) ? path : folder, W_OK) != 0 && !(exists && errno == ENOENT))
        return problem_set(problem, "cannot write to '%s': %s", path, strerror(errno));
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return problem_set(problem, "cannot write to '%s': %s", path, strerror(EISDIR));
    return true;
}

bool outputs_check(struct arena *arena, const struct profile_outputs *outputs, const text_list *inputs,
                   bool has_several_hosts, struct problem *problem)
{
    vector_each(path, &outputs->paths) {
        const struct format *format = format_of(outputs, *path);
        if (!format && outputs->format)
            return problem_set(problem, "--format takes html, pprof or folded, not '%s'", outputs->format);
        if (!format)
            return problem_set(
                problem,
                "the name '%s' tells no format; end it with .html, .pprof or .folded, or add --format",
                *path);
        if (is_standard_stream(*path) ? !check_stream(format, has_several_hosts, problem)
                                      : !check_file(arena, *path, inputs, problem))
            return false;
    }
    return true;
}

bool outputs_want_lines(const struct profile_outputs *outputs)
{
    vector_each(path, &outputs->paths)
        if (format_of(outputs, *path)->write == profile_write_pprof)
            return true;
    return false;
}

void outputs_add_label(struct arena *arena, struct profile_outputs *outputs, const char *label)
{
    vector_each(path, &outputs->paths) {
        const char *name = file_base_name(*path);
        const char *suffix = name + (*name != '\0') + strcspn(name + (*name != '\0'), ".");
        if (!is_standard_stream(*path))
            *path = arena_printf(arena, "%.*s.%s%s", (int)(suffix - *path), *path, label, suffix);
    }
}

static bool deliver(const char *path, struct buffer *content)
{
    bool is_stream = is_standard_stream(path);
    bool ok = is_stream
                  ? file_write_descriptor(STDOUT_FILENO, content->bytes, content->length) || errno == EPIPE
                  : file_replace_privately(path, content->bytes, content->length);
    if (ok && !is_stream)
        file_give_to_sudo_user(path);
    if (!ok)
        report_error("cannot write to '%s': %s", is_stream ? "standard output" : path, strerror(errno));
    buffer_free(content);
    return ok;
}

bool outputs_write(const struct profile_outputs *outputs, struct profile *profile)
{
    struct buffer content = {0};
    bool ok = true;
    profile_sort(profile);
    vector_each(path, &outputs->paths) {
        format_of(outputs, *path)->write(profile, &content);
        ok &= deliver(*path, &content);
    }
    if (outputs->rows && !text_list_has(&outputs->paths, "-")) {
        profile_write_table(profile, outputs->rows, &content);
        ok &= deliver("-", &content);
    }
    for (enum shortfall kind = 0; kind < SHORT_KINDS; kind++)
        if (profile->shortfalls[kind])
            (kind == SHORT_IDLE ? report_note : report_warning)("%s", profile_shortfall(profile, kind));
    return ok;
}
