/* Markers with no free window, in assembly so that no compiler can make room. Each function is called 1000
 * times, and fires test:cramped as often as the program prints. */
#include <stdio.h>
#include <sys/sdt.h>

#define MARKER STAP_PROBE_ASM(test, cramped, )
#define FUNCTION(name, code)                                                      \
    long name(long value);                                                        \
    __asm__(".text\n.type " #name ", @function\n" #name ": .cfi_startproc\n" code \
            "\n.cfi_endproc\n.size " #name ", . - " #name)

/* A jump table leads both to the marker's one byte and to the byte after it. The flags and the red zone cross
 * the jump. */
FUNCTION(between_cases, "mov %edi, %eax; and $1, %edi; mov %rax, -8(%rsp); lea 3f(%rip), %rdx\n"
                        "movslq (%rdx,%rdi,4), %rcx; add %rdx, %rcx; stc; jmp *%rcx\n"
                        "1:" MARKER "2: adc -8(%rsp), %rax; ret\n"
                        ".pushsection .rodata; 3: .long 1b - 3b, 2b - 3b, 0x7fffffff; .popsection");

/* Nearly every instruction is the target of a short branch, and no padding is near. */
FUNCTION(all_branches,
         "mov %edi, %eax; and $3, %edi; jz 1f; 6: dec %edi; 7: jz 2f; 8: dec %edi; 9: jz 3f; 10: jmp 4f\n"
         "1:" MARKER "2: inc %eax; 3: inc %eax\n"
         "4: jo 6b; 11: jo 7b; 12: jo 8b; 13: jo 9b; 14: jo 10b; 15: jo 11b; 16: jo 12b\n"
         "17: jo 13b; 18: jo 14b; 19: jo 15b; jo 16b; jo 17b; jo 18b; jo 19b; ret");

/* Its neighbour jumps to just behind the marker. */
FUNCTION(shared_tail, "mov %rdi, %rax\n" MARKER ".Ltail: inc %eax; add $1000, %eax; add $1000, %eax; ret");
FUNCTION(neighbour, "lea 7(%rdi), %eax; jmp .Ltail");

/* The marker lies between a call through a register and a return. */
FUNCTION(after_call, "push %rax; lea neighbour(%rip), %rax; call *%rax\n" MARKER "pop %rcx; ret");
FUNCTION(last, "mov %rdi, %rax; ret");

int main(void)
{
    unsigned long checksum = 0;
    for (long i = 0; i < 1000; i++)
        checksum = checksum * 31 + (unsigned long)(between_cases(i) + all_branches(i) + shared_tail(i) +
                                                   neighbour(i) + after_call(i) + last(i));
    printf("checksum %lu\ncramped %d\n", checksum, 500 + 250 + 1000 + 1000);
    return 0;
}
