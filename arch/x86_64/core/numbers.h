/* arch/core.h says what these are. */
#pragma once

#include "arch/x86_64/registers.h"

enum {
    SAVED_WORDS = SAVED_RSP + 1,
    SAVED_PC = SAVED_RIP,
    SAVED_SP = SAVED_RSP,
    SAVED_FRAME_POINTER = SAVED_RBP,
    SAVED_LINK = SAVED_RDI, /* vfork keeps its return address there */
    SAVED_RESULT = SAVED_RAX,
    SAVED_MODE = SAVED_CS,
    REGISTER_ARGUMENTS = 6,
    STACK_ARGUMENTS_OFFSET = 8,
    CALL_PUSHED_BYTES = 8,
    SAVED_GOROUTINE = SAVED_R14,
    GOROUTINE_FROM_THREAD = -8,
    THREAD_MODULES_AT = 8,
    MUSL_THREAD_MODULES_AT = 8,
    THREAD_DISTANCE_LIMIT = 0,
    THREAD_RECORD_REACH = 0,
    GO_REGISTER_ARGUMENTS = 9,
    BREAKPOINT_PC_OFFSET = 1,
};

#define SMALLEST_PAGE_BYTES UINT64_C(4096)
#define SAVED_MODE_IS_USER(word) (((word) & 3) != 0)
#define SAVED_ARGUMENT(number)                                                                    \
    ((SAVED_RDI | SAVED_RSI << 8 | SAVED_RDX << 16 | SAVED_RCX << 24 | (uint64_t)SAVED_R8 << 32 | \
      (uint64_t)SAVED_R9 << 40) >>                                                                \
         8 * (number) &                                                                           \
     0xff)

#define SAVED_GO_ARGUMENT(number)                                                                        \
    ((SAVED_RAX | SAVED_RBX << 4 | SAVED_RCX << 8 | SAVED_RDI << 12 | SAVED_RSI << 16 | SAVED_R8 << 20 | \
      SAVED_R9 << 24 | (uint64_t)SAVED_R10 << 28 | (uint64_t)SAVED_R11 << 32) >>                         \
         4 * (number) &                                                                                  \
     0xf)

#define SYSCALL_TABLE "arch/x86_64/syscall_table.h"
#define SYSCALL_32_BIT_PREFIX "i386_"

enum {
    ARCH_O_DIRECT = 0x4000,
    ARCH_O_LARGEFILE = 0x8000,
    ARCH_O_DIRECTORY = 0x10000,
    ARCH_O_NOFOLLOW = 0x20000,
};

#define ARCH_MAP_FLAGS FLAG(MAP_32BIT, 0x40),
