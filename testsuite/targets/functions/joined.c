/* Functions whose calls end in code that is not plainly theirs. Each is called 10 times, with 0 to 9, and the
 * sums of their results are printed. x86-64 only. */
#include <stdio.h>

#define FUNCTION(name, code)                                                                          \
    long name(long value);                                                                            \
    __asm__(".text; .globl " #name "; .type " #name ", @function\n" #name ":\n" code "\n.size " #name \
            ", . - " #name)
#define RULES(code) ".cfi_startproc\n" code "\n.cfi_endproc"
#define PUSH "push %rbx; .cfi_def_cfa_offset 16\n"
#define POP "pop %rbx; .cfi_def_cfa_offset 8\n"
/* As a compiler makes it, once its name has been stripped. */
#define COLD(code) __asm__(".section .text.unlikely\n" RULES(code) "\n.text")

FUNCTION(end_in_cold, RULES(PUSH "test $1, %dil; jnz .Lcold; mov %rdi, %rax\n" POP "ret"));
COLD(".cfi_def_cfa_offset 16\n.Lcold: lea 100(%rdi), %rax\n" POP "ret");

FUNCTION(end_after_cold, RULES("test $1, %dil; jnz .Laside\n.Lback: mov %rdi, %rax; ret; .skip 8, 0x90"));
COLD(".Laside: add $200, %rdi; jmp .Lback");

FUNCTION(end_with_frame, RULES(PUSH "mov $300, %ebx; jmp .Lframed"));
FUNCTION(end_of_framed, RULES(PUSH "mov $400, %ebx\n.Lframed: lea (%rdi, %rbx), %rax\n" POP "ret"));

FUNCTION(end_without_rules, "push %rbx; mov $500, %ebx; jmp .Lunruled");
FUNCTION(end_of_unruled, "push %rbx; mov $600, %ebx\n.Lunruled: lea (%rdi, %rbx), %rax; pop %rbx; ret");

__asm__(".globl unbounded; .type unbounded, @function; unbounded: ret");

#define SHOW(function)                            \
    do {                                          \
        long sum = 0;                             \
        for (long value = 0; value < 10; value++) \
            sum += function(value);               \
        printf(#function " 10 %ld\n", sum);       \
    } while (0)

int main(void)
{
    SHOW(end_after_cold);
    SHOW(end_in_cold);
    SHOW(end_of_framed);
    SHOW(end_of_unruled);
    SHOW(end_with_frame);
    SHOW(end_without_rules);
    return 0;
}
