/* Output to a file that does not stay the same. Something like logrotate may empty, rename or remove it, and
 * the output may move on through a *series* of files, NAME.0, NAME.1 and so on. Either way, a line stays in
 * one file, unless it is longer than a mebibyte. The descriptor keeps its number throughout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of a series. 0 is no limit. */
struct rotation_limits {
    uint64_t file_bytes, file_count;
};

struct rotation {
    int descriptor;
    const char *name; /* NULL if the output can only be emptied */
    struct rotation_limits limits;
    uint64_t number;     /* of the present file */
    char *path;          /* the same, or NULL while that is the name itself */
    uint64_t line_bytes; /* written since the last newline */
    bool owes_switch, has_warned;
};

typedef bool rotation_writer(int descriptor, const void *bytes, size_t size);

/* Opens the next file of a series, after any that earlier runs left, and removes those beyond `file_count`.
 * Returns -1 and leaves errno on failure. */
int rotation_open_series(const char *name, uint64_t file_count);
/* `name` may be NULL, must have no links in it, and is not copied. With a limit of bytes, the descriptor is
 * the newest file of the series, and otherwise the file of that very name. */
void rotation_start(struct rotation *rotation, int descriptor, const char *name,
                    struct rotation_limits limits);
/* Hands the bytes to `writer`, in a piece for each file, and stops if that fails. */
bool rotation_write(struct rotation *rotation, const char *bytes, size_t size, rotation_writer *writer);
/* Goes on to the next file at once. If that cannot be created, it warns, and the output stays where it is. */
bool rotation_switch(struct rotation *rotation);
/* Whether a signal has asked for something. rotation_write() sees to that, and rotation_serve() does when
 * there is nothing to write. */
bool rotation_is_due(const struct rotation *rotation);
void rotation_serve(struct rotation *rotation);
void rotation_end(struct rotation *rotation);
