/* Code for the Description to read. Each instruction of interest has a marker, whose operands say what must be found there. */
        .arch armv8.5-a

        .macro note provider, name, text
990:    .pushsection .note.stapsdt, "", @note
        .balign 4
        .4byte 992f - 991f, 994f - 993f, 3
991:    .asciz "stapsdt"
992:    .balign 4
993:    .8byte 990b, 0, 0
        .asciz "\provider", "\name", "\text"
994:    .balign 4
        .popsection
        .endm

        .macro function name
        .type \name, %function
\name:  .cfi_startproc
        .endm

        .macro end name
        .cfi_endproc
        .size \name, . - \name
        .endm

        .macro push_frame
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        .endm

        .data
        .balign 4096
        .skip 0x128
variable:
        .skip 64
pointer:
        .8byte third_choice
        .text

/* ---- Operands: the assembler gets the same text ---- */

        .macro operand mnemonic, into, text
        note operand, \mnemonic, "8@\text"
        \mnemonic \into, \text
        .endm

        .irp text, x0, x7, x18, x30, fp, lr, xzr
        operand mov, x1, \text
        .endr
        .irp text, w0, w9, w30, wzr
        operand mov, w1, \text
        .endr
        operand mov, x1, sp
        .irp text, 0, 42, -7, #12, #-1, 0x1f, 3+4
        operand mov, x1, \text
        .endr
        operand fmov, d1, d0
        operand fmov, d1, d31
        operand fmov, s1, s17
        operand ldr, x1, "[x3]"
        operand ldr, x1, "[sp]"
        operand ldr, x1, "[sp, 120]"
        operand ldr, x1, "[sp,#8]"
        operand ldr, x1, "[x29, -24]"
        operand ldr, x1, "[x29, #-256]"
        operand ldr, x1, "[x30, 32760]"
        operand ldr, x1, "[x0, x12]"
        operand ldr, x1, "[sp, x30, lsl 3]"
        operand ldr, w1, "[x5, x12, lsl #2]"
        operand ldr, q1, "[x5, x2, lsl 4]"
        operand ldr, x1, "[x0, w1, sxtw 3]"
        operand ldr, x1, "[x0, w2, uxtw 3]"
        operand ldr, x1, "[x0, w2, sxtw]"
        operand ldrh, w1, "[x0, w20, uxtw #1]"
        operand ldr, x1, "[x0, x2, sxtx 3]"
        operand ldr, x1, "[x6, #:lo12:variable]"
        operand ldr, x1, "[x6, :lo12:variable+16]"

/* ---- Exits ---- */

        .macro exit kind
        note exit, \kind, ""
        .endm

        function leaf
        exit return
        ret
        end leaf

        function signed
        paciasp
        .cfi_negate_ra_state
        cbz x0, 1f
        exit return
        retaa
1:      tbz x1, 3, 2f
        exit return
        retab
2:      autiasp
        .cfi_negate_ra_state
        exit tail
        b leaf
        end signed

        function branches
        exit tail
        b.hi leaf
        exit tail
        cbnz w3, leaf
        exit tail
        tbz x9, 40, leaf
        exit loop
        cbz x2, branches
        bl leaf
        blr x2
        exit indirect
        braa x3, x4
        end branches

        function imports
        cbz x0, 1f
        exit tail
        b imported
1:      adrp x16, :got:by_word
        ldr x16, [x16, :got_lo12:by_word]
        exit indirect
        br x16
        end imports

        function calls
        bl imported
        adrp x1, :got:by_word
        ldr x1, [x1, :got_lo12:by_word]
        mov x0, 1
        blr x1
        brk 1
        end calls

        function tables
        cbz x1, 2f
        ldrb w0, [x1, w0, uxtw]
        adr x1, 1f
        add x0, x1, w0, sxtb 2
        br x0
1:      adr x10, 2f
        ldrb w11, [x9, x8]
        add x10, x10, x11, lsl 2
        br x10
2:      push_frame
        ldr x0, [x0]
        br x0
        end tables

        function constants
        ldr x0, 1f
        exit return
        ret
1:      ret
        b leaf
        end constants

        function with_detour
        b stub
rejoined:
        exit return
        ret
        end with_detour
stub:   ldr x0, [x0]
        b rejoined

/* As LLVM 14 describes it */
        function stale_rules
        push_frame
        bl leaf
        ldp x29, x30, [sp], 16
        cbz x0, 1f
        exit tail
        b leaf
1:      cbz x1, 2f
        exit indirect
        br x1
2:      exit return
        ret
        end stale_rules

        function split
        push_frame
        b split_cold
        end split

        function split_cold
        .cfi_def_cfa_offset 16
        brk 1
        end split_cold

        function outlined
        push_frame
        b shared_epilogue
        end outlined

        function shared_epilogue
        ldp x29, x30, [sp], 16
        ret
        end shared_epilogue

        function runs_on
        cmp x3, x2
        b.lo runs_on + 8
        nop
        end runs_on
        nop
        function run_into
        bti c
        ret
        end run_into

        function resolver
        adrp x0, leaf
        adrp x1, signed
        add x0, x0, :lo12:leaf
        add x1, x1, :lo12:signed
        csel x0, x0, x1, eq
        adrp x2, pointer
        ldr x2, [x2, :lo12:pointer]
        csel x0, x0, x2, lo
        ret
        end resolver

        function third_choice
        ret
        end third_choice

/* test_arm64_frames.c lists the same. */
        function conditions
        .irp test, eq, ne, hs, lo, mi, pl, vs, vc, hi, ls, ge, lt, gt, le, al, nv
        b.\test leaf
        .endr
        cbz x5, leaf
        cbnz x5, leaf
        cbz w5, leaf
        cbnz w5, leaf
        tbz x5, 63, leaf
        tbnz x5, 32, leaf
        tbnz w5, 0, leaf
        cbz xzr, leaf
        tbnz xzr, 1, leaf
        brk 1
        end conditions

/* ---- Results ---- */

        .macro caller name, use:vararg
        function \name
        ret
        end \name
        bl \name
        \use
        bl leaf
        .endm

        .macro overwrite
        mov w0, 1
        add x1, x0, 1
        .endm

        caller result_added, add x1, x2, x0
        caller result_tested, cbz w0, leaf
        caller result_stored, stp x1, x0, [sp]
        caller result_compared, fcmp d1, d0
        caller result_ignored, ldr x1, [x2, 8]
        caller result_overwritten, overwrite

/* ---- Frames, as compilers lay them out ---- */

        function frame_of_gcc
        paciasp
        .cfi_negate_ra_state
        stp x29, x30, [sp, -96]!
        .cfi_def_cfa_offset 96
        .cfi_offset x29, -96
        .cfi_offset x30, -88
        mov x29, sp
        bl leaf
        ldp x29, x30, [sp], 96
        .cfi_restore x30
        .cfi_restore x29
        .cfi_def_cfa_offset 0
        autiasp
        .cfi_negate_ra_state
        ret
        end frame_of_gcc

        function large_frame_of_gcc
        sub sp, sp, 5, lsl 12
        .cfi_def_cfa_offset 20480
        stp x29, x30, [sp, 16]
        .cfi_offset x29, -20464
        .cfi_offset x30, -20456
        add x29, sp, 16
        bl leaf
        brk 1
        end large_frame_of_gcc

        function frame_of_clang
        .cfi_b_key_frame
        pacibsp
        .cfi_negate_ra_state
        stp x29, x30, [sp, -32]!
        .cfi_def_cfa_offset 32
        .cfi_offset x29, -32
        .cfi_offset x30, -24
        mov x29, sp
        .cfi_def_cfa x29, 32
        sub sp, sp, 7, lsl 12
        bl leaf
        brk 1
        end frame_of_clang

        function frame_without_pointer
        str x29, [sp, -32]!
        .cfi_def_cfa_offset 32
        .cfi_offset x29, -32
        mov x29, 5
        stp x30, x19, [sp, 16]
        .cfi_offset x30, -16
        bl leaf
        brk 1
        end frame_without_pointer

        function outermost
        .cfi_undefined x30
        bl leaf
        b leaf
        end outermost

/* The vDSO has no rules for this. */
        nop
        .global __kernel_rt_sigreturn
__kernel_rt_sigreturn:
        mov x8, 139
        svc 0

        .section .note.GNU-stack, "", %progbits
