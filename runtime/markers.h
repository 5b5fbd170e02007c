/* Which of a file's markers each probe of a bundle asks for. Its sites on functions become markers too. */
#pragma once

#include "abi/bundle.h"
#include "debuginfo/elf_file.h"

struct marker_match {
    const struct marker *marker;
    size_t probe;
    bool is_tail_call;
};

typedef VECTOR(struct marker_match) marker_match_list;

/* Marker by marker, and for each in the order in which its handlers run. */
marker_match_list markers_match(struct arena *arena, const struct elf_file *file,
                                const struct bundle *bundle);
/* Why the probes on the file's functions cannot be used, so that they match nothing. NULL if they can. If the
 * file is another build of a library that a probe names, `original` is set to that one's path. */
const char *markers_refusal(const struct elf_file *file, const struct bundle *bundle, const char **original);
/* Whether a probe names a marker of the file, of whatever sort. */
bool markers_have_name(const struct elf_file *file, const struct attachment *attachment);
/* The word that a probe's `rules` leave for an event of LTTng's. */
uint64_t markers_apply_rules(const struct marker_payload *wanted, const struct marker *marker);
