/* Searching a machine's system calls, for the compiler and for whatever records or replays them. */
#pragma once

#include "abi/syscalls.h"
#include "arch/arch.h"

struct syscall_argument {
    enum argument_kind kind;
    const char *name;     /* the kernel's, which LTTng uses too */
    text_list documented; /* SystemTap's, where they differ */
};

/* NULL if there is none. */
const struct syscall *syscall_by_name(const struct arch *arch, const char *name);
/* Whether the glob matches the call's name, or the one that SystemTap has for it, such as "pread". */
bool syscall_matches(const struct syscall *call, const char *glob);
/* The call of this name that only other machines have, or NULL. */
const struct syscall *syscall_of_others(struct arena *arena, const struct arch *arch, const char *name);
/* Returns their number. */
size_t syscall_arguments(struct arena *arena, const struct syscall *call,
                         struct syscall_argument arguments[FUNCTION_ARGUMENTS]);
