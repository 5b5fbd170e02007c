/* What a system call's arguments are, in terms that the compiler and the handlers share. */
#pragma once

#include "abi/kernel.h"

/* How an argument is read and shown. The letters are those of syscall_table.h. */
enum argument_kind {
    KIND_INT = 'd',
    KIND_UNSIGNED = 'u',
    KIND_LONG = 'l',
    KIND_SIZE = 'z',
    KIND_HEX = 'x',
    KIND_MODE = 'm',
    KIND_NEW_MODE = 'o', /* means something only if the flags before it create a file */

    /* Addresses in the process. */
    KIND_POINTER = 'p',
    KIND_STRING = 's',
    KIND_BUFFER = 'b',        /* the next argument is its length */
    KIND_RESULT_BUFFER = 'B', /* the result is its length */
    KIND_STRINGS = 'v',
    KIND_ENVIRONMENT = 'e',
    KIND_TIMESPEC = 't',
    KIND_TIMEVAL = 'T',
    KIND_SOCKET_ADDRESS = 'a',
    KIND_RESULT_PAIR = '2',
    KIND_SIGNAL_SET = 'k',
    KIND_LIMITS = 'r',

    /* Numbers with names. */
    KIND_FOLDER = 'D',
    KIND_OPEN_FLAGS = 'O',
    KIND_DESCRIPTOR_FLAGS = 'F',
    KIND_ACCESS = 'A',
    KIND_WHENCE = 'W',
    KIND_PROTECTION = 'P',
    KIND_MAP_FLAGS = 'M',
    KIND_SIGNAL = 'S',
    KIND_MASK_CHANGE = 'H',
    KIND_FAMILY = 'N',
    KIND_SOCKET_TYPE = 'Y',
    KIND_PROTOCOL = 'I',
    KIND_MESSAGE_FLAGS = 'G',
    KIND_LEVEL = 'L',
    KIND_OPTION = 'n', /* of the level before it */
    KIND_CLOCK = 'C',
    KIND_FILE_COMMAND = 'c',
    KIND_FUTEX = 'f',
    KIND_ADVICE = 'V',
    KIND_WAIT_FLAGS = 'w',
    KIND_CLONE_FLAGS = 'K',
    KIND_RESOURCE = 'R',
    KIND_AT_FLAGS = 'E',
    KIND_SHUTDOWN = 'h',
    KIND_EPOLL = 'q',
    KIND_SYNC_FLAGS = 'y',
    KIND_POLICY = 'j',
    KIND_REMAP_FLAGS = 'g',
    KIND_LOCK = 'Q',
    KIND_PTRACE = 'Z',
    KIND_TIMER = '1',
    KIND_PRIORITY = '3',
    KIND_SOCKET_FLAGS = '4',
    KIND_RANDOM_FLAGS = '5',
    KIND_MOUNT_FLAGS = '6',
    /* No argument has these. */
    KIND_ERROR = '!',
    KIND_TCP_OPTION = '#',
    KIND_TCP_STATE = '$',
    KIND_PROTOCOL_KEYWORD = '%',
    KIND_ALLOCATION_FLAGS = '^',
    KIND_INTERRUPT_FLAGS = '~',
};

enum {
    SYSCALL_LIMIT = 512,
    SYSCALL_NAME_BYTES = 32,
    /* Added to the number of a call that was made by the 32-bit convention, whose numbers are others. */
    SYSCALL_32_BIT = 1 << 16,
    /* A system call's arguments are its first operands, as a function's are. These follow. */
    SYSCALL_NUMBER_OPERAND = FUNCTION_ARGUMENTS,
    SYSCALL_REGISTERS_OPERAND,
    SYSCALL_RETURNED_OPERAND, /* 1 after the call */
};

static inline bool kind_is_address(int kind)
{
    return kind == KIND_POINTER || kind == KIND_STRING || kind == KIND_BUFFER || kind == KIND_RESULT_BUFFER ||
           kind == KIND_STRINGS || kind == KIND_ENVIRONMENT || kind == KIND_TIMESPEC ||
           kind == KIND_TIMEVAL || kind == KIND_SOCKET_ADDRESS || kind == KIND_RESULT_PAIR ||
           kind == KIND_SIGNAL_SET || kind == KIND_LIMITS;
}

/* Otherwise only the register's lower half counts. */
static inline bool kind_is_wide(int kind)
{
    return kind_is_address(kind) || kind == KIND_LONG || kind == KIND_SIZE || kind == KIND_HEX ||
           kind == KIND_CLONE_FLAGS;
}

static inline bool kind_is_signed(int kind)
{
    return kind != KIND_UNSIGNED && kind != KIND_MODE && kind != KIND_NEW_MODE && kind != KIND_MOUNT_FLAGS &&
           (kind == KIND_LONG || !kind_is_wide(kind));
}

static inline int64_t kind_extend(int kind, uint64_t value)
{
    if (kind_is_wide(kind))
        return (int64_t)value;
    return kind_is_signed(kind) ? (int32_t)value : (int64_t)(uint32_t)value;
}
