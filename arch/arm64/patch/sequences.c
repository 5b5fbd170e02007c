#include "arch/arm64/patch/sequences.h"

#define PACIASP UINT32_C(0xd503233f)
#define PACIBSP UINT32_C(0xd503237f)
#define AUTIASP UINT32_C(0xd50323bf)
#define AUTIBSP UINT32_C(0xd50323ff)
#define BTI_C UINT32_C(0xd503245f)
#define BTI_J UINT32_C(0xd503249f)
#define BTI_JC UINT32_C(0xd50324df)

enum {
    /* The architecture promises progress only to a store-exclusive that is so near to its load. */
    EXCLUSIVE_BYTES = 128,
    LIVENESS_STEPS = 16,
};

struct form {
    uint32_t mask, value;
};

static bool has_form(uint32_t word, struct form form)
{
    return (word & form.mask) == form.value;
}

static bool has_any_form(uint32_t word, const struct form *forms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_form(word, forms[i]))
            return true;
    return false;
}

bool is_pad_for_calls(uint32_t word)
{
    return word == BTI_C || undoing_of_pad(word);
}

bool is_landing_pad(uint32_t word)
{
    return is_pad_for_calls(word) || word == BTI_J || word == BTI_JC;
}

uint32_t undoing_of_pad(uint32_t word)
{
    return word == PACIASP ? AUTIASP : word == PACIBSP ? AUTIBSP : 0;
}

/* Of one register, or of a pair */
static bool is_exclusive(uint32_t word, bool loads)
{
    uint32_t direction = (uint32_t)loads << 22;
    return has_form(word, (struct form){0x3fe00000, 0x08000000 | direction}) ||
           has_form(word, (struct form){0xbfe00000, 0x88200000 | direction});
}

/* Looks at instructions a step apart, until one is exclusive or surely leads elsewhere. */
static bool leads_to_exclusive(const struct elf_file *file, uint64_t address, int64_t step, bool loads)
{
    struct instruction instruction;
    for (int i = 0; i < EXCLUSIVE_BYTES / INSTRUCTION_BYTES && instruction_read(file, address, &instruction);
         i++, address += (uint64_t)step) {
        if (is_exclusive(instruction.word, loads))
            return true;
        if (is_exclusive(instruction.word, !loads) || instruction.kind == INSTRUCTION_RETURN ||
            instruction.kind == INSTRUCTION_CALL)
            return false;
    }
    return false;
}

/* SVE's movprfx and its partner must follow one another, as must the three steps of a copy or a fill. */
static bool is_bound(uint32_t word)
{
    static const struct form FORMS[] = {
        {0xfffffc00, 0x0420bc00}, {0xff3ee000, 0x04102000}, {0xfb200c00, 0x19000400}};
    return has_any_form(word, FORMS, COUNT_OF(FORMS));
}

static bool is_last_step(uint32_t word)
{
    static const struct form FORMS[] = {{0xfbe00c00, 0x19800400}, {0xfbe0cc00, 0x19c08400}};
    return has_any_form(word, FORMS, COUNT_OF(FORMS));
}

const char *sequence_obstacle(const struct elf_file *file, uint64_t address)
{
    struct instruction own = {0};
    struct instruction previous = {0};
    instruction_read(file, address, &own);
    instruction_read(file, address - INSTRUCTION_BYTES, &previous);
    if (is_bound(own.word) || (is_bound(previous.word) && !is_last_step(previous.word)))
        return "it lies among instructions that must follow one another";
    if (leads_to_exclusive(file, address - INSTRUCTION_BYTES, -INSTRUCTION_BYTES, true) &&
        leads_to_exclusive(file, address, INSTRUCTION_BYTES, false))
        return "it lies between a load-exclusive and its store, which would then never succeed";
    return NULL;
}

bool flags_are_dead(const struct elf_file *file, uint64_t address)
{
    /* adds and subs with an immediate or a register, and ands */
    static const struct form SETTERS[] = {{0x3f800000, 0x31000000},
                                          {0x3f000000, 0x2b000000},
                                          {0x7f800000, 0x72000000},
                                          {0x7f000000, 0x6a000000}};
    /* Loads and stores but for copies, whatever has an immediate, sums and logic on registers, products, and
     * hints */
    static const struct form NEUTRAL[] = {{0x0a000000, 0x08000000},
                                          {0x1c000000, 0x10000000},
                                          {0x1e000000, 0x0a000000},
                                          {0x1f000000, 0x1b000000},
                                          {0xfffff01f, 0xd503201f}};
    struct instruction next;
    for (int i = 0; i < LIVENESS_STEPS && instruction_read(file, address, &next) && !is_bound(next.word);
         i++) {
        if (has_any_form(next.word, SETTERS, COUNT_OF(SETTERS)) || next.kind == INSTRUCTION_RETURN ||
            next.kind == INSTRUCTION_CALL || next.kind == INSTRUCTION_INDIRECT_CALL)
            return true;
        if (next.kind != INSTRUCTION_JUMP && !has_any_form(next.word, NEUTRAL, COUNT_OF(NEUTRAL)))
            return false;
        address = next.kind == INSTRUCTION_JUMP ? next.target : address + INSTRUCTION_BYTES;
    }
    return false;
}
