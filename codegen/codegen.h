/* From a typed program to a bundle, through LLVM.
 *
 * A script becomes two modules. One has the handlers that run in the controller, and is compiled for speed of
 * compilation. The other has the event handlers, with the hot parts of `runtime/core` inlined. */
#pragma once

#include "abi/bundle.h"
#include "kmod/kbuild.h"
#include "lang/check/program.h"

/* The limits that -D and --memory set. 0 takes the default, except for `errors`. */
struct limits {
    uint64_t actions, nesting, string_size, map_entries, errors, skipped, backtrace;
    uint64_t memory;
    uint64_t ring_growth; /* as in the bundle */
};

enum {
    MAX_STRING_SIZE = 32768,
    MAX_NESTING = 10000,
    DEFAULT_BACKTRACE = 127,
    MAX_BACKTRACE = 2000,
};

#define MIN_MEMORY (UINT64_C(1) << 20)
#define MAX_MEMORY (UINT64_C(1) << 31)

struct codegen_options {
    enum runtime_kind runtime;
    bool splits; /* probes in programs run in-process, and split_obstacle() has found nothing against it */
    struct limits limits;
    struct kernel *kernel;
    struct signing signing;
    text_list definitions; /* NAME or NAME=VALUE, for embedded C */
    bool merges;           /* adds what --merge needs */
    /* Makes only the controller's handlers, and those for this machine's processor. They still know the
     * system calls and flags of the kernel's machine. */
    bool stays_here;
    struct buffer *ir; /* if set, receives the optimised IR, and no machine code is made */
};

/* The bundle is built in the program's arena. Trouble goes to the program's diagnostics. */
bool codegen_build(struct program *program, const struct codegen_options *options, struct bundle *bundle);
