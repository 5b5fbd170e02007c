/* Fires markers whose operands take every form, and prints the value that each should have. */
#include <stdint.h>
#include <stdio.h>
#include <sys/sdt.h>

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
#define FORM(setup, operand, expected)                                               \
    do {                                                                             \
        __asm__ volatile("sub $256, %%rsp\n" setup                                   \
                         "\n" STAP_PROBE_ASM(test, value, operand) "add $256, %%rsp" \
                         :                                                           \
                         : "S"(table)                                                \
                         : "rax", "rcx", "xmm1", "memory", "cc");                    \
        printf("%lld\n", (long long)(expected));                                     \
    } while (0)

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
    /* clang-format on */
    STAP_PROBE12(test, twelve, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    return 0;
}
