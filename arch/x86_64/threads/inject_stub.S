/* Copied into targets. inject.h says why. The stack holds a `struct saved_frame`. */
#include <asm/unistd_64.h>

#include "runtime/inprocess/inject.h"

#define SIG_SETMASK 2

        .section .rodata
        .globl inject_stub, inject_stub_call, inject_stub_end
inject_stub:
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
        ret $INJECT_SCRATCH_BYTES + INJECT_RED_ZONE
inject_stub_call:
        mov %rsp, %rbx
        and $-16, %rsp
        call *%rax
        mov %rbx, %rsp
        mov $__NR_getpid, %eax
        jmp 1b
inject_stub_end:

        .section .note.GNU-stack, "", @progbits
