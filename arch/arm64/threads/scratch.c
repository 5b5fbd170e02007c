/* No call or return keeps x17, since a linker may put code between functions that uses it. So it is free
 * where every path comes to one of those before any instruction that names it. */
#include <sys/ptrace.h>

#include "arch/arm64/instruction.h"
#include "arch/arm64/threads/layout.h"

enum {
    MOST_STEPS = 256,
    /* Where an instruction can have a register's number */
    FIRST = 1 << 0,
    SECOND = 1 << 5,
    THIRD = 1 << 16,
    FOURTH = 1 << 10,
};

static uint32_t register_fields(const struct instruction *instruction)
{
    static const struct {
        uint32_t mask, value, fields;
    } CLASSES[] = {
        {0xfc000000, 0x14000000, 0},                       /* b */
        {0xff000000, 0x54000000, 0},                       /* b.cond */
        {0x7c000000, 0x34000000, FIRST},                   /* cbz and tbz */
        {0x1f000000, 0x10000000, FIRST},                   /* adr */
        {0x1f800000, 0x12800000, FIRST},                   /* moves of 16 bits */
        {0x1f800000, 0x13800000, FIRST | SECOND | THIRD},  /* extr */
        {0x1c000000, 0x10000000, FIRST | SECOND},          /* the others with an immediate */
        {0x3b000000, 0x39000000, FIRST | SECOND},          /* loads and stores at an offset */
        {0x3a000000, 0x28000000, FIRST | SECOND | FOURTH}, /* of pairs */
        {0x1e000000, 0x0a000000, FIRST | SECOND | THIRD},  /* sums and logic */
    };
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++)
        if ((instruction->word & CLASSES[i].mask) == CLASSES[i].value)
            return CLASSES[i].fields;
    return instruction->kind == INSTRUCTION_CALL ? 0 : FIRST | SECOND | THIRD | FOURTH;
}

static bool names_scratch(const struct instruction *instruction)
{
    uint32_t fields = register_fields(instruction);
    for (unsigned shift = 0; fields >> shift; shift++)
        if (fields >> shift & 1 && bits_of(instruction->word, shift, 5) == SAVED_X17)
            return true;
    return false;
}

static bool read_instruction(pid_t tid, uint64_t address, struct instruction *instruction)
{
    uint64_t words = 0;
    bool ok = thread_request(PTRACE_PEEKTEXT, tid, address, (uint64_t)&words);
    *instruction = instruction_decode(address, (uint32_t)words);
    return ok;
}

/* A trampoline keeps x16 and x17 on the stack while it uses them. Reads the first instruction that is not so.
 */
static bool read_past_trampolines(pid_t tid, uint64_t address, struct instruction *instruction)
{
    static const uint32_t ANY_DEPTH = 0xffc07fff, PUSH = 0xa98047f0, POP = 0xa8c047f0;
    bool is_kept = false;
    for (int i = 0; i < MOST_STEPS && read_instruction(tid, address, instruction);
         i++, address += INSTRUCTION_BYTES) {
        uint32_t form = instruction->word & ANY_DEPTH;
        if (!is_kept && form != PUSH)
            return true;
        is_kept = form != POP;
    }
    return false;
}

static void add_once(uint64_t *addresses, size_t *count, uint64_t address)
{
    for (size_t i = 0; i < *count; i++)
        if (addresses[i] == address)
            return;
    addresses[(*count)++] = address;
}

bool scratch_is_free(pid_t tid, uint64_t address)
{
    uint64_t addresses[MOST_STEPS + 2] = {address};
    for (size_t count = 1, i = 0; i < count; i++) {
        struct instruction next;
        if (count > MOST_STEPS || !read_past_trampolines(tid, addresses[i], &next) || names_scratch(&next) ||
            next.kind == INSTRUCTION_INDIRECT_JUMP)
            return false;
        if (next.kind == INSTRUCTION_RETURN || next.kind == INSTRUCTION_CALL ||
            next.kind == INSTRUCTION_INDIRECT_CALL)
            continue;
        if (next.kind != INSTRUCTION_JUMP)
            add_once(addresses, &count, next.address + INSTRUCTION_BYTES);
        if (next.target && next.kind != INSTRUCTION_ADDRESS && next.kind != INSTRUCTION_LITERAL)
            add_once(addresses, &count, next.target);
    }
    return true;
}
