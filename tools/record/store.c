#include "tools/record/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/utf8.h"
#include "tools/live/rules/lines.h"
#include "tools/tracef/announce.h"

#define SUFFIX ".recording"

enum {
    MAX_NAME_LENGTH = 64,
    MAX_FILE_BYTES = 16 << 20,
};

static const char BLANKS[] = " \t";
static const char FIRST_LINE[] = "tscript recording 1";

bool store_open(struct store *store, struct arena *arena, struct problem *problem)
{
    char *folder = arena_alloc(arena, PATH_MAX);
    *store = (struct store){arena, folder, -1};
    if (!tscript_state_folder(folder, PATH_MAX))
        return problem_set(problem,
                           "recordings are kept in your home; set HOME or TSCRIPT_HOME to a full path");
    struct stat status;
    if ((mkdir(folder, S_IRWXU) != 0 && errno != EEXIST) ||
        (store->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(store->descriptor, &status) != 0)
        return problem_set(problem, "cannot keep recordings in '%s': %s; TSCRIPT_HOME can name another home",
                           folder, strerror(errno));
    if (status.st_uid != geteuid() || status.st_mode & (S_IRWXG | S_IRWXO))
        return problem_set(problem, "'%s' must be yours, and closed to others (mode 700)", folder);
    TEMP_FAILURE_RETRY(flock(store->descriptor, LOCK_EX));
    return true;
}

void store_close(struct store *store)
{
    flock(store->descriptor, LOCK_UN);
    file_close(&store->descriptor);
}

const char *store_path(const struct store *store, const char *name, const char *suffix)
{
    return arena_printf(store->arena, "%s/%s%s", store->folder, name, suffix);
}

text_list store_names(const struct store *store)
{
    text_list names = {0};
    DIR *stream = opendir(store->folder);
    for (const struct dirent *entry; stream && (entry = readdir(stream));)
        if (fnmatch("?*" SUFFIX, entry->d_name, 0) == 0)
            vector_push(store->arena, &names,
                        arena_text(store->arena, entry->d_name, strlen(entry->d_name) - strlen(SUFFIX)));
    if (stream)
        closedir(stream);
    text_list_sort(&names);
    return names;
}

bool store_check_name(const char *name, struct problem *problem)
{
    return (*name && *name != '.' && !strpbrk(name, "/\n") && strlen(name) <= MAX_NAME_LENGTH) ||
           problem_set(problem, "a recording's name has 1 to %d bytes, no slash and no leading dot",
                       MAX_NAME_LENGTH);
}

static bool read_line(struct arena *arena, char *line, struct recording *recording)
{
    static const char *const VERBS[] = {"output"};
    if (plan_read_line(arena, &recording->plan, line))
        return true;
    return line_take_word(&line, VERBS, COUNT_OF(VERBS)) == 0 && (recording->output = line);
}

/* An editor may have saved it. NULL on failure. */
static char *read_text(struct arena *arena, const char *path)
{
    struct buffer content = {0};
    struct buffer text = {0};
    bool ok = file_read(path, MAX_FILE_BYTES, &content);
    if (ok && (!utf8_from_file(content.bytes, content.length, &text) ||
               (text.length && strlen(text.bytes) < text.length))) {
        errno = EILSEQ;
        ok = false;
    }
    buffer_free(&content);
    char *kept = buffer_finish(&text, arena);
    return ok ? kept : NULL;
}

/* Takes the next line that is neither blank nor a comment off `rest`, without its outer blanks. NULL at the
 * end. */
static char *take_line(char **rest)
{
    for (char *line; (line = strsep(rest, "\r\n"));) {
        line += strspn(line, BLANKS);
        for (char *end = line + strlen(line); end > line && strchr(BLANKS, end[-1]);)
            *--end = '\0';
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

/* NULL if there is none. */
static const char *current_name(const struct store *store)
{
    return file_read_text(store->arena, store_path(store, "current", ""));
}

bool store_load(const struct store *store, const char *name, struct recording *recording,
                struct problem *problem)
{
    text_list names = store_names(store);
    *recording = (struct recording){.name = name ? name : current_name(store)};
    if (!names.count)
        return problem_set(problem, "there is no recording; make one with 'tscript create NAME'");
    if (!recording->name || !text_list_has(&names, recording->name))
        return problem_set(problem, "there is no %s; name one of these: %s",
                           name ? arena_printf(store->arena, "recording '%s'", name) : "current recording",
                           text_list_join(store->arena, &names, ", "));
    const char *path = store_path(store, recording->name, SUFFIX);
    char *rest = read_text(store->arena, path);
    if (!rest)
        return problem_set(problem, "cannot read '%s': %s", path,
                           errno == EILSEQ ? "it has NUL bytes, or is otherwise not text" : strerror(errno));
    char *line = take_line(&rest);
    if (!line || strcmp(line, FIRST_LINE) != 0)
        return problem_set(problem,
                           "'%s' does not start with '%s', so it is damaged or from a later tscript; "
                           "'tscript destroy %s' removes it",
                           path, FIRST_LINE, recording->name);
    while ((line = take_line(&rest))) {
        const char *whole = arena_text(store->arena, line, strlen(line));
        if (!read_line(store->arena, line, recording))
            return problem_set(problem,
                               "'%s' has the line '%s', which is no setting; mend it, or 'tscript destroy "
                               "%s' removes the file",
                               path, whole, recording->name);
    }
    return recording->output || problem_set(problem, "'%s' lacks its line 'output FOLDER'", path);
}

static bool write_text(const char *path, const char *text, struct problem *problem)
{
    return file_replace_privately(path, text, strlen(text)) ||
           problem_set(problem, "cannot write '%s': %s", path, strerror(errno));
}

bool store_save(const struct store *store, const struct recording *recording, struct problem *problem)
{
    struct arena *arena = store->arena;
    text_list lines = {0};
    bool ends_in_blank = fnmatch("*[ \t]", recording->output, 0) == 0;
    vector_push(arena, &lines, FIRST_LINE);
    vector_push(arena, &lines,
                arena_printf(arena, "output %s%s", recording->output, ends_in_blank ? "/" : ""));
    plan_write_lines(arena, &recording->plan, &lines);
    vector_each(line, &lines)
        if (strpbrk(*line, "\r\n"))
            return problem_set(problem, "names and paths of a recording cannot have a line break");
    vector_push(arena, &lines, "");
    return write_text(store_path(store, recording->name, SUFFIX), text_list_join(arena, &lines, "\n"),
                      problem);
}

bool store_make_current(const struct store *store, const char *name, struct problem *problem)
{
    return write_text(store_path(store, "current", ""), name, problem);
}

void store_remove(const struct store *store, const char *name)
{
    static const char *const SUFFIXES[] = {ANNOUNCE_SUFFIX, CONTROL_SUFFIX, ".log", ".tally", SUFFIX};
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++)
        unlink(store_path(store, name, SUFFIXES[i]));
    const char *current = current_name(store);
    if (current && strcmp(current, name) == 0)
        unlink(store_path(store, "current", ""));
}

pid_t store_recorder(const struct store *store, const char *name)
{
    struct flock lock = {.l_type = F_WRLCK};
    int descriptor = open(store_path(store, name, ".tally"), O_RDONLY | O_CLOEXEC);
    bool is_locked = descriptor >= 0 && fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    file_close(&descriptor);
    return is_locked ? lock.l_pid : 0;
}

struct tally store_tally(const struct store *store, const char *name)
{
    struct tally tally = {0};
    struct buffer content = {0};
    if (file_read(store_path(store, name, ".tally"), sizeof tally, &content) &&
        content.length == sizeof tally)
        memcpy(&tally, content.bytes, sizeof tally);
    buffer_free(&content);
    return tally;
}
