/* arch/core.h says what these are. */
#pragma once

#include "arch/arm64/registers.h"

enum {
    SAVED_WORDS = SAVED_PSTATE + 1,
    SAVED_PC = SAVED_PROGRAM_COUNTER,
    SAVED_SP = SAVED_STACK_POINTER,
    SAVED_FRAME_POINTER = SAVED_X29,
    SAVED_LINK = SAVED_X30,
    SAVED_RESULT = SAVED_X0,
    SAVED_MODE = SAVED_PSTATE,
    REGISTER_ARGUMENTS = 8,
    STACK_ARGUMENTS_OFFSET = 0,
    CALL_PUSHED_BYTES = 0,
    SAVED_GOROUTINE = SAVED_X28,
    GOROUTINE_FROM_THREAD = 16,
    THREAD_MODULES_AT = 0,
    MUSL_THREAD_MODULES_AT = -8,
    THREAD_DISTANCE_LIMIT = 1 << 21, /* no linker puts a program lower */
    THREAD_RECORD_REACH = 3072,      /* more than one of glibc's, and less than two */
    GO_REGISTER_ARGUMENTS = 16,
    BREAKPOINT_PC_OFFSET = 0,
};

#define SMALLEST_PAGE_BYTES UINT64_C(4096)
#define SAVED_MODE_IS_USER(word) (((word) & 0xf) == 0)
#define SAVED_ARGUMENT(number) (number)
#define SAVED_GO_ARGUMENT(number) (number)

#define SYSCALL_TABLE "arch/arm64/syscall_table.h"
#define SYSCALL_32_BIT_PREFIX "arm_"

enum {
    ARCH_O_DIRECTORY = 0x4000,
    ARCH_O_NOFOLLOW = 0x8000,
    ARCH_O_DIRECT = 0x10000,
    ARCH_O_LARGEFILE = 0x20000,
};

#define ARCH_MAP_FLAGS
