#include <asm/ptrace.h>
#include <elf.h>
#include <linux/audit.h>
#include <linux/ptrace.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "arch/arm64/threads/layout.h"
#include "support/system/file.h"

enum {
    STREAMING_VECTORS = 0x40b, /* NT_ARM_SSVE */
    HAS_CONTROL_STACKS = 32,   /* the bit of HWCAP_GCS */
};

const size_t REGISTERS_BYTES = sizeof(struct user_pt_regs);
const uint32_t THREAD_AUDIT_ARCH = AUDIT_ARCH_AARCH64;
const bool THREAD_HAS_BLOCK_REGISTER = false;
const bool THREAD_IS_REWOUND_EARLY = true;
/* A system call clears all of SVE's registers that is not also Neon's. */
const bool THREAD_CALLS_CHANGE_VECTORS = true;
const char THREAD_VDSO_CLOCK[] = "__kernel_clock_gettime";
const char THREAD_BLOCK_IS_TAKEN[] = "";

bool thread_request(int what, pid_t tid, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, what, tid, address, data) >= 0;
}

size_t thread_get_set(pid_t tid, uint64_t kind, void *into, size_t size)
{
    struct iovec place = {into, size};
    return thread_request(PTRACE_GETREGSET, tid, kind, (uint64_t)&place) ? place.iov_len : 0;
}

size_t thread_put_set(pid_t tid, uint64_t kind, const void *from, size_t size)
{
    struct iovec place = {(void *)from, size};
    return thread_request(PTRACE_SETREGSET, tid, kind, (uint64_t)&place) ? place.iov_len : 0;
}

bool registers_get(pid_t tid, struct registers *registers)
{
    *registers = (struct registers){0};
    size_t size = thread_get_set(tid, NT_PRSTATUS, registers->words, REGISTERS_BYTES);
    if (size == REGISTERS_BYTES) {
        thread_get_set(tid, NT_ARM_TLS, &registers->words[WORD_THREAD_POINTER], sizeof(uint64_t));
        call_state_read(tid, registers);
    } else if (size) {
        *registers = (struct registers){{[WORD_IS_32_BIT] = true}};
    }
    return size;
}

/* In a stop at a system call, the kernel uses x7 to say which kind that is, and then puts the program's back.
 */
bool registers_set(pid_t tid, const struct registers *registers)
{
    return registers_are_native(registers) &&
           thread_put_set(tid, NT_PRSTATUS, registers->words, REGISTERS_BYTES) &&
           call_state_write(tid, registers);
}

bool registers_are_native(const struct registers *registers)
{
    return !registers->words[WORD_IS_32_BIT];
}

uint64_t registers_pc(const struct registers *registers)
{
    return registers->words[SAVED_PROGRAM_COUNTER];
}

/* A thread that has just made an indirect branch would insist on a landing pad. */
void registers_set_pc(struct registers *registers, uint64_t address)
{
    registers->words[SAVED_PROGRAM_COUNTER] = address;
    registers->words[SAVED_PSTATE] &= ~(uint64_t)PSR_BTYPE_MASK;
}

uint64_t registers_sp(const struct registers *registers)
{
    return registers->words[SAVED_STACK_POINTER];
}

uint64_t registers_frame_pointer(const struct registers *registers)
{
    return registers->words[SAVED_X29];
}

uint64_t registers_link(const struct registers *registers)
{
    return registers->words[SAVED_X30];
}

uint64_t registers_block(const struct registers *registers)
{
    return registers_thread_pointer(registers);
}

void thread_set_block(pid_t tid, uint64_t address)
{
    thread_put_set(tid, NT_ARM_TLS, &address, sizeof address);
}

bool thread_block_can_be_borrowed(void)
{
    return true;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
    return registers->words[WORD_THREAD_POINTER];
}

/* glibc's record of a thread ends at the thread pointer, and does not have its own size. */
uint64_t thread_pointer_among(const uint64_t *words, size_t count, uint64_t address)
{
    (void)words, (void)count, (void)address;
    return 0;
}

/* glibc switches it on only if it is told to. */
bool thread_has_shadow_stack(pid_t tid)
{
    if (!(getauxval(AT_HWCAP) >> HAS_CONTROL_STACKS & 1))
        return false;
    struct arena arena = {0};
    const char *tunables = tid ? NULL : getenv("GLIBC_TUNABLES");
    const char *mappings = tid ? file_read_text(&arena, arena_printf(&arena, "/proc/%d/smaps", tid)) : NULL;
    bool has = (mappings && strstr(mappings, " ss ")) ||
               (tunables && strstr(tunables, "aarch64_gcs=") && !strstr(tunables, "aarch64_gcs=0"));
    arena_free(&arena);
    return has;
}

/* Of the two sets of scalable registers, one that is not in use has only a header. */
void vector_registers_get(pid_t tid, struct vector_registers *vectors)
{
    static const uint64_t KINDS[] = {STREAMING_VECTORS, NT_ARM_SVE};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        struct user_sve_header header = {0};
        vectors->kind = KINDS[i];
        if (thread_get_set(tid, vectors->kind, &header, sizeof header) && header.size > sizeof header &&
            header.size <= sizeof vectors->bytes && (header.flags & SVE_PT_REGS_MASK) == SVE_PT_REGS_SVE) {
            vectors->size = thread_get_set(tid, vectors->kind, vectors->bytes, header.size);
            return;
        }
    }
    vectors->kind = NT_PRFPREG;
    vectors->size = thread_get_set(tid, vectors->kind, vectors->bytes, sizeof(struct user_fpsimd_state));
}

void vector_registers_set(pid_t tid, const struct vector_registers *vectors)
{
    thread_put_set(tid, vectors->kind, vectors->bytes, vectors->size);
}
