/* Whole files, their paths, and programs on PATH. On failure these functions leave the cause in errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "support/buffer.h"
#include "support/vector.h"

#define PRIVATE_FILE (S_IRUSR | S_IWUSR)

/* Both append to `content`, and fail with EFBIG once it holds more than `limit` bytes. */
bool file_read_descriptor(int descriptor, size_t limit, struct buffer *content);
bool file_read(const char *path, size_t limit, struct buffer *content);
/* Reads a text file of modest size, such as those in /proc. NULL on failure. */
char *file_read_text(struct arena *arena, const char *path);

bool file_write_descriptor(int descriptor, const void *bytes, size_t size);
/* A failure leaves an existing regular file as it was. */
bool file_replace(const char *path, const void *bytes, size_t size);
/* These leave a file that only its owner can read. The second empties it, and returns a descriptor or -1. */
bool file_replace_privately(const char *path, const void *bytes, size_t size);
int file_create_privately(const char *path);
/* Under sudo, makes a file that root has written in a folder of sudo's user theirs, so that they can open it.
 */
void file_give_to_sudo_user(const char *path);

/* The file that a shell would run for `name`, or NULL. */
char *file_find_program(struct arena *arena, const char *name);
const char *file_base_name(const char *path);
/* Whether both exist and are one file. Either may be NULL. */
bool file_is_same(const char *first, const char *second);
/* Whether the path leads to the file that `status` describes. */
bool file_is(const char *path, const struct stat *status);
/* `path` from the root, without links and dots. NULL on failure. */
char *file_real_path(struct arena *arena, const char *path);
/* The same as a process would find it whose root is that folder, and without the folder. "" is this one's. */
char *file_real_path_in(struct arena *arena, const char *root, const char *path);
/* Such paths of the files that a glob matches there, in the order of their names. */
text_list file_glob_in(struct arena *arena, const char *root, const char *pattern);
/* NULL on failure. */
char *file_read_link(struct arena *arena, const char *path);
/* The path that a file has or had, given a link to it in /proc, or its name in /proc/PID/maps. */
char *file_former_path(struct arena *arena, const char *path);
/* Whether a glob names the library: by its path, its file name, or a stem such as "libruby" or "ruby". */
bool file_has_library_name(const char *path, const char *glob);
/* Closes a descriptor unless it is negative, and marks it closed. */
void file_close(int *descriptor);
