/* What the registers say of a call, at a function's entry or exit. */
#include "runtime/core/core.h"

/* Bits 1 to 3 of an instruction's condition choose one of eight tests, and bit 0 negates it. */
bool branch_is_taken(const uint64_t *registers, uint64_t condition)
{
    if (!(condition & CONDITIONAL))
        return true;
    uint64_t flags = registers[SAVED_FLAGS];
    uint64_t carry = flags & 1;
    uint64_t parity = flags >> 2 & 1;
    uint64_t zero = flags >> 6 & 1;
    uint64_t sign = flags >> 7 & 1;
    uint64_t overflow = flags >> 11 & 1;
    uint64_t less = sign ^ overflow;
    uint64_t tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 |
                     less << 6 | (less | zero) << 7;
    return (tests >> (condition >> 1 & 7) ^ condition) & 1;
}

HOT uint64_t call_kept_registers(const uint64_t *registers)
{
    _Static_assert(SAVED_R15 == 0 && SAVED_RBX == 5, "the kernel saves those first");
    uint64_t hash = 0;
#pragma clang loop unroll(full)
    for (uint64_t i = SAVED_R15; i <= SAVED_RBX; i++)
        hash = hash * 0x3c6ef35f + registers[i];
    return hash;
}

HOT uint64_t call_return_address(struct context *context)
{
    uint64_t *word = &hit_of(context)->fetched;
    return platform_read(context, SPACE_USER, word, context_registers(context)[SAVED_RSP], sizeof *word)
               ? *word
               : 0;
}
