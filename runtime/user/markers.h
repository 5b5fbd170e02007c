/* Which of a file's markers each probe of a bundle asks for. */
#pragma once

#include "bundle/bundle.h"
#include "probes/debuginfo/elf_file.h"

struct marker_match {
    const struct marker *marker;
    size_t probe;
};

typedef VECTOR(struct marker_match) marker_match_list;

/* Marker by marker, and for each in the order in which its handlers run. */
marker_match_list markers_match(struct arena *arena, const struct elf_file *file,
                                const struct bundle *bundle);
/* Appends the name and provider as `context.site` has them. NULL gives two empty strings. */
void marker_add_names(struct buffer *out, const struct marker *marker);
