/* Fires markers where every register, or a flag, holds something that is needed afterwards. Prints what it
 * finds there. */
#include <stdio.h>
#include <sys/sdt.h>

#include "../optimiser.h"

#ifdef __x86_64__
#define REGISTERS "rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15"
/* clang-format off */
#define OPERANDS 8@%rbx 8@%rsi
/* clang-format on */

/* What lies between the marker and the reading of the carry flag leaves that flag alone. */
#define CARRY(name, between)                                                                     \
    static NOINLINE int name(int bit)                                                            \
    {                                                                                            \
        __asm__ volatile("lea -128(%%rsp), %%rsp; xor %%ecx, %%ecx; bt $0, %0\n" STAP_PROBE_ASM( \
                             test, flag, 0) between "; setc %b0; lea 128(%%rsp), %%rsp"          \
                         : "+a"(bit)                                                             \
                         :                                                                       \
                         : "rcx", "rdx", "cc");                                                  \
        return bit;                                                                              \
    }

CARRY(after_increment, "inc %%edx")
CARRY(after_empty_shift, "shl %%cl, %%edx")
CARRY(after_jump, "mov $1, %%edx; jmp 1f; xor %%edx, %%edx; 1:")
CARRY(after_branch, "inc %%ecx; jnz 1f; xor %%edx, %%edx; 1:")
CARRY(after_call, "mov $1, %%edx; call 1f; jmp 2f; 1: ret; 2:")
CARRY(after_copy, "pushf; xor %%edx, %%edx; popf")
CARRY(after_sum, "mov $-1, %%edx; adc $0, %%edx")

long values[15];
void cycle_registers(void);

/* The marker's operands are a key, and an address that may be bad. */
__asm__(".text; .globl cycle_registers; .type cycle_registers, @function; cycle_registers: .cfi_startproc\n"
        ".irp name, " REGISTERS "; push %\\name; .endr\n"
        ".set place, 0; .irp name, " REGISTERS
        "; mov values + place(%rip), %\\name; .set place, place + 8; .endr\n" STAP_PROBE_ASM(
            test, registers, OPERANDS) ".set place, 0; .irp name, " REGISTERS
                                       "; mov %\\name, values + place(%rip); .set place, place + 8; .endr\n"
                                       "xor %eax, %eax\n"
                                       ".irp name, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, "
                                       "rcx, rbx, rax; pop %\\name; .endr\n"
                                       "ret; .cfi_endproc; .size cycle_registers, . - cycle_registers");
#else
/* What lies between the marker and the reading of the carry flag leaves that flag alone. */
#define CARRY(name, between)                                                                   \
    static NOINLINE int name(int bit)                                                          \
    {                                                                                          \
        __asm__ volatile("cmp %w0, 1\n" STAP_PROBE_ASM(test, flag, 0) between "; cset %w0, cs" \
                         : "+r"(bit)                                                           \
                         :                                                                     \
                         : "x1", "v0", "cc");                                                  \
        return bit;                                                                            \
    }

CARRY(after_increment, "add x1, x1, 1")
CARRY(after_empty_shift, "lsl x1, x1, x1")
CARRY(after_jump, "b 1f; cmp x1, x1; 1:")
CARRY(after_branch, "cbz xzr, 1f; cmp x1, x1; 1:")
CARRY(after_call, "fmov d0, x1")
CARRY(after_copy, "mrs x1, nzcv; cmp x1, x1; msr nzcv, x1")
CARRY(after_sum, "mov x1, -1; adcs x1, x1, xzr")

#define REGISTERS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"
#define KEPT "19,20,21,22,23,24,25,26,27,28,29,30"
/* clang-format off */
#define OPERANDS 8@x1 8@x4
/* clang-format on */

long values[31];
void cycle_registers(void);

/* The marker's operands are a key, and an address that may be bad. */
__asm__(".text; .globl cycle_registers; .type cycle_registers, @function; cycle_registers: .cfi_startproc\n"
        "sub sp, sp, 512; .irp n, " KEPT "; str x\\n, [sp, 256 + 8 * \\n]; .endr\n"
        "adrp x30, values; add x30, x30, :lo12:values\n"
        ".irp n, " REGISTERS "; ldr x\\n, [x30, 8 * \\n]; .endr\n" STAP_PROBE_ASM(
            test, registers,
            OPERANDS) ".irp n, " REGISTERS "; str x\\n, [sp, 8 * \\n]; .endr\n"
                      "adrp x1, values; add x1, x1, :lo12:values\n"
                      ".irp n, " REGISTERS "; ldr x0, [sp, 8 * \\n]; str x0, [x1, 8 * \\n]; .endr\n"
                      ".irp n, " KEPT "; ldr x\\n, [sp, 256 + 8 * \\n]; .endr\n"
                      "add sp, sp, 512; ret; .cfi_endproc; .size cycle_registers, . - cycle_registers");
#endif

int main(void)
{
    enum {
        COUNT = sizeof values / sizeof *values
    };
    static const char *const ADDRESSES[] = {"text", NULL, (const char *)0x10000};
    int changed = 0;
    for (long turn = 0; turn < 300; turn++) {
        long wanted[COUNT];
        for (long i = 0; i < COUNT; i++)
            values[i] = wanted[i] = i == 4 ? (long)ADDRESSES[turn % 3] : i << 56 | turn % 100;
        cycle_registers();
        for (int i = 0; i < COUNT; i++)
            changed += values[i] != wanted[i];
    }
    printf("%d changed\n", changed);
    for (int bit = 0; bit < 2; bit++)
        printf("%d%d%d%d%d%d%d\n", after_increment(bit), after_empty_shift(bit), after_jump(bit),
               after_branch(bit), after_call(bit), after_copy(bit), after_sum(bit));
    return 0;
}
