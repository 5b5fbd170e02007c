/* Functions that keep variables in the red zone, and have a marker on a five-byte nop. It prints their sums,
 * the last from a child. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../optimiser.h"

/* As <sys/sdt.h> writes a marker, but for the nop. Its operand is %rdx. */
#define MARKED_NOP(name)                                                                        \
    "990: .byte 0x0f, 0x1f, 0x44, 0, 0\n"                                                       \
    ".pushsection .note.stapsdt, \"\", @note\n .balign 4\n .long 8, 992f - 991f, 3\n"           \
    ".asciz \"stapsdt\"\n 991: .quad 990b, 0, 0\n .asciz \"nops\", \"" name "\", \"8@%%rdx\"\n" \
    "992: .balign 4\n .popsection\n"

#define LEAF(name, code)                                                     \
    APART static long name(void)                                             \
    {                                                                        \
        volatile long a = 1, b = 2, c = 3, d = 4;                            \
        __asm__ volatile("mov $7, %%edx\n" code ::: "rcx", "rdx", "memory"); \
        return a + b + c + d;                                                \
    }

LEAF(plain, MARKED_NOP("plain"))
LEAF(twice, MARKED_NOP("twice") ".byte 0x0f, 0x1f, 0x44, 0, 0\n")
LEAF(before_loop, "mov $3, %%ecx\n" MARKED_NOP("before_loop") "1: dec %%ecx\n jnz 1b\n")
LEAF(loop_head, "mov $3, %%ecx\n 1:" MARKED_NOP("loop_head") "dec %%ecx\n jnz 1b\n")
LEAF(between, "mov $3, %%ecx\n jmp 2f\n 2:" MARKED_NOP("between") "1: dec %%ecx\n jnz 1b\n")

static void print_sums(void)
{
    printf("%ld %ld %ld %ld %ld\n", plain(), twice(), before_loop(), loop_head(), between());
    fflush(stdout);
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        print_sums();
    if (!fork())
        print_sums();
    else
        wait(NULL);
}
