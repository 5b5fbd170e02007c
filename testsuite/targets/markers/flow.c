/* Markers in places that are awkward to patch. Each is counted by the program too, which prints the counts
 * and a checksum of its results. */
#include <errno.h>
#include <stdio.h>
#include <sys/sdt.h>

#include "../optimiser.h"

#define HIT(name)               \
    do {                        \
        name##_count++;         \
        STAP_PROBE(test, name); \
    } while (0)

static long table_count, label_count, loop_count, cold_count, call_count;
static volatile long sink;

static NOINLINE long jump_table(long kind, long value)
{
    switch (kind % 7) {
    case 0:
        HIT(table); /* fall through */
    case 1:
        value += 3;
        HIT(table); /* fall through */
    case 2:
        value ^= 5;
        break;
    case 3:
        HIT(table);
        return value;
    case 4:
        value *= 7;
        HIT(table); /* fall through */
    case 5:
        return value - 1;
    default:
        value = -value;
    }
    return value;
}

static NOINLINE long computed_goto(long kind)
{
    static void *const LABELS[] = {&&first, &&second, &&third};
    long value = kind;
    goto *LABELS[kind % 3];
first:
    HIT(label);
second:
    value++;
    HIT(label);
third:
    return value * 2;
}

static NOINLINE long tight_loop(long turns)
{
    loop_count += turns;
    STAP_PROBE(test, adjacent);
    STAP_PROBE(test, adjacent);
    while (turns--)
        STAP_PROBE(test, loop);
    return 1;
}

static NOINLINE __attribute__((cold)) void rarely(void)
{
    sink++;
}

static NOINLINE long with_cold_part(long value)
{
    if (value % 10 == 0) {
        rarely();
        HIT(cold);
        value += sink;
    }
    HIT(cold);
    return value;
}

static NOINLINE void touch(void)
{
    sink++;
}

static NOINLINE long between_calls(long value)
{
    call_count += (value & 1) * 2;
    if (value & 1) {
        touch();
        STAP_PROBE(test, call);
        touch();
        STAP_PROBE(test, call);
    }
    return value;
}

#ifdef __x86_64__
/* The carry, overflow and direction flags, the red zone, a vector register and errno all cross the marker. */
static NOINLINE long live_state(long value)
{
    unsigned long flags;
    errno = (int)value;
    __asm__ volatile(
        "sub $256, %%rsp\n"
        "mov %0, -8(%%rsp); mov %0, -128(%%rsp); movq %0, %%xmm0\n"
        "mov $0x80, %%al; add %%al, %%al; std\n" STAP_PROBE_ASM(
            test, state,
            0) "movq %%xmm0, %0; mov -8(%%rsp), %%rax; lea (%0,%%rax), %0; mov -128(%%rsp), %%rax\n"
               "lea (%0,%%rax), %0; pushf; pop %1; cld; add $256, %%rsp"
        : "+c"(value), "=d"(flags)
        :
        : "rax", "xmm0", "cc", "memory");
    return value + (long)(flags & 0xcd5) + errno;
}
#else
/* The flags, the word that Go keeps below the stack, a vector register and errno all cross the marker. */
static NOINLINE long live_state(long value)
{
    unsigned long flags;
    errno = (int)value;
    __asm__ volatile("str %0, [sp, -8]; fmov d0, %0; lsl %1, %0, 28; msr nzcv, %1\n" STAP_PROBE_ASM(
                         test, state, 0) "fmov %0, d0; ldr %1, [sp, -8]; add %0, %0, %1; mrs %1, nzcv"
                     : "+r"(value), "=&r"(flags)
                     :
                     : "v0", "cc", "memory");
    return value + (long)flags + errno;
}
#endif

void only_a_marker(void);

int main(void)
{
    unsigned long checksum = 0;
    for (long i = 0; i < 100; i++) {
        only_a_marker();
        checksum = checksum * 31 + (unsigned long)(jump_table(i, i) + computed_goto(i) + tight_loop(i % 5) +
                                                   with_cold_part(i) + between_calls(i) + live_state(i));
    }
    printf("checksum %lu\nadjacent 200\ncall %ld\ncold %ld\nlabel %ld\nlast 100\nloop %ld\nstate 100\ntable "
           "%ld\n",
           checksum, call_count, cold_count, label_count, loop_count, table_count);
    return 0;
}

/* Two bytes of code, at the very end of the section. */
NOINLINE void only_a_marker(void)
{
    STAP_PROBE(test, last);
}
