#include <asm/hwcap2.h>
#include <elf.h>
#include <linux/audit.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "arch/x86_64/threads/layout.h"

enum {
    CODE_SEGMENT_64 = 0x33,
    /* The kernel's own codes for a system call that is to be restarted. */
    RESTART_FIRST = 512,
    RESTART_BLOCK = 516,
};

const size_t REGISTERS_BYTES = sizeof(struct user_regs_struct);
const uint32_t THREAD_AUDIT_ARCH = AUDIT_ARCH_X86_64;
const bool THREAD_HAS_BLOCK_REGISTER = true;
const bool THREAD_IS_REWOUND_EARLY = false;
const bool THREAD_CALLS_CHANGE_VECTORS = false;
const char THREAD_VDSO_CLOCK[] = "__vdso_clock_gettime";
const char THREAD_BLOCK_IS_TAKEN[] = "it uses the gs register, which the agent needs";

static bool request(enum __ptrace_request what, pid_t tid, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, what, tid, address, data) == 0;
}

bool registers_get(pid_t tid, struct registers *registers)
{
    *registers = (struct registers){0};
    return request(PTRACE_GETREGS, tid, 0, (uint64_t)registers);
}

bool registers_set(pid_t tid, const struct registers *registers)
{
    return request(PTRACE_SETREGS, tid, 0, (uint64_t)registers);
}

bool registers_are_native(const struct registers *registers)
{
    return REGISTER(registers, cs) == CODE_SEGMENT_64;
}

uint64_t registers_pc(const struct registers *registers)
{
    return REGISTER(registers, rip);
}

void registers_set_pc(struct registers *registers, uint64_t address)
{
    REGISTER(registers, rip) = address;
}

uint64_t registers_sp(const struct registers *registers)
{
    return REGISTER(registers, rsp);
}

uint64_t registers_frame_pointer(const struct registers *registers)
{
    return REGISTER(registers, rbp);
}

uint64_t registers_link(const struct registers *registers)
{
    return REGISTER(registers, rdi);
}

int64_t registers_call(const struct registers *registers)
{
    return (int64_t)REGISTER(registers, orig_rax);
}

bool registers_call_is_vfork(const struct registers *registers)
{
    return registers_call(registers) == SYS_vfork;
}

static size_t argument_word(unsigned number)
{
    static const size_t WORDS[] = {WORD_OF(rdi), WORD_OF(rsi), WORD_OF(rdx),
                                   WORD_OF(r10), WORD_OF(r8),  WORD_OF(r9)};
    return WORDS[number];
}

uint64_t registers_call_argument(const struct registers *registers, unsigned number)
{
    return registers->words[argument_word(number)];
}

void registers_set_call_argument(struct registers *registers, unsigned number, uint64_t value)
{
    registers->words[argument_word(number)] = value;
}

int64_t registers_call_result(const struct registers *registers)
{
    return (int64_t)REGISTER(registers, rax);
}

void registers_set_call_result(struct registers *registers, int64_t result)
{
    REGISTER(registers, rax) = (uint64_t)result;
}

void registers_leave_call(struct registers *registers)
{
    uint64_t error = -REGISTER(registers, rax);
    if (registers_call(registers) >= 0 && error >= RESTART_FIRST && error <= RESTART_BLOCK) {
        REGISTER(registers, rax) =
            error == RESTART_BLOCK ? SYS_restart_syscall : REGISTER(registers, orig_rax);
        REGISTER(registers, rip) -= SYSCALL_LENGTH;
    }
    REGISTER(registers, orig_rax) = UINT64_MAX;
}

void registers_postpone_call(struct registers *registers)
{
    registers_set_call_result(registers, -RESTART_FIRST);
    registers_leave_call(registers);
}

bool registers_are_rewound(const struct registers *registers)
{
    (void)registers;
    return false;
}

bool registers_hide_restart(const struct registers *registers)
{
    (void)registers;
    return false;
}

void thread_note_call_over(pid_t tid, const struct registers *registers)
{
    (void)tid, (void)registers;
}

/* The C library has its thread-local storage at the fs base, and leaves the gs base alone. */
uint64_t registers_block(const struct registers *registers)
{
    return REGISTER(registers, gs_base);
}

void thread_set_block(pid_t tid, uint64_t address)
{
    request(PTRACE_POKEUSER, tid, WORD_OF(gs_base) * sizeof(uint64_t), address);
}

bool thread_block_can_be_borrowed(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
    return REGISTER(registers, fs_base);
}

/* glibc's record of a thread starts there, and has its own address in its first and third words. */
uint64_t thread_pointer_among(const uint64_t *words, size_t count, uint64_t address)
{
    for (size_t i = count; i >= 3; i--) {
        uint64_t own = address + (i - 3) * sizeof *words;
        if (words[i - 3] == own && words[i - 1] == own)
            return own;
    }
    return 0;
}

void vector_registers_get(pid_t tid, struct vector_registers *vectors)
{
    struct iovec place = {vectors->bytes, sizeof vectors->bytes};
    vectors->kind = NT_X86_XSTATE;
    if (!request(PTRACE_GETREGSET, tid, vectors->kind, (uint64_t)&place)) {
        vectors->kind = NT_PRFPREG;
        request(PTRACE_GETREGSET, tid, vectors->kind, (uint64_t)&place);
    }
    vectors->size = place.iov_len;
}

void vector_registers_set(pid_t tid, const struct vector_registers *vectors)
{
    struct iovec place = {(void *)vectors->bytes, vectors->size};
    request(PTRACE_SETREGSET, tid, vectors->kind, (uint64_t)&place);
}
