#include "tools/record/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/utf8.h"
#include "tools/live/rules/lines.h"
#include "tools/tracef/announce.h"

enum {
    MAX_NAME_LENGTH = 64,
    MAX_FILE_BYTES = 16 << 20,
};

static const char BLANKS[] = " \t";
/* Version 2 only adds lines. */
static const char FIRST_LINE[] = "tscript recording 2";
static const char OLD_FIRST_LINE[] = "tscript recording 1";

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
        if (fnmatch("?*" SETTINGS_SUFFIX, entry->d_name, 0) == 0)
            vector_push(
                store->arena, &names,
                arena_text(store->arena, entry->d_name, strlen(entry->d_name) - strlen(SETTINGS_SUFFIX)));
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
    static const char *const VERBS[] = {"output", "name"};
    if (plan_read_line(arena, &recording->plan, line))
        return true;
    int verb = line_take_word(&line, VERBS, COUNT_OF(VERBS));
    return verb >= 0 && (*(verb ? &recording->name : &recording->output) = line);
}

char *store_read_text(struct arena *arena, const char *path, struct problem *problem)
{
    struct buffer content = {0};
    struct buffer text = {0};
    bool ok = file_read(path, MAX_FILE_BYTES, &content);
    if (ok && (!utf8_from_file(content.bytes, content.length, &text) ||
               (text.length && strlen(text.bytes) < text.length))) {
        errno = EILSEQ;
        ok = false;
    }
    if (!ok)
        problem_describe(problem, "cannot read '%s': %s", path,
                         errno == EILSEQ ? "it has NUL bytes, or is otherwise not text" : strerror(errno));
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

const char *store_current(const struct store *store)
{
    return file_read_text(store->arena, store_path(store, "current", ""));
}

bool store_read_settings(struct arena *arena, const char *path, struct recording *recording,
                         struct problem *problem)
{
    char *rest = store_read_text(arena, path, problem);
    if (!rest)
        return false;
    char *line = take_line(&rest);
    if (line && *line == '<')
        return problem_set(
            problem,
            "'%s' is XML, as LTTng saves it, which tscript does not read; make the recording with "
            "the same commands, and keep it with 'tscript save'",
            path);
    if (!line || (strcmp(line, FIRST_LINE) != 0 && strcmp(line, OLD_FIRST_LINE) != 0))
        return problem_set(problem, "'%s' does not start with '%s', so it is damaged or from a later tscript",
                           path, FIRST_LINE);
    while ((line = take_line(&rest))) {
        const char *whole = arena_text(arena, line, strlen(line));
        if (!output_settings_read(arena, line, &recording->settings) && !read_line(arena, line, recording))
            return problem_set(problem, "'%s' has the line '%s', which is no setting", path, whole);
    }
    return true;
}

bool store_load(const struct store *store, const char *name, struct recording *recording,
                struct problem *problem)
{
    text_list names = store_names(store);
    *recording = (struct recording){.name = name ? name : store_current(store)};
    if (!names.count)
        return problem_set(problem, "there is no recording; make one with 'tscript create NAME'");
    if (!recording->name || !text_list_has(&names, recording->name))
        return problem_set(problem, "there is no %s; name one of these: %s",
                           name ? arena_printf(store->arena, "recording '%s'", name) : "current recording",
                           text_list_join(store->arena, &names, ", "));
    const char *path = store_path(store, recording->name, SETTINGS_SUFFIX);
    name = recording->name;
    bool ok = store_read_settings(store->arena, path, recording, problem);
    recording->name = name;
    if (!ok)
        return problem_set(problem, "%s; mend it, or 'tscript destroy %s' removes the file",
                           arena_printf(store->arena, "%s", problem->text), name);
    return recording->output || recording->settings.flight.is_on ||
           problem_set(problem, "'%s' lacks its line 'output FOLDER'", path);
}

static bool write_text(const char *path, const char *text, struct problem *problem)
{
    return file_replace_privately(path, text, strlen(text)) ||
           problem_set(problem, "cannot write '%s': %s", path, strerror(errno));
}

bool store_write_settings(struct arena *arena, const char *path, const struct recording *recording,
                          struct problem *problem)
{
    text_list lines = {0};
    vector_push(arena, &lines, FIRST_LINE);
    if (recording->name)
        vector_push(arena, &lines, arena_printf(arena, "name %s", recording->name));
    if (recording->output)
        vector_push(arena, &lines,
                    arena_printf(arena, "output %s%s", recording->output,
                                 fnmatch("*[ \t]", recording->output, 0) == 0 ? "/" : ""));
    output_settings_write(arena, &recording->settings, &lines);
    plan_write_lines(arena, &recording->plan, &lines);
    vector_each(line, &lines)
        if (strpbrk(*line, "\r\n"))
            return problem_set(problem, "names and paths of a recording cannot have a line break");
    vector_push(arena, &lines, "");
    return write_text(path, text_list_join(arena, &lines, "\n"), problem);
}

/* Its name is that of its file. */
bool store_save(const struct store *store, const struct recording *recording, struct problem *problem)
{
    struct recording nameless = *recording;
    nameless.name = NULL;
    return store_write_settings(store->arena, store_path(store, recording->name, SETTINGS_SUFFIX), &nameless,
                                problem);
}

bool store_make_current(const struct store *store, const char *name, struct problem *problem)
{
    return write_text(store_path(store, "current", ""), name, problem);
}

void store_remove(const struct store *store, const char *name)
{
    static const char *const SUFFIXES[] = {ANNOUNCE_SUFFIX, CONTROL_SUFFIX, REQUESTS_SUFFIX, LATEST_SUFFIX,
                                           ".log",          ".tally",       SETTINGS_SUFFIX};
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++)
        unlink(store_path(store, name, SUFFIXES[i]));
    const char *current = store_current(store);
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

/* That of an earlier release is shorter. */
struct tally store_tally(const struct store *store, const char *name)
{
    struct tally tally = {0};
    struct buffer content = {0};
    if (file_read(store_path(store, name, ".tally"), sizeof tally, &content) && content.length)
        memcpy(&tally, content.bytes, content.length);
    buffer_free(&content);
    return tally;
}

/* The recorder's descriptor stays open, as closing it would unlock the file. */
struct tally *store_map_tally(const struct store *store, const char *name, bool holds,
                              struct problem *problem)
{
    const char *path = store_path(store, name, ".tally");
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    bool ok = descriptor >= 0 &&
              (!holds || fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0) &&
              (errno = posix_fallocate(descriptor, 0, sizeof(struct tally))) == 0;
    void *tally =
        ok ? mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (tally == MAP_FAILED)
        problem_describe(problem, "cannot use '%s': %s", path, strerror(errno));
    if (!holds)
        file_close(&descriptor);
    return tally == MAP_FAILED ? NULL : tally;
}
