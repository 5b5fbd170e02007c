/* An entry is a file named after a hash of its key. It holds a head, the key and the content. */
#include "support/system/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "support/system/file.h"
#include "support/vector.h"

enum {
    CACHE_BYTES = 256 << 20,
    NAME_BYTES = 48,
};

static bool is_own(int descriptor, mode_t forbidden)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & forbidden);
}

/* Under sudo, HOME may be another user's, where nothing of root's must appear. Closes `parent`. */
static int descend(int parent, const char *name)
{
    if (parent >= 0 && is_own(parent, 0))
        mkdirat(parent, name, S_IRWXU);
    int child = parent < 0 ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_close(&parent);
    return child;
}

static int open_named_by(const char *variable)
{
    const char *path = getenv(variable);
    return path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static bool is_turned_off;

void cache_turn_off(void)
{
    is_turned_off = true;
}

static int open_folder(void)
{
    if (is_turned_off)
        return -1;
    const char *chosen = getenv("TSCRIPT_CACHE");
    int folder;
    if (chosen) {
        mkdir(chosen, S_IRWXU);
        folder = open_named_by("TSCRIPT_CACHE");
    } else {
        folder = open_named_by("XDG_CACHE_HOME");
        folder = descend(folder >= 0 ? folder : descend(open_named_by("HOME"), ".cache"), "tscript");
    }
    if (folder >= 0 && !is_own(folder, S_IWGRP | S_IWOTH))
        file_close(&folder);
    return folder;
}

bool cache_is_on(void)
{
    int folder = open_folder();
    bool is_on = folder >= 0;
    file_close(&folder);
    return is_on;
}

struct entry_head {
    uint32_t checksum; /* of the content */
    uint32_t key_size;
};

static uint32_t checksum(const void *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, bytes, size);
}

static void name_entry(const void *key, size_t key_size, char *name)
{
    snprintf(name, NAME_BYTES, "%08" PRIx32 "%08lx.entry", checksum(key, key_size),
             adler32_z(1, key, key_size));
}

bool cache_read_bytes(const void *key, size_t key_size, struct buffer *content)
{
    char name[NAME_BYTES];
    name_entry(key, key_size, name);
    int folder = open_folder();
    int file = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct buffer entry = {0};
    struct entry_head head;
    size_t start = sizeof head + key_size;
    bool ok = file >= 0 && is_own(file, S_IWGRP | S_IWOTH) &&
              file_read_descriptor(file, CACHE_BYTES, &entry) && entry.length >= start &&
              memcmp(entry.bytes + sizeof head, key, key_size) == 0;
    if (ok) {
        memcpy(&head, entry.bytes, sizeof head);
        ok =
            head.key_size == key_size && head.checksum == checksum(entry.bytes + start, entry.length - start);
    }
    if (ok) {
        buffer_append(content, entry.bytes + start, entry.length - start);
        futimens(file, NULL);
    }
    buffer_free(&entry);
    file_close(&file);
    file_close(&folder);
    return ok;
}

bool cache_read(const char *key, struct buffer *content)
{
    return cache_read_bytes(key, strlen(key), content);
}

struct stored {
    const char *name;
    time_t used;
    off_t size;
};

static int compare_newest_first(const void *left, const void *right)
{
    const struct stored *a = left;
    const struct stored *b = right;
    return (a->used < b->used) - (a->used > b->used);
}

static void make_room(int folder, off_t wanted)
{
    struct arena arena = {0};
    VECTOR(struct stored) entries = {0};
    int listing = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = listing < 0 ? NULL : fdopendir(listing);
    if (!stream) {
        file_close(&listing);
        return;
    }
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (fnmatch("????????????????.entry*", entry->d_name, 0) == 0 &&
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            vector_push(&arena, &entries,
                        (struct stored){arena_printf(&arena, "%s", entry->d_name), status.st_mtime,
                                        ROUND_UP(status.st_size, status.st_blksize)});
    closedir(stream);
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_newest_first);
    vector_each(entry, &entries) {
        wanted += entry->size;
        if (wanted > CACHE_BYTES)
            unlinkat(folder, entry->name, 0);
    }
    arena_free(&arena);
}

void cache_write_bytes(const void *key, size_t key_size, const void *bytes, size_t size)
{
    struct entry_head head = {checksum(bytes, size), (uint32_t)key_size};
    size_t whole = sizeof head + key_size + size;
    struct rlimit limit; /* passing which raises a fatal signal */
    bool fits = whole < CACHE_BYTES / 2 && getrlimit(RLIMIT_FSIZE, &limit) == 0 && whole <= limit.rlim_cur;
    int folder = fits ? open_folder() : -1;
    if (folder < 0)
        return;
    make_room(folder, (off_t)whole);
    char name[NAME_BYTES];
    name_entry(key, key_size, name);
    char *draft = arena_printf(NULL, "%s.%08x", name, arc4random());
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0 &&
        (!file_write_descriptor(file, &head, sizeof head) || !file_write_descriptor(file, key, key_size) ||
         !file_write_descriptor(file, bytes, size) || renameat(folder, draft, folder, name) != 0))
        unlinkat(folder, draft, 0);
    free(draft);
    file_close(&file);
    file_close(&folder);
}

void cache_write(const char *key, const void *bytes, size_t size)
{
    cache_write_bytes(key, strlen(key), bytes, size);
}
