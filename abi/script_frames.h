/* The frames of an interpreted program. A handler reads them from the interpreter's memory, with no help from
 * it, and keeps a record of each in the region. So their names outlast the code and the process. */
#pragma once

#include "abi/common.h"
#include "abi/thread_locals.h"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_PYTHON,
    FRAME_RUBY,
    FRAME_RUBY_BUILTIN, /* a method without source, which has its caller's file and line */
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
    uint32_t interpreters, finalizing; /* from the start of the mapping */
    uint32_t interpreter_next, interpreter_threads;
    uint32_t thread_next, thread_id;
    uint32_t thread_frame; /* or 0, where the link has it */
    /* A "cframe" lies on the native stack, in the evaluator's frame. */
    uint32_t thread_link, link_frame, link_previous;
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
    uint32_t code_name, code_file, code_first_line, code_lines, code_first_traced, code_instructions;
    uint32_t ascii_characters, other_characters; /* in a string */
};

enum {
    RUBY_SYMBOL_CANDIDATES = 32
};

/* The same for Ruby. A stripped build does not say where two of its variables are. So the first handler that
 * needs one tries each place that could have it, and notes here which has passed the test. */
struct ruby_layout {
    /* From 3.0 on, a thread's execution context is among the file's thread-local variables. */
    struct thread_variable
        locals; /* the first of them, with a slot that counts from the start of the mapping */
    uint32_t local_words;
    uint32_t context_word; /* from 1, or 0 until it is known */
    /* Before that, a variable has the context of the thread that runs, and all threads are in a ring. */
    uint32_t running_context; /* from the start of the mapping */
    uint32_t thread_id;
    /* The variable that lists the names of all symbols, from the start of the mapping */
    uint32_t symbols, symbol_candidates[RUBY_SYMBOL_CANDIDATES];

    /* Some labels are constants in the file. A forked process has no page for those until it reads them, and
     * most handlers in the kernel cannot wait for one, so the region has a copy. */
    uint32_t constants, constants_size; /* from the start of the mapping */
    uint32_t constants_copy;

    uint32_t context_thread, thread_context;
    uint32_t frame_size;
    uint32_t body_lines, body_parent, body_attributes, line_entry_size;
    uint32_t class_path, class_is_named, class_attached;
};

struct interpreter_layout {
    uint32_t kind;    /* FRAME_PYTHON or FRAME_RUBY */
    uint32_t version; /* 309 for 3.9 */
    /* The native function that runs the script's frames, from the start of the mapping */
    uint32_t evaluator, evaluator_size;
    union {
        struct python_layout python;
        struct ruby_layout ruby;
    };
};
