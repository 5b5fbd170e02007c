/* The table of x86-64's system calls, for the compiler and for whatever records or replays them. */
#pragma once

#include "abi/syscalls.h"
#include "support/vector.h"

struct syscall {
    int number; /* -1 for a call that only other machines have */
    const char *name;
    const char *kinds; /* an enum argument_kind per argument */
    const char *names; /* read these with syscall_arguments() */
};

struct syscall_argument {
    enum argument_kind kind;
    const char *name;     /* the kernel's, which LTTng uses too */
    text_list documented; /* SystemTap's, where they differ */
};

/* By rising number. Ends with a row that has no name. */
extern const struct syscall SYSCALLS[];

/* NULL if there is none. */
const struct syscall *syscall_by_name(const char *name);
/* Whether the glob matches the call's name, or the one that SystemTap has for it, such as "pread". */
bool syscall_matches(const struct syscall *call, const char *glob);
/* The call of other machines that has this name, or NULL. */
const struct syscall *syscall_of_others(const char *name);
/* Returns their number. */
size_t syscall_arguments(struct arena *arena, const struct syscall *call,
                         struct syscall_argument arguments[FUNCTION_ARGUMENTS]);
