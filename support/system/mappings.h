/* What a process has mapped, and the files behind that. */
#pragma once

#include <sys/types.h>

#include "support/vector.h"

struct mapping {
    uint64_t start, end, offset, inode;
    bool is_readable, is_writable, is_executable;
    const char *path;
};

typedef VECTOR(struct mapping) mapping_list;

/* By address. Empty if the thread has gone. */
mapping_list mappings_read(struct arena *arena, pid_t tid);
/* A path by which we can open the mapped file while the process lives, or NULL. */
const char *mapping_way_to_file(struct arena *arena, pid_t tid, const struct mapping *mapping);

/* An ordinary user cannot open the list of a process that has made itself undumpable, but can go on reading
 * it. This opens it for mappings_read(), until it is let go of. Returns a descriptor, or -1. */
int mappings_keep(pid_t pid);
void mappings_let_go(int descriptor);
