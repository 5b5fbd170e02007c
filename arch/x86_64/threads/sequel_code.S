/* Copied into targets. arch/threads.h says why. %rsp points to the frame that sequel_enter() made. */
#include "arch/x86_64/threads/layout.h"

#define SLOT(word) (8 * (word))(%rsp)

.macro load_arguments first
        .set word, \first
.irp register, rdi, rsi, rdx, r10, r8, r9
        mov SLOT(word), %\register
        .set word, word + 1
.endr
.endm

        .section .rodata
        .globl sequel_code, sequel_code_wait, sequel_code_leaving, sequel_code_end
sequel_code:
1:      syscall
        test %rax, %rax
        jle 2f
        add %rax, SLOT(SEQUEL_DONE)
2:      cmp SLOT(SEQUEL_EXPECTED), %rax
        jne 3f
4:      movq $SEQUEL_NO_RESULT, SLOT(SEQUEL_EXPECTED)
        load_arguments SEQUEL_SECOND
        mov SLOT(SEQUEL_NUMBER), %rax
        jmp 1b
sequel_code_wait:
        syscall
        test %rax, %rax
        jg 4b
        cmovz SLOT(SEQUEL_EXPECTED), %rax
3:      cmpq $0, SLOT(SEQUEL_DONE)
        cmovne SLOT(SEQUEL_DONE), %rax
        load_arguments SEQUEL_ORIGINAL
        /* A system call leaves the flags in %r11 and its return address in %rcx. A `ret` would upset a shadow stack. */
        mov SLOT(SEQUEL_FLAGS), %r11
        mov SLOT(SEQUEL_PC), %rcx
sequel_code_leaving:
        popfq
        lea SEQUEL_DEPTH - 8(%rsp), %rsp
        jmp *%rcx
sequel_code_end:

        .section .note.GNU-stack, "", @progbits
