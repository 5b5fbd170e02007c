/* Functions that need the machine. Tapsets call them as `__NAME` and wrap them in documented functions.
 * Each is `builtin_NAME` in runtime/core/builtins.h. */
#pragma once

#include "lang/syntax/tree.h"

enum builtin_flag {
    BUILTIN_FAILS = 1 << 0,  /* can raise an error */
    BUILTIN_EFFECT = 1 << 1, /* must run even if its result is not used */
    BUILTIN_GURU = 1 << 2,
    BUILTIN_USER_MEMORY = 1 << 3,
    BUILTIN_THREAD_NAME = 1 << 4,
    BUILTIN_WARNS = 1 << 5,  /* is no call, but a record for the controller */
    BUILTIN_KERNEL = 1 << 6, /* needs a kernel runtime */
    BUILTIN_KERNEL_SYMBOLS = 1 << 7,
    BUILTIN_TASK_LAYOUT = 1 << 8,
    BUILTIN_POINT = 1 << 9,
    BUILTIN_SHELL = 1 << 10,     /* like BUILTIN_WARNS, but the record is a command to run */
    BUILTIN_ARGUMENTS = 1 << 11, /* reads any argument or the result of the probed function */
    BUILTIN_CALLS = 1 << 12,     /* uses the table of calls in progress */
    BUILTIN_USER_STACK = 1 << 13,
    BUILTIN_USER_SYMBOLS = 1 << 14,
    BUILTIN_USER_LINES = 1 << 15,
    BUILTIN_TARGET_SET = 1 << 16,
    BUILTIN_USER_ADDRESS = 1 << 17,
    BUILTIN_SYMBOL_HERE = 1 << 18, /* needs symbols, where the probe does not name its function */
    BUILTIN_REGISTERS = 1 << 19,
    BUILTIN_SETS_REGISTER = 1 << 20,
    BUILTIN_SITE_POINT = 1 << 21, /* wants the point of the very site, where a handler has many */
    BUILTIN_IDS = 1 << 22,        /* the thread's user, group or parent */
    BUILTIN_SITE = 1 << 23,       /* reads `context.site` */
    BUILTIN_THREAD_POINTER = 1 << 25,
    BUILTIN_SCRIPT_FRAMES = 1 << 26,
    BUILTIN_EMBEDDED = 1 << 27, /* is no builtin, but a piece of C */
    BUILTIN_STEADY_CLOCK = 1 << 28,
    BUILTIN_CYCLES = 1 << 29,
    BUILTIN_ZONES = 1 << 30,
    BUILTIN_TAIL_CALLS = 1 << 24, /* makes a call pending, or resumes one */
    BUILTIN_USER_MAPS = BUILTIN_USER_STACK | BUILTIN_USER_SYMBOLS | BUILTIN_USER_LINES |
                        BUILTIN_SYMBOL_HERE, /* any of them */
};

/* Reads an operand. It is a flag too, but more than an enum can hold. */
#define BUILTIN_OPERANDS (1U << 31)

struct builtin {
    const char *name;
    enum type result;
    const char *parameters; /* 'l' for each long, 'f' for each float and 's' for each string */
    unsigned flags;
};

/* `name` includes the leading underscores. */
const struct builtin *builtin_find(const char *name);
