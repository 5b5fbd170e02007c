/* What the words of a `struct registers` are, and the numbers that the stub and the sequel share with C. */
#pragma once

#define RED_ZONE_BYTES 128
#define SCRATCH_BYTES 256

/* The words of a sequel's frame. Its data follows them, and then the red zone. */
#define SEQUEL_FLAGS 0
#define SEQUEL_PC 1
#define SEQUEL_NUMBER 2
#define SEQUEL_DONE 3
#define SEQUEL_EXPECTED 4
#define SEQUEL_ORIGINAL 5
#define SEQUEL_SECOND 11
#define SEQUEL_WORDS 18
#define SEQUEL_DEPTH (8 * SEQUEL_WORDS + 160 + RED_ZONE_BYTES)
/* No system call returns this. */
#define SEQUEL_NO_RESULT (-4096)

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
_Static_assert(SEQUEL_DEPTH == sizeof(struct sequel_frame) + RED_ZONE_BYTES, "the sequel steps over them");

#endif
