#include "support/system/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system/file.h"
#include "support/system/process.h"

struct kept_list {
    pid_t pid;
    int descriptor;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(struct kept_list) kept; /* the latest last */

int mappings_keep(pid_t pid)
{
    char *path = arena_printf(NULL, "/proc/%d/maps", pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    pthread_mutex_lock(&lock);
    if (descriptor >= 0)
        vector_push(NULL, &kept, (struct kept_list){pid, descriptor});
    pthread_mutex_unlock(&lock);
    return descriptor;
}

void mappings_let_go(int descriptor)
{
    size_t count = 0;
    pthread_mutex_lock(&lock);
    vector_each(list, &kept)
        if (list->descriptor != descriptor)
            kept.items[count++] = *list;
    kept.count = count;
    pthread_mutex_unlock(&lock);
    file_close(&descriptor);
}

static char *read_kept(struct arena *arena, pid_t tid)
{
    struct buffer text = {0};
    pthread_mutex_lock(&lock);
    for (size_t i = kept.count; i-- > 0 && !text.length;)
        if (access(arena_printf(arena, "/proc/%d/task/%d", kept.items[i].pid, tid), F_OK) == 0 &&
            lseek(kept.items[i].descriptor, 0, SEEK_SET) == 0)
            file_read_descriptor(kept.items[i].descriptor, SIZE_MAX, &text);
    pthread_mutex_unlock(&lock);
    return buffer_finish(&text, arena);
}

static char *skip_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

mapping_list mappings_read(struct arena *arena, pid_t tid)
{
    mapping_list mappings = {0};
    char *text = file_read_text(arena, arena_printf(arena, "/proc/%d/maps", tid));
    if (!text && errno == EACCES)
        text = read_kept(arena, tid);
    /* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
    for (char *line; (line = strsep(&text, "\n")) && *line;) {
        struct mapping mapping = {.start = strtoull(line, &line, 16)};
        mapping.end = strtoull(line + 1, &line, 16);
        mapping.is_readable = line[1] == 'r';
        mapping.is_writable = line[2] == 'w';
        mapping.is_executable = line[3] == 'x';
        mapping.offset = strtoull(skip_field(line + 1), &line, 16);
        mapping.inode = strtoull(skip_field(line + 1), &line, 10);
        mapping.path = line + strspn(line, " ");
        vector_push(arena, &mappings, mapping);
    }
    return mappings;
}

static bool has_inode(const char *path, const struct mapping *mapping)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino == mapping->inode && S_ISREG(status.st_mode);
}

/* The process may see another file system than we do, and its file may have been replaced since, or never
 * have had a name. map_files is exact, but needs privilege. */
const char *mapping_way_to_file(struct arena *arena, pid_t tid, const struct mapping *mapping)
{
    const char *ways[] = {
        arena_printf(arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end),
        arena_printf(arena, "/proc/%d/root%s", tid, mapping->path), arena_printf(arena, "/proc/%d/exe", tid),
        mapping->path};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (i < 2 ? stat(ways[i], &(struct stat){0}) == 0 : has_inode(ways[i], mapping))
            return ways[i];
    pid_list descriptors = pid_list_of_folder(arena, arena_printf(arena, "/proc/%d/fd", tid));
    vector_each(descriptor, &descriptors) {
        const char *way = arena_printf(arena, "/proc/%d/fd/%d", tid, *descriptor);
        const char *target = file_read_link(arena, way);
        if (target && strcmp(target, mapping->path) == 0 && has_inode(way, mapping))
            return way;
    }
    return NULL;
}
