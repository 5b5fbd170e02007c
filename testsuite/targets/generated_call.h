/* A system call that is in no file's code. GENERATED is the function that gets memory for it. x86-64 only. */
#pragma once

#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CODE_BYTES = 4096,
    ANY_USE = PROT_READ | PROT_WRITE | PROT_EXEC,
};

extern const char call_code[], call_code_end[];

__asm__(".pushsection .rodata\n"
        "call_code: mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx; syscall; ret\n"
        "call_code_end: .popsection\n");

static inline void *by_mmap(void *stack)
{
    (void)stack;
    return mmap(NULL, CODE_BYTES, ANY_USE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static inline void *by_mprotect(void *stack)
{
    return mprotect(stack, CODE_BYTES, ANY_USE) == 0 ? stack : NULL;
}

static inline void *by_syscall(void *stack)
{
    return syscall(SYS_mprotect, stack, CODE_BYTES, ANY_USE) == 0 ? stack : NULL;
}

static inline void *by_shmat(void *stack)
{
    (void)stack;
    int segment = shmget(IPC_PRIVATE, CODE_BYTES, 0700);
    void *place = shmat(segment, NULL, SHM_EXEC);
    shmctl(segment, IPC_RMID, NULL);
    return place;
}

/* For a program that is linked with `-z execstack`. */
static inline void *by_linker(void *stack)
{
    return stack;
}

/* Only the first call is generated, as a filter may then forbid making more. */
static inline long raw_call(long number, long first, long second, long third)
{
    static int calls;
    _Alignas(CODE_BYTES) char stack[CODE_BYTES];
    if (calls++)
        return syscall(number, first, second, third);
    void *code = memcpy(GENERATED(stack), call_code, (size_t)(call_code_end - call_code));
    __asm__ volatile("" : : "r"(code) : "memory"); /* or the copy is dropped as unused */
    return ((long (*)(long, long, long, long))code)(number, first, second, third);
}
