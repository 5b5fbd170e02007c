/* Setting a thread up to run inject_stub.S. */
#include <string.h>
#include <sys/syscall.h>

#include "arch/x86_64/threads/layout.h"

extern const char stub_function_entry[], stub_code_end[];

size_t stub_size(void)
{
    return (uintptr_t)stub_code_end - (uintptr_t)stub_code;
}

struct stub_frame stub_frame_for(pid_t tid, const struct registers *registers, uint64_t mask)
{
    (void)tid;
    /* In the order in which the stub pops them */
    const uint64_t words[] = {mask,
                              REGISTER(registers, rax),
                              REGISTER(registers, rbx),
                              REGISTER(registers, rcx),
                              REGISTER(registers, rdx),
                              REGISTER(registers, rsi),
                              REGISTER(registers, rdi),
                              REGISTER(registers, r8),
                              REGISTER(registers, r9),
                              REGISTER(registers, r10),
                              REGISTER(registers, r11),
                              REGISTER(registers, eflags),
                              REGISTER(registers, rip)};
    struct stub_frame frame = {.scratch = REGISTER(registers, rsp) - RED_ZONE_BYTES - SCRATCH_BYTES,
                               .size = sizeof words};
    frame.address = frame.scratch - sizeof words;
    memcpy(frame.words, words, sizeof words);
    return frame;
}

void stub_aim_at_call(struct registers *registers, uint64_t stub, uint64_t frame, const uint64_t *call)
{
    REGISTER(registers, rip) = stub;
    REGISTER(registers, rsp) = frame;
    REGISTER(registers, rax) = call[0];
    for (unsigned i = 0; i < CALL_ARGUMENTS; i++)
        registers_set_call_argument(registers, i, call[1 + i]);
}

void stub_aim_at_function(struct registers *registers, uint64_t stub, uint64_t frame, uint64_t function)
{
    uint64_t entry = stub + ((uintptr_t)stub_function_entry - (uintptr_t)stub_code);
    stub_aim_at_call(registers, entry, frame, (const uint64_t[1 + CALL_ARGUMENTS]){function});
}

void stub_aim_past_function(struct registers *registers, uint64_t stub, uint64_t frame)
{
    stub_aim_at_call(registers, stub, frame, (const uint64_t[1 + CALL_ARGUMENTS]){SYS_getpid});
}

uint64_t stub_pc_after_call(uint64_t stub)
{
    return stub + SYSCALL_LENGTH;
}

/* A system call has just destroyed these two registers. */
void stub_aim_at_show_memory(struct registers *registers, uint64_t function, uint64_t mask)
{
    REGISTER(registers, rcx) = REGISTER(registers, rip);
    REGISTER(registers, r11) = mask;
    REGISTER(registers, rip) = function;
}
