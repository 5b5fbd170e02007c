/* Gives sampled addresses their lines and inlined functions, from the DWARF of their files. Reading that
 * would hold up the sampling, so stacks wait here until the end, or until there are many. A zeroed set is
 * empty. */
#pragma once

#include <sys/types.h>

#include "tools/profile/profile.h"
#include "trace/number_map.h"

/* One address in a file. */
struct origin {
    struct source_file *file; /* or NULL */
    uint64_t address;
    call_path lines; /* from the outermost on, once they are known */
};

struct sampled_frame {
    const struct place *place;
    struct origin *origin; /* or NULL */
};

typedef VECTOR(struct sampled_frame) sampled_frame_list;

struct stack_sink {
    void (*add)(void *owner, const call_path *frames, uint64_t samples);
    void *owner;
};

struct sources {
    struct stack_sink sink; /* if it is set, it gets the stacks, and the profile only their places */
    struct arena arena;
    struct number_map files; /* by the checksum of their code */
    VECTOR(struct source_file *) all;
    sampled_frame_list frames; /* of all the stacks that wait */
    VECTOR(struct waiting_stack) stacks;
};

/* For an address in the file that a process has, or had, at `path`. */
struct origin *sources_origin(struct sources *sources, pid_t process, const char *path, uint64_t checksum,
                              uint64_t address);
/* Copies the frames. */
void sources_add(struct sources *sources, struct profile *profile, const sampled_frame_list *frames,
                 uint64_t count);
/* Adds the stacks that wait to the profile. The second also empties the set. */
void sources_flush(struct sources *sources, struct profile *profile);
void sources_finish(struct sources *sources, struct profile *profile);
