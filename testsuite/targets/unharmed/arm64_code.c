/* Functions that each start with another kind of instruction. Each line of input calls each ten times, and is
 * answered with a sum of what they give. With an argument, the program first takes that many MiB on both
 * sides of itself, but for one page if there is a second. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION(name, code)                                                      \
    long name(long value, long (*other)(long));                                   \
    __asm__(".text; .type " #name ", @function\n" #name ": .cfi_startproc\n" code \
            "\n.cfi_endproc; .size " #name ", . - " #name)
#define GUARDED 0x10 /* PROT_BTI */
#define ODD_OR_EVEN "; mov x0, 3; ret; 1: mov x0, 5; ret"
#define BTI_C "hint 34;"
#define SIGNED(code) "hint 25;" code "; hint 29; ret"

__asm__(".text; .p2align 12");
FUNCTION(kind_jump, "b 1f" ODD_OR_EVEN);
FUNCTION(kind_zero, "cbz x0, 1f" ODD_OR_EVEN);
FUNCTION(kind_bit, "tbnz x0, 0, 1f" ODD_OR_EVEN);
FUNCTION(kind_flags, "b.lt 1f" ODD_OR_EVEN);
FUNCTION(kind_address, "adr x0, 1f; ldr x0, [x0]; ret; 1: .quad 7");
FUNCTION(kind_span, "adrp x0, 1f; add x0, x0, :lo12:1f; ldr x0, [x0]; ret; 1: .quad 11");
FUNCTION(kind_literal, "ldr x0, 1f; ret; 1: .quad 0x1300000001");
FUNCTION(kind_signed, "ldrsw x0, 1f; ret; 1: .long -17");
FUNCTION(kind_vector, "ldr q0, 1f; mov x0, v0.d[1]; ret; 1: .quad 0, 19");
FUNCTION(kind_prefetch, "prfm pldl1keep, 1f; 1: ret");
FUNCTION(kind_through, "br x1");
FUNCTION(kind_return, "ret");
/* These two are entered with their way back in x2. */
FUNCTION(kind_call, "bl 1f; 2: ret x2; 1: adr x0, 2b; sub x0, x30, x0; ret");
FUNCTION(kind_link, "blr x30; ret x2");
FUNCTION(kind_pad, BTI_C "add x0, x0, 23; ret");
FUNCTION(kind_signing, SIGNED("add x0, x0, 29"));
FUNCTION(kind_two_pads, BTI_C SIGNED("add x0, x0, 31"));
FUNCTION(kind_loop, BTI_C "1: subs x0, x0, 1; b.gt 1b; ret");
FUNCTION(exclusive, BTI_C
         "1: ldxr x2, [x0]; .globl between; between: add x2, x2, 1; stxr w3, x2, [x0]; cbnz w3, 1b; ret");

FUNCTION(with_flags, BTI_C "cmp x0, 4; b kind_flags");
FUNCTION(with_call, BTI_C "mov x2, x30; b kind_call");
FUNCTION(with_link, BTI_C "mov x2, x30; mov x30, x1; b kind_link");

__asm__(".p2align 12");

static long triple(long value)
{
    return 3 * value;
}

static int take(char *place, long size)
{
    return mmap(place, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) !=
           MAP_FAILED;
}

static void take_room(long mebibytes, int leaves_page)
{
    const long step = 1 << 16;
    char *here = (char *)((long)triple & -step);
    for (long away = -(mebibytes << 20); away < mebibytes << 20; away += step)
        if (!take(here + away, step))
            for (long part = 0; part < step; part += getpagesize())
                take(here + away + part, getpagesize());
    if (leaves_page)
        munmap(here - (50 << 20), getpagesize());
}

int main(int count, char **arguments)
{
    /* Through a pointer, a call must find its landing pad. */
    long (*volatile padded[])(long, long (*)(long)) = {kind_pad,   kind_signing, kind_two_pads, kind_loop,
                                                       with_flags, with_call,    with_link};
    setvbuf(stdout, NULL, _IOLBF, 0);
    /* Debian's start-up code has no landing pads, so the loader guards nothing. It fails on a processor
     * without BTI. */
    (void)mprotect((void *)((long)kind_jump & -4096), 4096, PROT_READ | PROT_EXEC | GUARDED);
    if (count > 1)
        take_room(atol(arguments[1]), count > 2);
    puts("ready");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        unsigned long sum = 0;
        for (long i = 0; i < 10; i++) {
#define ADD(function) sum = sum * 31 + (unsigned long)function(i, triple)
            ADD(kind_jump), ADD(kind_zero), ADD(kind_bit), ADD(kind_address), ADD(kind_span),
                ADD(kind_literal), ADD(kind_signed);
            ADD(kind_vector), ADD(kind_prefetch), ADD(kind_through), ADD(kind_return);
            for (size_t j = 0; j < sizeof padded / sizeof *padded; j++)
                ADD(padded[j]);
            exclusive((long)&sum, NULL);
        }
        printf("%lu\n", sum);
    }
    puts("unharmed");
    return 0;
}
