#include "support/system/rotation.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"

enum {
    /* Output without newlines must not fill the disk either. */
    LONGEST_LINE = 1 << 20,
    MOST_DIGITS = 18,
};

typedef VECTOR(uint64_t) number_list;

/* Whoever can write to the folder must not be able to lead the output elsewhere, or to block it. */
static int open_plain_file(const char *path, int flags, mode_t mode)
{
    struct stat status;
    int file = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, mode);
    if (file >= 0 && !(fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1))
        file_close(&file);
    return file;
}

/* Closes `file`, which may be negative. */
static bool turn_to(const struct rotation *rotation, int file)
{
    bool ok = file >= 0 && dup3(file, rotation->descriptor, O_CLOEXEC) >= 0;
    file_close(&file);
    return ok;
}

static char *numbered_path(const char *name, uint64_t number)
{
    return arena_printf(NULL, "%s.%" PRIu64, name, number);
}

static void remove_numbered(const char *name, uint64_t number)
{
    char *path = numbered_path(name, number);
    if (unlink(path) != 0 && errno != ENOENT)
        report_warning("cannot remove '%s': %s", path, strerror(errno));
    free(path);
}

/* The numbers of the series' files that exist, in no order. The caller frees the items. */
static number_list list_series(const char *name)
{
    number_list numbers = {0};
    const char *stem = file_base_name(name);
    size_t length = strlen(stem);
    char *path = arena_printf(NULL, "%.*s.", (int)(stem - name), name);
    DIR *folder = opendir(path);
    free(path);
    if (!folder)
        return numbers;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, stem, length) != 0 || entry->d_name[length] != '.')
            continue;
        const char *digits = entry->d_name + length + 1;
        size_t count = strspn(digits, "0123456789");
        if (count && count <= MOST_DIGITS && !digits[count] && (count == 1 || *digits != '0'))
            vector_push(NULL, &numbers, strtoull(digits, NULL, 10));
    }
    closedir(folder);
    return numbers;
}

static uint64_t newest_of(const number_list *numbers)
{
    uint64_t newest = 0;
    vector_each(number, numbers)
        newest = *number > newest ? *number : newest;
    return newest;
}

/* Creates the first file from `*number` on that does not exist. */
static int create_unused(const char *name, uint64_t *number, mode_t mode)
{
    for (;; ++*number) {
        char *path = numbered_path(name, *number);
        int file = open_plain_file(path, O_CREAT | O_EXCL, mode);
        free(path);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

/* Runs that fail at their start, one after another, must not push out the files that have something. */
static int open_if_empty(const char *name, uint64_t number)
{
    struct stat status;
    char *path = numbered_path(name, number);
    int file = open_plain_file(path, 0, 0);
    free(path);
    if (file >= 0 && (fstat(file, &status) != 0 || status.st_size || status.st_uid != geteuid()))
        file_close(&file);
    return file;
}

int rotation_open_series(const char *name, uint64_t file_count)
{
    number_list earlier = list_series(name);
    uint64_t newest = newest_of(&earlier);
    int file = open_if_empty(name, newest);
    if (file < 0)
        file = create_unused(name, &newest, DEFFILEMODE);
    vector_each(number, &earlier)
        if (file >= 0 && file_count && *number + file_count <= newest)
            remove_numbered(name, *number);
    free(earlier.items);
    return file;
}

void rotation_start(struct rotation *rotation, int descriptor, const char *name,
                    struct rotation_limits limits)
{
    struct stat status;
    *rotation = (struct rotation){.descriptor = descriptor};
    if (!name || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    rotation->name = name;
    rotation->limits = limits;
    if (!limits.file_bytes)
        return;
    number_list numbers = list_series(name);
    rotation->number = newest_of(&numbers);
    rotation->path = numbered_path(name, rotation->number);
    free(numbers.items);
}

bool rotation_switch(struct rotation *rotation)
{
    struct stat status;
    if (!rotation->name || fstat(rotation->descriptor, &status) != 0)
        return false;
    uint64_t number = rotation->number + 1;
    /* Without a limit, each run numbers from 1, and replaces files as -o does the first. */
    if (!rotation->limits.file_bytes)
        remove_numbered(rotation->name, number);
    if (!turn_to(rotation, create_unused(rotation->name, &number, status.st_mode & DEFFILEMODE))) {
        if (!rotation->has_warned)
            report_warning("the output stays where it is, as '%s.%" PRIu64 "' cannot be created: %s",
                           rotation->name, number, strerror(errno));
        rotation->has_warned = true;
        return false;
    }
    uint64_t kept = rotation->limits.file_count;
    while (rotation->number < number)
        if (++rotation->number >= kept && kept)
            remove_numbered(rotation->name, rotation->number - kept);
    free(rotation->path);
    rotation->path = numbered_path(rotation->name, number);
    rotation->line_bytes = 0;
    rotation->has_warned = false;
    return true;
}

static bool is_within_line(const struct rotation *rotation)
{
    return rotation->line_bytes && rotation->line_bytes < LONGEST_LINE;
}

/* Moves back to the end of a file that was emptied, and between lines, to the file that has the path now. */
static void follow(const struct rotation *rotation)
{
    /* This comes first, as the target may be writing too. */
    off_t position = lseek(rotation->descriptor, 0, SEEK_CUR);
    struct stat status;
    if (fstat(rotation->descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    const char *path = rotation->path ? rotation->path : rotation->name;
    if (path && !is_within_line(rotation) && !file_is(path, &status) &&
        turn_to(rotation, open_plain_file(path, O_CREAT, status.st_mode & DEFFILEMODE)))
        return;
    /* A shell's `>` opens without O_APPEND. */
    if (position > status.st_size)
        lseek(rotation->descriptor, 0, SEEK_END);
}

bool rotation_is_due(const struct rotation *rotation)
{
    return interrupt_has_requests() || (rotation->owes_switch && !is_within_line(rotation));
}

void rotation_serve(struct rotation *rotation)
{
    /* A request to reopen needs no more than the look that comes before every write. */
    rotation->owes_switch |= (interrupt_take_requests() & INTERRUPT_SWITCH) != 0;
    if (rotation->owes_switch && !is_within_line(rotation)) {
        rotation->owes_switch = false;
        rotation_switch(rotation);
    }
    follow(rotation);
}

static size_t first_line_of(const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    return end ? (size_t)(end + 1 - bytes) : size;
}

/* How many of the bytes go into the present file. With 0, it has just switched. */
static size_t make_room(struct rotation *rotation, const char *bytes, size_t size)
{
    if (is_within_line(rotation))
        return first_line_of(bytes, size);
    struct stat status;
    uint64_t limit = rotation->limits.file_bytes;
    if (!limit || fstat(rotation->descriptor, &status) != 0)
        return size;
    uint64_t room = (uint64_t)status.st_size < limit ? limit - (uint64_t)status.st_size : 0;
    if (size <= room)
        return size;
    const char *last = memrchr(bytes, '\n', room);
    if (last)
        return (size_t)(last + 1 - bytes);
    if (!status.st_size)
        return first_line_of(bytes, size);
    return rotation_switch(rotation) ? 0 : size;
}

bool rotation_write(struct rotation *rotation, const char *bytes, size_t size, rotation_writer *writer)
{
    for (size_t piece; size; bytes += piece, size -= piece) {
        rotation_serve(rotation);
        piece = make_room(rotation, bytes, size);
        if (!writer(rotation->descriptor, bytes, piece))
            return false;
        if (!rotation->name)
            continue;
        const char *last = memrchr(bytes, '\n', piece);
        rotation->line_bytes = last ? (uint64_t)(bytes + piece - 1 - last) : rotation->line_bytes + piece;
    }
    return true;
}

void rotation_end(struct rotation *rotation)
{
    free(rotation->path);
    rotation->path = NULL;
}
