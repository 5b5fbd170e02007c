/* The frames of an interpreted program. A handler reads them from the interpreter's memory, with no help from
 * it, and keeps a record of each in the region. So their names outlast the code and the process. */
#pragma once

#include "abi/common.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
};

/* In a stack, it is its offset under the tag MAPS_SCRIPT_TAG. Its name and its file follow, each with a NUL.
 */
struct script_frame {
    uint64_t key; /* a hash of the rest */
    uint32_t next;
    uint32_t kind;
    uint32_t line;
    uint32_t name_length;
};

enum {
    SCRIPT_BUCKETS = 1 << 14
};

struct script_frames {
    uint64_t buckets[SCRIPT_BUCKETS];
    /* By a hash of a place in some code, which saves finding its line. Each has the hash's upper half, and a
     * frame. */
    uint64_t recent[SCRIPT_BUCKETS];
};

/* Where one build of CPython keeps things. Each offset is in the struct that its name starts with. */
struct python_layout {
    uint32_t version;                   /* 309 for 3.9 */
    uint32_t interpreters;              /* from the start of the mapping */
    uint32_t evaluator, evaluator_size; /* likewise */
    uint32_t interpreter_next, interpreter_threads;
    uint32_t thread_next, thread_id;
    uint32_t thread_frame; /* or 0, where the link has it */
    /* A "cframe" lies on the native stack, in the evaluator's frame. */
    uint32_t thread_link, link_frame, link_previous;
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
    uint32_t code_name, code_file, code_first_line, code_lines, code_first_traced, code_instructions;
    uint32_t ascii_characters, other_characters; /* in a string */
};
