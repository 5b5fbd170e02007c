/* Copied into targets. arch/threads.h says why. The stack holds what stub_frame_for() made.
 *
 * At a system call, ptrace can neither read nor change x7, so the stub looks after that itself. */
#include <asm/unistd.h>

#include "arch/arm64/threads/layout.h"

#define X7_SLOT [sp, #8 * (FRAME_X0 + 7)]

        .section .rodata
        .balign 4
        .globl stub_code, stub_function_entry, stub_function_exit, stub_code_end
stub_code:
1:      svc #0
        str x7, X7_SLOT
        mov x8, #__NR_rt_sigreturn
        svc #0
stub_function_entry:
        str x7, X7_SLOT
        blr x8
stub_function_exit:
        ldr x7, X7_SLOT
        mov x8, #__NR_getpid
        b 1b
stub_code_end:

        .section .note.GNU-stack, "", %progbits
