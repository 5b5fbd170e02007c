#include "trace/ctf/survey.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "trace/ctf/stream.h"

#define METADATA_MAGIC 0x75d11d57U

enum {
    MAX_FOLDER_DEPTH = 12,
    RECORD_SEPARATOR = 0x1e, /* with which the JSON of CTF 2 starts */
};

/* How a file starts: a stream with its magic number, and metadata in packets with all of this. */
struct __attribute__((packed)) file_start {
    uint32_t magic;
    uint8_t uuid[UUID_BYTES];
    uint32_t checksum, content_size, packet_size;
    uint8_t compression, encryption, checksum_scheme, major;
};

/* Returns how many bytes it has read, or -1. */
static ssize_t read_start(const char *path, struct file_start *start)
{
    *start = (struct file_start){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = descriptor < 0 ? -1 : read(descriptor, start, sizeof *start);
    file_close(&descriptor);
    return count;
}

static bool has_magic(const struct file_start *start, uint32_t magic)
{
    return start->magic == magic || start->magic == __builtin_bswap32(magic);
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool survey_list(struct arena *arena, const char *folder, text_list *paths)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return false;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0)
            vector_push(arena, paths, arena_printf(arena, "%s/%s", folder, entry->d_name));
    closedir(stream);
    text_list_sort(paths);
    return true;
}

static bool cannot_read(const char *path, struct problem *problem)
{
    return problem_set(problem, "cannot read the trace '%s': %s%s", path,
                       errno == ENOTDIR ? "it is a file, and a trace is a folder" : strerror(errno),
                       errno == EACCES ? "; a trace is private to the user who recorded it" : "");
}

static bool add_trace(struct arena *arena, const char *folder, const text_list *paths, struct survey *survey,
                      struct problem *problem)
{
    vector_each(path, paths)
        if (is_file(*path) && access(*path, R_OK) != 0)
            return cannot_read(*path, problem);
    struct file_start start;
    /* Version 2.1 of the library would abort. */
    if (read_start(arena_printf(arena, "%s/metadata", folder), &start) == 0)
        return problem_set(problem, "the trace in '%s' is damaged: its metadata is empty", folder);
    if (has_magic(&start, METADATA_MAGIC) ? start.major == 2 : *(const uint8_t *)&start == RECORD_SEPARATOR)
        survey->of_version_2 = folder;
    vector_push(arena, &survey->traces, folder);
    return true;
}

static bool search(struct arena *arena, const char *folder, int depth, struct survey *survey,
                   struct problem *problem)
{
    text_list paths = {0};
    if (!survey_list(arena, folder, &paths))
        return (depth && errno != EACCES) || cannot_read(folder, problem);
    if (is_file(arena_printf(arena, "%s/metadata", folder)))
        return add_trace(arena, folder, &paths, survey, problem);
    vector_each(path, &paths)
        if (depth < MAX_FOLDER_DEPTH && !search(arena, *path, depth + 1, survey, problem))
            return false;
    return true;
}

bool survey_folder(struct arena *arena, const char *folder, struct survey *survey, struct problem *problem)
{
    *survey = (struct survey){0};
    return search(arena, folder, 0, survey, problem) &&
           (survey->traces.count ||
            problem_set(
                problem,
                "there is no trace in '%s': neither CTF, which has a file 'metadata', nor an RTT capture, "
                "which has 'channel_event0'",
                folder));
}

/* A trace need not use the magic number, so only one whose other streams have it can be judged. */
void survey_blame_stray_file(struct arena *arena, const char *trace, struct problem *problem)
{
    text_list paths = {0};
    const char *stray = NULL;
    bool uses_magic = false;
    survey_list(arena, trace, &paths);
    vector_each(path, &paths) {
        struct file_start start;
        const char *name = file_base_name(*path);
        if (!is_file(*path) || strcmp(name, "metadata") == 0 || read_start(*path, &start) <= 0)
            continue;
        uses_magic |= has_magic(&start, CTF_MAGIC);
        /* A stream is named after its channel and its CPU. */
        if (!has_magic(&start, CTF_MAGIC) && fnmatch("*_+([0-9])", name, FNM_EXTMATCH) != 0)
            stray = *path;
    }
    if (stray && uses_magic)
        problem_describe(
            problem, "'%s' is no stream, but would be read as one; move it out of the trace's folder", stray);
}
