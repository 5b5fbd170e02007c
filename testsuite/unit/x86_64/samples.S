/* Code for test_relocation.c to move. */

#define FUNCTION(name) .text; .p2align 4; .globl name, name##_end; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; name##_end: .size name, . - name
/* What the trampoline for a site at the start of `name` must be, if it is put here. */
#define MOVED(name) .section .rodata; .globl name##_moved, name##_moved_end; name##_moved:
#define MOVED_END(name) name##_moved_end:

    .data
number: .quad 1000
scratch: .quad 0
pointer: .quad own_caller

/* ---- Bytes in, bytes out ---- */

FUNCTION(plain)
    push %rbx
    mov %rdi, %rbx
    inc %rbx
1:  pop %rbx
    ret
END(plain)
MOVED(plain)
    push %rbx
    mov %rdi, %rbx
    inc %rbx
    jmp 1b
MOVED_END(plain)

FUNCTION(relative_load)
    mov number(%rip), %rax
1:  ret
END(relative_load)
MOVED(relative_load)
    mov number(%rip), %rax
    jmp 1b
MOVED_END(relative_load)

/* The distance counts from the end of the instruction, and not from its own. */
FUNCTION(relative_store)
    movl $7, scratch(%rip)
1:  ret
END(relative_store)
MOVED(relative_store)
    movl $7, scratch(%rip)
    jmp 1b
MOVED_END(relative_store)

FUNCTION(short_branch)
    test %rdi, %rdi
    js 2f
1:  neg %rdi
2:  ret
END(short_branch)
MOVED(short_branch)
    test %rdi, %rdi
    js 2b
    jmp 1b
MOVED_END(short_branch)

FUNCTION(short_jump)
    mov %rdi, %rax
    jmp 1f
    int3
1:  ret
END(short_jump)
MOVED(short_jump)
    mov %rdi, %rax
    jmp 1b
MOVED_END(short_jump)

/* ---- Functions of one number from 0 to 7, which must give the same answers when patched ---- */

/* Returns its return address. */
FUNCTION(own_caller)
    mov (%rsp), %rax
    ret
END(own_caller)

FUNCTION(relative_operands)
    movq $5, scratch(%rip)
    add %rdi, scratch(%rip)
    imul $3, scratch(%rip), %rax
    lea number(%rip), %rdx
    add (%rdx), %rax
    ret
END(relative_operands)

FUNCTION(live_flags)
    movabs $0x7ffffffffffffffc, %rax
    add %rdi, %rax
    seto %dl
    sets %dh
    setp %cl
    cmp $3, %rdi
    mov $0, %eax
    sete %ch
    adc $0, %eax
    shl $16, %rax
    mov %dx, %ax
    shl $16, %rax
    mov %cx, %ax
    ret
END(live_flags)

FUNCTION(red_zone)
    mov %rdi, -8(%rsp)
    movq $100, -128(%rsp)
    mov -8(%rsp), %rax
    add -128(%rsp), %rax
    ret
END(red_zone)

FUNCTION(short_loop)
    xor %eax, %eax
1:  add %edi, %eax
    dec %edi
    jns 1b
    add $1000, %eax
    ret
END(short_loop)

FUNCTION(long_branch_into_a_window)
    xor %eax, %eax
    test $1, %edi
    {disp32} jnz 1f
    call own_caller
    inc %eax
1:  inc %eax
    add $1000, %eax
    ret
END(long_branch_into_a_window)

FUNCTION(calls)
    call own_caller
    mov %rax, %rdx
    call *pointer(%rip)
    add %rax, %rdx
    lea own_caller(%rip), %rcx
    call *%rcx
    lea (%rax, %rdx, 2), %rax
    add %rdi, %rax
    ret
END(calls)

FUNCTION(tail_call)
    test $1, %edi
    jnz red_zone
    jmp short_loop
END(tail_call)

/* A return address lies on each side of the middle call, which has room only for a short jump. */
FUNCTION(crowded_calls)
    lea own_caller(%rip), %rcx
    call *%rcx
    call *%rcx
    call *%rcx
    add %rdi, %rax
    add $1000, %rax
    ret
END(crowded_calls)

/* Each case falls into the next, and some are one byte long. */
FUNCTION(jump_table)
    mov $0x8080, %eax
    and $3, %edi
    lea 9f(%rip), %rdx
    movslq (%rdx, %rdi, 4), %rcx
    add %rdx, %rcx
    jmp *%rcx
1:  inc %eax
2:  cwtl
3:  cltq
4:  add $1000, %rax
    ret
END(jump_table)
    .section .rodata
    .p2align 2
9:  .long 1b - 9b, 2b - 9b, 3b - 9b, 4b - 9b

/* jrcxz has no long form, so it moves only if it is the site. */
FUNCTION(pinned)
    mov $1000, %eax
    mov %rdi, %rcx
    add $0, %rcx
    jrcxz 1f
    add $1000, %eax
1:  add $1000, %eax
    ret
END(pinned)

/* ---- The test's own helpers ---- */

/* call_stepping(number, function): with a SIGTRAP before each instruction. */
FUNCTION(call_stepping)
    pushf
    pushf
    orq $0x100, (%rsp)
    popf
    call *%rsi
    popf
    ret
END(call_stepping)

/* A handler, which spoils all that one may: %rax and the flags. */
FUNCTION(count_hit)
    incq hit_count(%rip)
    xor %eax, %eax
    ret
END(count_hit)

    .section .note.GNU-stack, "", @progbits
