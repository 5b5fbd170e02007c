/* What the registers say of a call, at a function's entry or exit. */
#include "runtime/core/core.h"

/* Bits 1 to 3 of an instruction's condition choose one of eight tests. */
static inline uint64_t test_flags(uint64_t pstate, uint64_t number)
{
    uint64_t negative = pstate >> 31 & 1;
    uint64_t zero = pstate >> 30 & 1;
    uint64_t carry = pstate >> 29 & 1;
    uint64_t overflow = pstate >> 28 & 1;
    uint64_t at_least = negative ^ overflow ^ 1;
    uint64_t tests = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & ~zero) << 4 |
                     at_least << 5 | (at_least & ~zero) << 6 | 1 << 7;
    return tests >> (number & 7) & 1;
}

bool branch_is_taken(const uint64_t *registers, uint64_t condition)
{
    uint64_t test = condition >> CONDITION_TEST_SHIFT & CONDITION_TEST_MASK;
    uint64_t detail = condition >> CONDITION_DETAIL_SHIFT & CONDITION_DETAIL_MASK;
    if (test == TEST_NOTHING)
        return true;
    uint64_t value = registers[condition >> CONDITION_REGISTER_SHIFT & CONDITION_REGISTER_MASK];
    uint64_t holds = test == TEST_FLAGS  ? test_flags(registers[SAVED_PSTATE], detail)
                     : test == TEST_ZERO ? value << detail == 0
                                         : ~value >> detail;
    return (holds ^ condition) & CONDITION_IS_NEGATED;
}

/* x30 is left out, as it is the return address, and may be signed at an exit. */
HOT uint64_t call_kept_registers(const uint64_t *registers)
{
    uint64_t hash = 0;
#pragma clang loop unroll(full)
    for (uint64_t i = SAVED_X19; i <= SAVED_X29; i++)
        hash = hash * 0x3c6ef35f + registers[i];
    return hash;
}

HOT uint64_t call_return_address(struct context *context)
{
    return WITHOUT_SIGNATURE(context_registers(context)[SAVED_X30]);
}
