/* Functions that leave no room for a jump, in assembly so that no compiler can make any.
 *
 * Each of two_N, three_N and four_N has that many bytes, and they lie in long runs with no padding. The ones
 * called one_N are a bare `ret`. Each line of input calls every function 10 times, and prints a checksum. */
#include <stdio.h>
#include <sys/syscall.h>

__asm__(
    ".text\n"
    ".macro function name, code:vararg\n"
    ".type \\name, @function; \\name: .cfi_startproc; \\code; ret; .cfi_endproc; .size \\name, . - \\name\n"
    ".pushsection .data; .quad \\name; .popsection\n"
    ".endm\n"
    ".macro numbered prefix, code:vararg; function \\prefix\\()_\\@, \\code\n.endm\n"
    ".pushsection .data; .p2align 3; functions: .popsection\n"
    ".rept 40; numbered one; .endr\n"
    ".macro run prefix, code:vararg\n"
    ".rept 150; numbered \\prefix, \\code; .endr\n"
    "function single_among_\\prefix\n"
    ".rept 10; numbered \\prefix, \\code; .endr\n"
    "function after_\\prefix, mov $1, %eax\n"
    ".endm\n"
    "run four, lea 3(%rdi), %eax\n"
    "run three, mov %edi, %eax\n"
    "run two, cwtl\n"

    /* Instructions that cannot simply be copied */
    ".macro start name; .type \\name, @function; \\name:\n.endm\n"
    ".macro end name; .size \\name, . - \\name\n.endm\n"
    "function by_rcx, call set_rcx\n"
    "set_rcx: mov %edi, %ecx; and $1, %ecx; mov %edi, %eax\n"
    "start odd_branch; jrcxz 1f; inc %eax; 1: ret; end odd_branch\n"
    "function by_stack, call push_callee\n"
    "push_callee: lea by_rcx(%rip), %rax; push %rax\n"
    "start odd_call; call *(%rsp); pop %rcx; ret; end odd_call\n"
    "function by_kernel, call load_number\n"
    "load_number: mov $24, %eax\n" /* sched_yield */
    "start odd_system_call; syscall; ret; end odd_system_call\n"
    /* What follows its first instruction is none, and cannot change. These bytes send a jump above the heap.
     */
    "function by_data, call odd_data\n"
    "start odd_data; jmp 1f; .byte 0x60, 0x61, 0x60; 1: lea 9(%rdi), %eax; ret; end odd_data\n"
    ".pushsection .data; .quad 0; .popsection\n");

_Static_assert(SYS_sched_yield == 24, "the assembly says so");

extern const void *const functions[];

static unsigned call(const void *function, unsigned argument)
{
    unsigned result = 7;
    __asm__ volatile("sub $128, %%rsp; call *%2; add $128, %%rsp"
                     : "+a"(result)
                     : "D"(argument), "r"(function)
                     : "rcx", "r11", "cc");
    return result;
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        unsigned checksum = 0;
        for (unsigned round = 0; round < 10; round++)
            for (const void *const *function = functions; *function; function++)
                checksum = checksum * 31 + call(*function, round);
        printf("%u\n", checksum);
    }
    puts("unharmed");
    return 0;
}
