/* Functions that are also entered a few bytes past their start, each by an address that is made in another
 * way. Each is called 100 times at its start, and 100 times past it. */
#include <stdio.h>

#define FUNCTION(name, first)                                                                            \
    long name(long value);                                                                               \
    __asm__(".text; .p2align 4; .globl " #name "; .type " #name ", @function\n" #name ": .L" #name ":\n" \
            ".cfi_startproc\n" first "\nlea 1000(%rdi), %rax; ret; .cfi_endproc; .size " #name           \
            ", . - " #name)
/* Defines enter_NAME(), which runs `code`. */
#define ENTRY(name, code)                                                                                 \
    long enter_##name(long value);                                                                        \
    __asm__(".text; .p2align 8; .type enter_" #name ", @function; enter_" #name ": .cfi_startproc\n" code \
            "\n.cfi_endproc; .size enter_" #name ", . - enter_" #name "; .p2align 8")
#define CASE(name, code)              \
    FUNCTION(name, "add %edi, %edi"); \
    ENTRY(name, code)
#define DATA(text) "\n.pushsection .data; .p2align 3\n" text "\n.popsection"

CASE(side_lea, "lea .Lside_lea + 2(%rip), %rax; jmp *%rax");
CASE(side_return, "lea .Lside_return + 2(%rip), %rax; push %rax; ret");
CASE(side_sum, "lea .Lside_sum(%rip), %rdx; add $2, %rdx; push %rdx; ret");
CASE(side_pointer, "jmp *1f(%rip)" DATA("1: .quad side_pointer + 2"));
CASE(side_packed, "jmp *1f(%rip)" DATA(".byte 0; 1: .quad .Lside_packed + 2"));
CASE(side_distance, "lea 1f(%rip), %rdx; movslq (%rdx), %rax; add %rdx, %rax; jmp *%rax" DATA(
                        "1: .long .Lside_distance + 2 - ."));
#ifdef __PIC__
CASE(side_immediate, "jmp .Lside_immediate + 2");
CASE(side_pushed, "call .Lside_pushed + 2; ret");
#else
CASE(side_immediate, "mov $side_immediate + 2, %eax; jmp *%rax");
CASE(side_pushed, "push $side_pushed + 2; ret");
#endif
/* Nothing in the file has these two addresses. One has a symbol, and the other follows a nop. */
FUNCTION(side_symbol, "add %edi, %edi; .globl second_name; second_name:");
FUNCTION(side_nop, "nop");

static long enter_at(long (*function)(long), long offset, long value)
{
    volatile long hidden = offset;
    return ((long (*)(long))((char *)function + hidden))(value);
}

#define BOTH(name) (name(i) + 3 * enter_##name(i))

int main(void)
{
    long sum = 0;
    for (long i = 0; i < 100; i++)
        sum += BOTH(side_lea) + BOTH(side_return) + BOTH(side_sum) + BOTH(side_pointer) + BOTH(side_packed) +
               BOTH(side_distance) + BOTH(side_immediate) + BOTH(side_pushed) + side_symbol(i) +
               enter_at(side_symbol, 2, i) + side_nop(i) + enter_at(side_nop, 1, i);
    printf("%ld\n", sum);
    return 0;
}
