/* Copied into targets. arch/threads.h says why. sp points to the frame that sequel_enter() made. */
#include "arch/arm64/threads/layout.h"

#define SLOT(word) [sp, #8 * (word)]

        .section .rodata
        .balign 4
        .globl sequel_code, sequel_code_wait, sequel_code_leaving, sequel_code_end
sequel_code:
1:      svc #0
        ldp x1, x2, SLOT(SEQUEL_DONE)
        bic x3, x0, x0, asr #63
        add x1, x1, x3
        str x1, SLOT(SEQUEL_DONE)
        cmp x0, x2
        b.ne 3f
2:      mov x0, #SEQUEL_NO_RESULT
        str x0, SLOT(SEQUEL_EXPECTED)
        ldp x0, x1, SLOT(SEQUEL_SECOND)
        ldp x2, x3, SLOT(SEQUEL_SECOND + 2)
        ldp x4, x5, SLOT(SEQUEL_SECOND + 4)
        ldr x8, SLOT(SEQUEL_NUMBER)
        b 1b
sequel_code_wait:
        svc #0
        ldp x1, x2, SLOT(SEQUEL_DONE)
        cmp x0, #0
        b.gt 2b
        csel x0, x2, x0, eq
3:      cmp x1, #0
        csel x0, x1, x0, ne
        ldr x17, SLOT(SEQUEL_FLAGS)
        msr nzcv, x17
        ldp x1, x2, SLOT(SEQUEL_ORIGINAL + 1)
        ldp x3, x4, SLOT(SEQUEL_ORIGINAL + 3)
        ldr x5, SLOT(SEQUEL_ORIGINAL + 5)
        ldr x8, SLOT(SEQUEL_NUMBER)
        ldr x17, SLOT(SEQUEL_PC)
sequel_code_leaving:
        add sp, sp, #SEQUEL_DEPTH
        ret x17
sequel_code_end:

        .section .note.GNU-stack, "", %progbits
