/* Sending a thread through sequel_code.S, and taking it out again. */
#include <string.h>
#include <sys/syscall.h>

#include "arch/arm64/threads/layout.h"

extern const char sequel_code_wait[], sequel_code_leaving[], sequel_code_end[];

_Static_assert(SEQUEL_DEPTH == sizeof(struct sequel_frame) + BELOW_STACK_BYTES, "the sequel steps over them");

size_t sequel_size(void)
{
    return (uintptr_t)sequel_code_end - (uintptr_t)sequel_code;
}

static uint64_t call_offset(bool polls)
{
    return polls ? (uintptr_t)sequel_code_wait - (uintptr_t)sequel_code : 0;
}

uint64_t sequel_data_address(const struct registers *registers)
{
    return registers_sp(registers) - BELOW_STACK_BYTES - SEQUEL_DATA_BYTES;
}

/* The way back takes a register. rt_sigreturn would take none, but a seccomp filter may forbid it. */
bool sequel_enter(pid_t tid, struct registers *registers, uint64_t code, const struct sequel *sequel,
                  struct sequel_frame *frame)
{
    registers_set_call_result(registers, 0);
    if (registers_sp(registers) % STACK_ALIGNMENT || !scratch_is_free(tid, registers_pc(registers)))
        return false;
    *frame = (struct sequel_frame){{
        [SEQUEL_DONE] = (uint64_t)sequel->done,
        [SEQUEL_EXPECTED] =
            (uint64_t)(sequel->expected || sequel->polls ? sequel->expected : SEQUEL_NO_RESULT),
        [SEQUEL_PC] = registers_pc(registers),
        [SEQUEL_FLAGS] = registers->words[SAVED_PSTATE],
        [SEQUEL_NUMBER] = registers->words[SAVED_X8],
    }};
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++) {
        frame->words[SEQUEL_ORIGINAL + i] = registers_call_argument(registers, i);
        registers_set_call_argument(registers, i, sequel->first[i]);
    }
    memcpy(frame->words + SEQUEL_SECOND, sequel->second, sizeof sequel->second);
    memcpy(frame->words + SEQUEL_WORDS, sequel->data, sizeof sequel->data);
    registers->words[SAVED_STACK_POINTER] -= SEQUEL_DEPTH;
    registers_set_pc(registers, code + call_offset(sequel->polls) + INSTRUCTION_BYTES);
    if (sequel->polls)
        registers->words[SAVED_X8] = registers->words[WORD_CALL] = SYS_ppoll;
    return true;
}

uint64_t sequel_code_of_call(const struct registers *registers)
{
    return registers_pc(registers) - (registers_are_rewound(registers) ? 0 : INSTRUCTION_BYTES) -
           call_offset(registers_call(registers) == SYS_ppoll);
}

int64_t sequel_leave(struct registers *registers, const struct sequel_frame *frame)
{
    registers->words[WORD_CALL_STATE] = CALL_LEAVING;
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        registers_set_call_argument(registers, i, frame->words[SEQUEL_ORIGINAL + i]);
    registers->words[SAVED_X8] = frame->words[SEQUEL_NUMBER];
    registers->words[WORD_CALL] = (uint64_t)(int32_t)frame->words[SEQUEL_NUMBER];
    registers->words[SAVED_PSTATE] = frame->words[SEQUEL_FLAGS];
    registers->words[SAVED_STACK_POINTER] += SEQUEL_DEPTH;
    registers_set_pc(registers, frame->words[SEQUEL_PC]);
    return (int64_t)frame->words[SEQUEL_DONE];
}

uint64_t sequel_return_slot(const struct registers *registers, uint64_t code)
{
    bool has_frame = registers_pc(registers) - code < (uintptr_t)sequel_code_leaving - (uintptr_t)sequel_code;
    return has_frame ? registers_sp(registers) + SEQUEL_PC * sizeof(uint64_t) : 0;
}
