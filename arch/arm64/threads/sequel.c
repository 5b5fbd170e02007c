/* Sending a thread through sequel_code.S, and taking it out again. */
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "arch/arm64/threads/layout.h"

extern const char sequel_code_wait[], sequel_code_end[];

const size_t SEQUEL_FRAME_BYTES = FRAME_WORDS * sizeof(uint64_t) + SEQUEL_DATA_BYTES;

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
    return return_frame_limit(registers) - SEQUEL_DATA_BYTES;
}

/* Until the sequel ends, the frame has the call's first argument in the place of its result. */
bool sequel_enter(pid_t tid, struct registers *registers, uint64_t code, const struct sequel *sequel,
                  struct sequel_frame *frame)
{
    uint64_t address = return_frame_limit(registers) - SEQUEL_FRAME_BYTES;
    uint64_t *words = frame->words;
    uint64_t mask;
    registers_set_call_result(registers, 0);
    if (!thread_request(PTRACE_GETSIGMASK, tid, sizeof mask, (uint64_t)&mask) ||
        !return_frame_fill(words, address, tid, registers, mask))
        return false;
    words[FRAME_X0] = registers_call_argument(registers, 0);
    words[SEQUEL_NUMBER] = registers->words[WORD_CALL];
    words[SEQUEL_DONE] = (uint64_t)sequel->done;
    words[SEQUEL_EXPECTED] =
        (uint64_t)(sequel->expected || sequel->polls ? sequel->expected : SEQUEL_NO_RESULT);
    memcpy(words + SEQUEL_SECOND, sequel->second, sizeof sequel->second);
    memcpy(words + FRAME_WORDS, sequel->data, sizeof sequel->data);
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        registers_set_call_argument(registers, i, sequel->first[i]);
    registers->words[SAVED_STACK_POINTER] = address;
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
    memcpy(registers->words, frame->words + FRAME_X0, REGISTERS_BYTES);
    registers->words[WORD_CALL] = frame->words[SEQUEL_NUMBER];
    registers->words[WORD_FIRST_ARGUMENT] = frame->words[FRAME_X0];
    registers->words[WORD_CALL_STATE] = CALL_LEAVING;
    return (int64_t)frame->words[SEQUEL_DONE];
}

uint64_t sequel_return_slot(const struct registers *registers, uint64_t code)
{
    return registers_pc(registers) - code < sequel_size()
               ? registers_sp(registers) + (FRAME_X0 + SAVED_PROGRAM_COUNTER) * sizeof(uint64_t)
               : 0;
}
