/* What the words of a `struct registers` are, and the numbers that the stub shares with C. */
#pragma once

#define RED_ZONE_BYTES 128
#define SCRATCH_BYTES 256

#ifndef __ASSEMBLER__

#include <sys/user.h>

#include "arch/threads.h"

enum {
    SYSCALL_LENGTH = 2
};

#define WORD_OF(name) (offsetof(struct user_regs_struct, name) / sizeof(uint64_t))
#define REGISTER(registers, name) ((registers)->words[WORD_OF(name)])

_Static_assert(sizeof(struct user_regs_struct) <= sizeof(struct registers), "they must fit");
_Static_assert(SCRATCH_BYTES == STUB_SCRATCH_BYTES, "the stub steps over them");

#endif
