/* Fires markers whose operands take every form, and prints the value that each should have. */
#include <stdint.h>
#include <stdio.h>
#include <sys/sdt.h>

#include "../marker_text.h"

/* Otherwise gcc's operands on arm64 name a label that the file does not keep. */
#if defined __aarch64__ && !defined __clang__
#pragma GCC optimize("no-section-anchors")
#endif

#define LIMITS(type, low, high)                         \
    do {                                                \
        static volatile type stored[] = {low, high};    \
        type loaded = stored[0];                        \
        STAP_PROBE1(test, value, (type)(low));          \
        STAP_PROBE1(test, value, (type)(high));         \
        STAP_PROBE1(test, value, loaded);               \
        STAP_PROBE1(test, value, stored[1]);            \
        for (int i = 0; i < 4; i++)                     \
            printf("%lld\n", (long long)stored[i % 2]); \
        loaded = stored[0] = (type) - 1;                \
        STAP_PROBE1(test, value, (type) - 1);           \
        STAP_PROBE1(test, value, loaded);               \
        STAP_PROBE1(test, value, stored[0]);            \
        for (int i = 0; i < 3; i++)                     \
            printf("%lld\n", (long long)loaded);        \
    } while (0)

/* The compiler would not choose these forms on demand. */
#ifdef __x86_64__
#define FORM(setup, operand, expected)                                               \
    do {                                                                             \
        __asm__ volatile("sub $256, %%rsp\n" setup                                   \
                         "\n" STAP_PROBE_ASM(test, value, operand) "add $256, %%rsp" \
                         :                                                           \
                         : "S"(table)                                                \
                         : "rax", "rcx", "xmm1", "memory", "cc");                    \
        printf("%lld\n", (long long)(expected));                                     \
    } while (0)
#else
#define FORM(setup, operand, expected)                                                    \
    do {                                                                                  \
        __asm__ volatile("sub sp, sp, 256; mov x1, %0\n" setup                            \
                         "\n" MARKER_WITH_TEXT(test, value, 0, operand) "add sp, sp, 256" \
                         :                                                                \
                         : "r"(table)                                                     \
                         : "x0", "x1", "x15", "x16", "x17", "x30", "v1", "memory", "cc"); \
        printf("%lld\n", (long long)(expected));                                          \
    } while (0)
#endif

int32_t table[] = {11, -22, 33, -44};

int main(void)
{
    LIMITS(int8_t, INT8_MIN, INT8_MAX);
    LIMITS(uint8_t, 0, UINT8_MAX);
    LIMITS(int16_t, INT16_MIN, INT16_MAX);
    LIMITS(uint16_t, 0, UINT16_MAX);
    LIMITS(int32_t, INT32_MIN, INT32_MAX);
    LIMITS(uint32_t, 0, UINT32_MAX);
    LIMITS(int64_t, INT64_MIN, INT64_MAX);
    LIMITS(uint64_t, 0, UINT64_MAX);
    /* clang-format off */
#ifdef __x86_64__
    FORM("movq $77, (%%rsp)", 8@(%%rsp), 77);
    FORM("movq $78, -16(%%rsp)", 8@-16(%%rsp), 78);
    FORM("mov $2, %%eax", -4@-4(%%rsi,%%rax,8), -44);
    FORM("", -4@table+4(%%rip), -22);
    FORM("", -4@8+table(%%rip), 33);
    FORM("", -4@$-1, -1);
    FORM("mov $0x1281ff, %%eax", 1@%%ah, 0x81);
    FORM("mov $0x1281ff, %%ecx", -1@%%ch, -0x7f);
    FORM("mov $-5, %%rax; movq %%rax, %%xmm1; xor %%eax, %%eax", 8@%%xmm1, -5);
    FORM("mov $0x4000000000000000, %%rax", 8f@%%rax, 0x4000000000000000);
    FORM("mov $-5, %%rax", 4@%%eax, 0xfffffffb);
#else
    FORM("mov x0, 77; str x0, [sp]", "8@[sp]", 77);
    FORM("mov x0, 78; str x0, [sp, 120]", "8@[sp, 120]", 78);
    FORM("mov x0, 3", "-4@[x1, x0, lsl 2]", -44);
    FORM("add x16, x1, 8; mov w17, -1", "-4@[x16, w17, sxtw 2]", -22);
    FORM("adrp x30, table", "-4@[x30, #:lo12:table+8]", 33);
    FORM("", "-4@-1", -1);
    FORM("mov x15, 0x1281", "1@x15", 0x81);
    FORM("mov x16, 0x1281", "-1@x16", -0x7f);
    FORM("mov x0, -5; fmov d1, x0; mov x0, 0", "8@v1", -5);
    FORM("mov x17, 0x4000000000000000", "8f@x17", 0x4000000000000000);
    FORM("mov x30, -5", "4@x30", 0xfffffffb);
#endif
    /* clang-format on */
    STAP_PROBE12(test, twelve, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    return 0;
}
