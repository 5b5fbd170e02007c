/* Copied into targets. arch/threads.h says why. The stack holds what stub_frame_for() made. */
#include <asm/unistd_64.h>

#include "arch/x86_64/threads/layout.h"

#define SIG_SETMASK 2

        .section .rodata
        .globl stub_code, stub_function_entry, stub_code_end
stub_code:
1:      syscall
        mov $__NR_rt_sigprocmask, %eax
        mov $SIG_SETMASK, %edi
        mov %rsp, %rsi
        xor %edx, %edx
        mov $8, %r10d
        syscall
.irp register, rax, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        pop %\register
.endr
        popfq
        ret $SCRATCH_BYTES + RED_ZONE_BYTES
stub_function_entry:
        mov %rsp, %rbx
        and $-16, %rsp
        call *%rax
        mov %rbx, %rsp
        mov $__NR_getpid, %eax
        jmp 1b
stub_code_end:

        .section .note.GNU-stack, "", @progbits
