/* The agent's ways in and out. Trampolines reach the first through the thread's gs base. */
#include <asm/unistd_64.h>

#include "abi/agent.h"

#define SIG_UNBLOCK 1
#define DIRECTION_FLAG 0x400

.macro entry name
        .globl \name
        .hidden \name
\name:
.endm

.macro push_all registers:vararg
.irp register, \registers
        push %\register
.endr
.endm

.macro pop_all registers:vararg
.irp register, \registers
        pop %\register
.endr
.endm

        .text

/* Unblocks the signals that arrived during the hit. It runs on the target's stack, as their handlers will. */
entry agent_release_signals
        push_all rcx, rdx, rsi, rdi, r10, r11
        xor %eax, %eax
        xchg %rax, %gs:AGENT_DEFERRED
        push %rax
        mov $__NR_rt_sigprocmask, %eax
        mov $SIG_UNBLOCK, %edi
        mov %rsp, %rsi
        xor %edx, %edx
        mov $8, %r10d
        syscall
        pop_all rax, r11, r10, rdi, rsi, rdx, rcx
        ret

/* Makes the call that the thread's block describes. Keeps every register but %rax and the status flags. */
entry agent_call_cold
        push_all rcx, rdx, rsi, rdi, r8, r9, r10, r11
        .set argument, AGENT_COLD_CALL
.irp register, rdi, rsi, rdx, rcx, r8, r9
        .set argument, argument + 8
        mov %gs:argument, %\register
.endr
        call *%gs:AGENT_COLD_CALL
        pop_all r11, r10, r9, r8, rdi, rsi, rdx, rcx
        ret

/* The vDSO follows the C convention, by which the direction flag is clear. A marker may sit where it is set. */
entry agent_call_vdso
        pushfq
        cld
        call *%rdx
        pop %rcx
        test $DIRECTION_FLAG, %ecx
        jz 1f
        std
1:      ret

        .section .note.GNU-stack, "", @progbits
