/* The agent's ways in and out. Trampolines reach the first through the thread's gs base. */
#include "abi/inprocess/agent.h"

#define CALL_rt_sigprocmask 14
#define CALL_prctl 157
#define SIG_UNBLOCK 1
#define SIG_SETMASK 2
#define PR_SET_DUMPABLE 4
#define RED_ZONE 128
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

/* Ends a hit whose `deferred` is not 0. It gives back a borrowed base, and waits for the supervisor to let the
 * signals through. It runs on the target's stack, as their handlers will. */
entry agent_finish_hit
        push_all rcx, rdx, rsi, rdi, r10, r11
        mov %gs:AGENT_SELF, %rcx
        btq $AGENT_BORROWED_BIT, AGENT_DEFERRED(%rcx)
        jnc 2f
        mov AGENT_PROGRAMS_BASE(%rcx), %rax
        wrgsbase %rax
        btrq $AGENT_BORROWED_BIT, AGENT_DEFERRED(%rcx)
1:      pause
2:      cmpq $0, AGENT_DEFERRED(%rcx)
        je 3f
        mov AGENT_ALIVE(%rcx), %rax
        testl $AGENT_ALIVE_MASK, AGENT_PRESENT(%rax)
        jnz 1b
        /* The supervisor has gone. */
        xor %eax, %eax
        xchg %rax, AGENT_DEFERRED(%rcx)
        push %rax
        mov $CALL_rt_sigprocmask, %eax
        mov $SIG_UNBLOCK, %edi
        mov %rsp, %rsi
        xor %edx, %edx
        mov $8, %r10d
        syscall
        pop %rax
3:      pop_all r11, r10, rdi, rsi, rdx, rcx
        ret

/* For a thread whose gs base is the program's. %rax is its struct agent_process. Points gs at the thread's block
 * and clears the zero flag, or sets that flag if there is no block. */
entry agent_borrow_base
        push_all rcx, rdx, rsi, rdi, r8, r9, r10, r11
        mov %rax, %rdi
        call agent_find_block
        test %rax, %rax
        jz 1f
        btsq $AGENT_BORROWED_BIT, AGENT_DEFERRED(%rax)
        rdgsbase %rcx
        mov %rcx, AGENT_PROGRAMS_BASE(%rax)
        wrgsbase %rax
        test %rax, %rax
1:      pop_all r11, r10, r9, r8, rdi, rsi, rdx, rcx
        ret

/* arch/threads.h describes it. %rcx is where to go on, and %r11 the signal mask. No instruction changes a flag. */
entry agent_show_memory
        lea -RED_ZONE(%rsp), %rsp
        push_all rcx, rax, rdx, rsi, rdi, r10, r11
.irp dumpable, 1, 0
        mov $CALL_prctl, %eax
        mov $PR_SET_DUMPABLE, %edi
        mov $\dumpable, %esi
        syscall
.endr
        mov $CALL_rt_sigprocmask, %eax
        mov $SIG_SETMASK, %edi
        mov %rsp, %rsi
        mov $0, %edx
        mov $8, %r10d
        syscall
        pop_all r11, r10, rdi, rsi, rdx, rax
        ret $RED_ZONE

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
