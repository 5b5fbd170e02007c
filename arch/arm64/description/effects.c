/* The groups and masks are those of "A64 Instruction Set Encoding" in the Arm Architecture Reference Manual.
 */
#include "arch/arm64/description/effects.h"

enum {
    LONGEST_SEARCH = 16
};

unsigned general_field(uint32_t word, unsigned shift)
{
    return bits_of(word, shift, 5) == REGISTER_SP ? REGISTER_ZERO : bits_of(word, shift, 5);
}

unsigned vector_field(uint32_t word, unsigned shift)
{
    return FIRST_VECTOR + bits_of(word, shift, 5);
}

static uint64_t general(uint32_t word, unsigned shift)
{
    return register_bit(general_field(word, shift));
}

static uint64_t general_or_sp(uint32_t word, unsigned shift)
{
    return register_bit(bits_of(word, shift, 5));
}

static uint64_t vector(uint32_t word, unsigned shift)
{
    return register_bit(vector_field(word, shift));
}

/* ---- Loads and stores ---- */

static bool is_of_vectors(uint32_t word)
{
    return bits_of(word, 26, 1);
}

static unsigned moved_register(uint32_t word, unsigned shift)
{
    return is_of_vectors(word) ? vector_field(word, shift) : general_field(word, shift);
}

static bool is_single(uint32_t word)
{
    return (word & 0x3a000000) == 0x38000000;
}

/* All but its address. A prefetch loads into no register. */
static struct transfer single_transfer(uint32_t word)
{
    unsigned scale = bits_of(word, 30, 2);
    unsigned operation = bits_of(word, 22, 2);
    bool is_prefetch = !is_of_vectors(word) && scale == 3 && operation == 2;
    return (struct transfer){.is_load = is_of_vectors(word) ? operation & 1 : operation != 0,
                             .registers = {is_prefetch ? REGISTER_ZERO : moved_register(word, FIELD_D)},
                             .count = 1,
                             .size = is_of_vectors(word) && operation & 2 ? 16 : 1U << scale,
                             .base = bits_of(word, FIELD_N, 5)};
}

/* In both kinds, the `mode` 1 advances the base afterwards, and 3 beforehand. */
static void set_address(struct transfer *transfer, unsigned mode, int64_t distance)
{
    transfer->offset = mode == 1 ? 0 : distance;
    transfer->advance = mode & 1 ? distance : 0;
}

bool transfer_decode(uint32_t word, struct transfer *transfer)
{
    if ((word & 0x3a000000) == 0x28000000) {
        unsigned scale = is_of_vectors(word) ? bits_of(word, 30, 2) : bits_of(word, 31, 1);
        *transfer =
            (struct transfer){.is_load = bits_of(word, 22, 1),
                              .registers = {moved_register(word, FIELD_D), moved_register(word, FIELD_A)},
                              .count = 2,
                              .size = 4U << scale,
                              .base = bits_of(word, FIELD_N, 5)};
        set_address(transfer, bits_of(word, 23, 2), signed_bits_of(word, 15, 7) * transfer->size);
        return scale < 3;
    }
    if (!is_single(word))
        return false;
    *transfer = single_transfer(word);
    if (bits_of(word, 24, 1))
        transfer->offset = (int64_t)bits_of(word, 10, 12) * transfer->size;
    else
        set_address(transfer, bits_of(word, 10, 2), signed_bits_of(word, 12, 9));
    return bits_of(word, 24, 1) || !bits_of(word, 21, 1);
}

static struct effects effects_of_transfer(const struct transfer *transfer)
{
    uint64_t moved =
        register_bit(transfer->registers[0]) | register_bit(transfer->registers[transfer->count - 1]);
    uint64_t base = register_bit(transfer->base);
    return (struct effects){base | (transfer->is_load ? 0 : moved),
                            (transfer->advance ? base : 0) | (transfer->is_load ? moved : 0)};
}

static struct effects effects_of_access(uint32_t word)
{
    struct transfer transfer;
    if (transfer_decode(word, &transfer))
        return effects_of_transfer(&transfer);
    if (is_single(word) && bits_of(word, 10, 2) == 2) {
        struct effects effects = effects_of_transfer(&transfer);
        effects.read |= general(word, FIELD_M);
        effects.written = transfer.is_load ? register_bit(transfer.registers[0]) : 0;
        return effects;
    }
    uint64_t base = general_or_sp(word, FIELD_N);
    if ((word & 0x3b000400) == 0x19000400) /* copies, sets or tags memory, and advances */
        return (struct effects){base, base | general(word, FIELD_D) | general(word, FIELD_M)};
    /* What is left moves the lanes of several vectors, or is atomic. */
    if (is_of_vectors(word))
        return (struct effects){base, UINT64_MAX << FIRST_VECTOR | (bits_of(word, 23, 1) ? base : 0)};
    return (struct effects){base, general(word, FIELD_D) | general(word, FIELD_A) | general(word, FIELD_M)};
}

/* ---- Arithmetic ---- */

bool addition_decode(uint32_t word, struct addition *addition)
{
    int64_t number = (int64_t)bits_of(word, 10, 12) << 12 * bits_of(word, 22, 1);
    *addition = (struct addition){bits_of(word, FIELD_D, 5), bits_of(word, FIELD_N, 5),
                                  bits_of(word, 30, 1) ? -number : number};
    return (word & 0xbf800000) == 0x91000000;
}

static struct effects effects_with_constant(uint32_t word)
{
    enum {
        ADDS = 2,
        ADDS_TAG,
        COMBINES_BITS,
        MOVES,
        TAKES_FIELD,
        EXTRACTS
    };
    switch (bits_of(word, 23, 3)) {
    case ADDS:
    case ADDS_TAG:
        return (struct effects){general_or_sp(word, FIELD_N),
                                bits_of(word, 29, 1) ? general(word, FIELD_D) : general_or_sp(word, FIELD_D)};
    case COMBINES_BITS:
        return (struct effects){general(word, FIELD_N), bits_of(word, 29, 2) == 3
                                                            ? general(word, FIELD_D)
                                                            : general_or_sp(word, FIELD_D)};
    case TAKES_FIELD:
        return (struct effects){general(word, FIELD_N), general(word, FIELD_D)};
    case EXTRACTS:
        return (struct effects){general(word, FIELD_N) | general(word, FIELD_M), general(word, FIELD_D)};
    default:
        return (struct effects){0, general(word, FIELD_D)};
    }
}

static struct effects effects_with_registers(uint32_t word)
{
    struct effects effects = {general(word, FIELD_N) | general(word, FIELD_M), general(word, FIELD_D)};
    if ((word & 0x3fe00000) == 0x0b200000) /* add or sub, with an extension */
        effects.written = general_or_sp(word, FIELD_D);
    else if ((word & 0x5fe00000) == 0x5ac00000) /* one source */
        effects.read = general(word, FIELD_N);
    else if ((word & 0x1fe00000) == 0x1a400000) /* ccmp */
        effects = (struct effects){bits_of(word, 11, 1) ? general(word, FIELD_N) : effects.read, 0};
    else if ((word & 0x1f000000) == 0x1b000000) /* three sources */
        effects.read |= general(word, FIELD_A);
    return effects;
}

static struct effects effects_with_vectors(uint32_t word)
{
    const struct effects inward = {general(word, FIELD_N), vector(word, FIELD_D)};
    const struct effects outward = {vector(word, FIELD_N), general(word, FIELD_D)};
    struct effects effects = {vector(word, FIELD_N), vector(word, FIELD_D)};
    unsigned conversion = bits_of(word, 16, 3);
    if ((word & 0x5f20fc00) == 0x1e200000 ||
        (word & 0x5f200000) == 0x1e000000) /* scvtf, fmov, fcvtzs and so on */
        return conversion == 2 || conversion == 3 || conversion == 7 ? inward : outward;
    if ((word & 0xbfe0cc00) == 0x0e000c00) /* dup, ins, smov and umov */
        return bits_of(word, 13, 1) ? outward : inward;
    if ((word & 0x5f201c00) == 0x1e201000 || (word & 0x9ff80400) == 0x0f000400) /* of a constant */
        effects.read = 0;
    else if ((word & 0x5f203c00) == 0x1e202000) /* fcmp */
        effects = (struct effects){effects.read | (bits_of(word, 3, 1) ? 0 : vector(word, FIELD_M)), 0};
    else if ((word & 0x5f200c00) == 0x1e200400) /* fccmp */
        effects = (struct effects){effects.read | vector(word, FIELD_M), 0};
    else if ((word & 0x5f200800) == 0x1e200800) /* two sources */
        effects.read |= vector(word, FIELD_M);
    else if ((word & 0x5f000000) == 0x1f000000) /* three */
        effects.read |= vector(word, FIELD_M) | vector(word, FIELD_A);
    return effects;
}

/* ---- All ---- */

static struct effects effects_of_control(const struct instruction *instruction)
{
    uint32_t word = instruction->word;
    switch (instruction->kind) {
    case INSTRUCTION_IF_ZERO:
    case INSTRUCTION_IF_BIT:
        return (struct effects){general(word, FIELD_D), 0};
    case INSTRUCTION_CALL:
        return (struct effects){0, register_bit(SAVED_X30)};
    case INSTRUCTION_INDIRECT_CALL:
        return (struct effects){general(word, FIELD_N), register_bit(SAVED_X30)};
    case INSTRUCTION_INDIRECT_JUMP:
    case INSTRUCTION_RETURN:
        return (struct effects){general(word, FIELD_N), 0};
    default:
        if ((word & 0xffe0001f) == 0xd4000001) /* svc */
            return (struct effects){0, register_bit(SAVED_X0)};
        return (struct effects){0, (word & 0xffe00000) == 0xd5200000 ? general(word, FIELD_D) : 0}; /* mrs */
    }
}

struct effects effects_of(const struct instruction *instruction)
{
    uint32_t word = instruction->word;
    if (instruction->kind == INSTRUCTION_LITERAL)
        return (struct effects){0, register_bit(moved_register(word, FIELD_D))};
    if ((word & 0x1c000000) == 0x14000000)
        return effects_of_control(instruction);
    if ((word & 0x1c000000) == 0x10000000)
        return effects_with_constant(word);
    if ((word & 0x0a000000) == 0x08000000)
        return effects_of_access(word);
    if ((word & 0x0e000000) == 0x0a000000)
        return effects_with_registers(word);
    if ((word & 0x0e000000) == 0x0e000000)
        return effects_with_vectors(word);
    /* Of scalable vectors and matrices */
    return (struct effects){0, general_or_sp(word, FIELD_D) | vector(word, FIELD_D)};
}

bool instruction_goes_on(const struct instruction *instruction)
{
    uint32_t word = instruction->word;
    bool traps = !(word >> 16) || (word & 0xff800003) == 0xd4000000; /* udf, brk and hlt */
    return instruction->kind == INSTRUCTION_OTHER
               ? !traps
               : instruction->kind == INSTRUCTION_ADDRESS || instruction->kind == INSTRUCTION_LITERAL ||
                     instruction_is_conditional(instruction);
}

bool effects_find_writer(const struct elf_file *elf, uint64_t start, uint64_t address, unsigned number,
                         struct instruction *writer)
{
    for (int i = 0; i < LONGEST_SEARCH && address > start; i++) {
        address -= INSTRUCTION_BYTES;
        if (!instruction_read(elf, address, writer) || !instruction_goes_on(writer))
            return false;
        if (effects_of(writer).written & register_bit(number))
            return true;
    }
    return false;
}
