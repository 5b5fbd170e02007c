/* Following each byte of the arguments through a function's first instructions, to where it is stored. Any
 * instruction that is not a plain copy makes what it writes unknown. */
#include "arch/arm64/core/numbers.h"
#include "arch/arm64/description/effects.h"
#include "arch/arm64/description/parts.h"
#include "arch/description/tracking.h"

enum {
    WORD = 8,
    VECTOR_ARGUMENTS = 8,
};

struct state {
    struct contents registers[REGISTER_ZERO + 1];
    struct tracking stack;
};

static void set_register(struct state *state, unsigned number, struct contents contents, unsigned size)
{
    if (number != REGISTER_ZERO)
        state->registers[number] = contents_cut(contents, size);
    if (number < REGISTER_COUNT)
        state->stack.is_address[number] = false;
}

static void set_address(struct state *state, unsigned into, unsigned from, int64_t distance)
{
    bool is_address = state->stack.is_address[from];
    state->registers[into] = contents_unknown();
    state->stack.is_address[into] = is_address;
    state->stack.addresses[into] = is_address ? state->stack.addresses[from] + distance : 0;
}

static void run_transfer(struct state *state, const struct transfer *transfer)
{
    bool is_on_stack = state->stack.is_address[transfer->base];
    int64_t offset = state->stack.addresses[transfer->base] + transfer->offset;
    for (unsigned i = 0; i < transfer->count; i++, offset += transfer->size) {
        unsigned number = transfer->registers[i];
        if (transfer->is_load)
            set_register(state, number,
                         is_on_stack ? tracking_load(&state->stack, offset, transfer->size)
                                     : contents_unknown(),
                         transfer->size);
        else if (is_on_stack)
            tracking_store(&state->stack, offset, transfer->size, state->registers[number]);
    }
    if (transfer->advance)
        set_address(state, transfer->base, transfer->base, transfer->advance);
}

/* Returns whether the instruction copies a register, or its low bytes. A bool is masked before it is stored.
 */
static bool run_copy(struct state *state, uint32_t word)
{
    static const struct {
        uint32_t mask, value;
        unsigned size, field; /* of the source */
        bool from_vector, into_vector;
    } COPIES[] = {
        {0xffe0ffe0, 0xaa0003e0, 8, FIELD_M, false, false}, /* mov */
        {0xffe0ffe0, 0x2a0003e0, 4, FIELD_M, false, false},
        {0xfffffc00, 0x12000000, 1, FIELD_N, false, false}, /* and, with 1, 0xff or 0xffff */
        {0xfffffc00, 0x12001c00, 1, FIELD_N, false, false},
        {0xfffffc00, 0x12003c00, 2, FIELD_N, false, false},
        {0xfffffc00, 0x1e604000, 8, FIELD_N, true, true}, /* fmov */
        {0xfffffc00, 0x1e204000, 4, FIELD_N, true, true},
        {0xfffffc00, 0x9e660000, 8, FIELD_N, true, false},
        {0xfffffc00, 0x1e260000, 4, FIELD_N, true, false},
        {0xfffffc00, 0x9e670000, 8, FIELD_N, false, true},
        {0xfffffc00, 0x1e270000, 4, FIELD_N, false, true},
    };
    for (size_t i = 0; i < COUNT_OF(COPIES); i++) {
        if ((word & COPIES[i].mask) != COPIES[i].value)
            continue;
        unsigned from = (COPIES[i].from_vector ? vector_field : general_field)(word, COPIES[i].field);
        unsigned into = (COPIES[i].into_vector ? vector_field : general_field)(word, FIELD_D);
        if (COPIES[i].size == WORD && from < REGISTER_COUNT && into < REGISTER_COUNT &&
            state->stack.is_address[from])
            set_address(state, into, from, 0);
        else
            set_register(state, into, state->registers[from], COPIES[i].size);
        return true;
    }
    return false;
}

static void run(struct state *state, const struct instruction *step)
{
    struct transfer transfer;
    struct addition addition;
    if (transfer_decode(step->word, &transfer)) {
        run_transfer(state, &transfer);
    } else if (addition_decode(step->word, &addition)) {
        set_address(state, addition.into, addition.from, addition.number);
    } else if ((step->word & 0xffeffc00) == 0x4e081c00) { /* mov v0.d[1], x1, for a number of 128 bits */
        memcpy(state->registers[vector_field(step->word, FIELD_D)].bytes +
                   (size_t)bits_of(step->word, 20, 1) * WORD,
               state->registers[general_field(step->word, FIELD_N)].bytes,
               WORD * sizeof(struct spilled_byte));
    } else if (!run_copy(state, step->word)) {
        uint64_t written = effects_of(step).written;
        for (unsigned number = 0; number < REGISTER_ZERO; number++)
            if (written & register_bit(number))
                set_register(state, number, contents_unknown(), 0);
    }
}

struct prologue arm64_read_prologue(struct arena *arena, const struct elf_file *elf, uint64_t entry,
                                    uint64_t end)
{
    struct state state = {.stack = tracking_start(arena, elf->arch, REGISTER_SP, SAVED_X29)};
    for (int i = 0; i <= REGISTER_ZERO; i++)
        state.registers[i] = contents_unknown();
    for (int i = 0; i < REGISTER_ARGUMENTS; i++)
        state.registers[i] = contents_of(i);
    for (int i = 0; i < VECTOR_ARGUMENTS; i++)
        state.registers[FIRST_VECTOR + i] = contents_of(DWARF_V0 + i);
    uint64_t address = entry;
    for (int i = 0; i < LONGEST_PROLOGUE; i++, address += INSTRUCTION_BYTES) {
        struct instruction step;
        if (address == end)
            tracking_note_frame(&state.stack);
        if (!instruction_read(elf, address, &step) || !instruction_goes_on(&step) ||
            instruction_is_conditional(&step))
            break;
        run(&state, &step);
    }
    return tracking_finish(&state.stack, address < end);
}
