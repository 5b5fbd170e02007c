/* Sending a thread through sequel_code.S, and taking it out again. */
#include <string.h>
#include <sys/syscall.h>

#include "arch/x86_64/threads/layout.h"

extern const char sequel_code_wait[], sequel_code_leaving[], sequel_code_end[];

size_t sequel_size(void)
{
    return (uintptr_t)sequel_code_end - (uintptr_t)sequel_code;
}

static uint64_t wait_offset(void)
{
    return (uintptr_t)sequel_code_wait - (uintptr_t)sequel_code;
}

uint64_t sequel_data_address(const struct registers *registers)
{
    return REGISTER(registers, rsp) - RED_ZONE_BYTES - SEQUEL_DATA_BYTES;
}

bool sequel_enter(pid_t tid, struct registers *registers, uint64_t code, const struct sequel *sequel,
                  struct sequel_frame *frame)
{
    (void)tid;
    *frame = (struct sequel_frame){{
        [SEQUEL_FLAGS] = REGISTER(registers, eflags),
        [SEQUEL_PC] = REGISTER(registers, rip),
        [SEQUEL_NUMBER] = REGISTER(registers, orig_rax),
        [SEQUEL_DONE] = (uint64_t)sequel->done,
        [SEQUEL_EXPECTED] =
            (uint64_t)(sequel->expected || sequel->polls ? sequel->expected : SEQUEL_NO_RESULT),
    }};
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++) {
        frame->words[SEQUEL_ORIGINAL + i] = registers_call_argument(registers, i);
        frame->words[SEQUEL_SECOND + i] = sequel->second[i];
        registers_set_call_argument(registers, i, sequel->first[i]);
    }
    memcpy(frame->words + SEQUEL_WORDS, sequel->data, sizeof sequel->data);
    REGISTER(registers, rsp) -= SEQUEL_DEPTH;
    REGISTER(registers, rip) = code + (sequel->polls ? wait_offset() : 0) + SYSCALL_LENGTH;
    if (sequel->polls)
        REGISTER(registers, orig_rax) = SYS_ppoll;
    return true;
}

uint64_t sequel_code_of_call(const struct registers *registers)
{
    return REGISTER(registers, rip) - SYSCALL_LENGTH -
           (registers_call(registers) == SYS_ppoll ? wait_offset() : 0);
}

int64_t sequel_leave(struct registers *registers, const struct sequel_frame *frame)
{
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        registers_set_call_argument(registers, i, frame->words[SEQUEL_ORIGINAL + i]);
    REGISTER(registers, orig_rax) = frame->words[SEQUEL_NUMBER];
    REGISTER(registers, r11) = REGISTER(registers, eflags) = frame->words[SEQUEL_FLAGS];
    REGISTER(registers, rsp) += SEQUEL_DEPTH;
    REGISTER(registers, rcx) = REGISTER(registers, rip) = frame->words[SEQUEL_PC];
    return (int64_t)frame->words[SEQUEL_DONE];
}

uint64_t sequel_return_slot(const struct registers *registers, uint64_t code)
{
    bool has_frame =
        REGISTER(registers, rip) - code < (uintptr_t)sequel_code_leaving - (uintptr_t)sequel_code;
    return has_frame ? REGISTER(registers, rsp) + SEQUEL_PC * sizeof(uint64_t) : 0;
}
