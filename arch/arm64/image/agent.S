/* The agent's ways in and out. It is compiled not to use x9 to x15 or x18, and its C finds the thread's block in x15.
 * A trampoline has saved the flags if they matter, and at least x0 to x3, x8, x16, x17 and x30. */
#include "abi/inprocess/agent.h"

#define CALL_rt_sigprocmask 135
#define CALL_prctl 167
#define SIG_UNBLOCK 1
#define SIG_SETMASK 2
#define PR_SET_DUMPABLE 4

.macro entry name
        .globl \name
        .hidden \name
\name:
.endm

/* The signals are at the stack pointer. */
.macro change_mask how
        mov x0, #\how
        mov x1, sp
        mov x2, #0
        mov x3, #8
        mov x8, #CALL_rt_sigprocmask
        svc #0
.endm

        .text
        .balign 4

/* The two after these keep every register but x16 and the flags. */
.macro save_all
        stp x0, x1, [sp, #-96]!
        stp x2, x3, [sp, #16]
        stp x4, x5, [sp, #32]
        stp x6, x7, [sp, #48]
        stp x8, x15, [sp, #64]
        stp x17, x30, [sp, #80]
.endm

.macro give_result
        mov x16, x0
        ldp x2, x3, [sp, #16]
        ldp x4, x5, [sp, #32]
        ldp x6, x7, [sp, #48]
        ldp x8, x15, [sp, #64]
        ldp x17, x30, [sp, #80]
        ldp x0, x1, [sp], #96
        ret
.endm

/* Makes the call that the block in x0 describes, and gives its result in x16. */
entry agent_call_cold
        save_all
        mov x15, x0
        ldp x16, x0, [x15, #AGENT_COLD_CALL]
        ldp x1, x2, [x15, #AGENT_COLD_CALL + 16]
        ldp x3, x4, [x15, #AGENT_COLD_CALL + 32]
        ldr x5, [x15, #AGENT_COLD_CALL + 48]
        blr x16
        give_result

/* Gives the thread's block in x16, or 0. x0 is its struct agent_process. */
entry agent_borrow_base
        save_all
        bl agent_find_block
        give_result

/* Ends a hit whose `deferred` is not 0. It waits for the supervisor to let the signals through. It runs on the
 * target's stack, as their handlers will. x0 is the block. */
entry agent_finish_hit
1:      yield
        ldr x1, [x0, #AGENT_DEFERRED]
        cbz x1, 2f
        ldr x1, [x0, #AGENT_ALIVE]
        ldr w1, [x1, #AGENT_PRESENT]
        tst w1, #AGENT_ALIVE_MASK
        b.ne 1b
        /* The supervisor has gone, so nothing else changes the word. */
        ldr x1, [x0, #AGENT_DEFERRED]
        str xzr, [x0, #AGENT_DEFERRED]
        str x1, [sp, #-16]!
        change_mask SIG_UNBLOCK
        add sp, sp, #16
2:      ret

/* arch/threads.h describes it. x17 is where to go on, and x16 the signal mask. No instruction changes a flag. */
entry agent_show_memory
        stp x16, x8, [sp, #-64]!
        stp x0, x1, [sp, #16]
        stp x2, x3, [sp, #32]
.irp dumpable, 1, 0
        mov x0, #PR_SET_DUMPABLE
        mov x1, #\dumpable
        mov x8, #CALL_prctl
        svc #0
.endr
        change_mask SIG_SETMASK
        ldp x2, x3, [sp, #32]
        ldp x0, x1, [sp, #16]
        ldp x16, x8, [sp], #64
        ret x17

/* The vDSO follows the C convention. */
entry agent_call_vdso
        stp x30, x9, [sp, #-80]!
        stp x10, x11, [sp, #16]
        stp x12, x13, [sp, #32]
        stp x14, x15, [sp, #48]
        str x18, [sp, #64]
        blr x2
        ldr x18, [sp, #64]
        ldp x14, x15, [sp, #48]
        ldp x12, x13, [sp, #32]
        ldp x10, x11, [sp, #16]
        ldp x30, x9, [sp], #80
        ret

        .section .note.GNU-stack, "", @progbits
