#include "arch/arm64/patch/site_code.h"

#include "abi/inprocess/agent.h"
#include "arch/arm64/patch/sequences.h"
#include "arch/patch/site.h"

/* What a site does rarely, with the handles of the instructions that lead there. */
struct detour {
    const struct planned_site *site;
    size_t if_elsewhere, if_nested, if_deferred, names; /* the last is 0 if nothing reads them */
    uint64_t found, end; /* where the hit has its block, and where it restores the registers */
};

struct literal {
    size_t handle;
    uint64_t number;
};

/* The registers that the agent may change, in the order in which a hit keeps them on the target's stack. A
 * light handler changes only the first eight. The flags follow them, and then two words that Go may be using.
 */
static const int KEPT[] = {X16, X17, X0, X30, 1, 2, 3, X8, 4, 5, 6, 7, X15};

enum {
    BLOCK = X0,
    LIGHT_COUNT = 8,
    SCRATCH_COUNT = 4, /* which the hit itself changes */
    FLAGS_PLACE = COUNT_OF(KEPT) * WORD,
    FRAME_BYTES = FLAGS_PLACE + 3 * WORD,
};

#define FIELD(name) BLOCK, offsetof(struct agent_thread, name)

_Static_assert(!(AGENT_IDLE & UINT8_MAX) && AGENT_BUSY - AGENT_IDLE <= UINT8_MAX,
               "a hit looks only at the low byte");
_Static_assert(sizeof(struct borrower) == 1 << 4 && !offsetof(struct borrower, key),
               "a hit loads one as a pair");

void site_code_load(struct site_writer *writer, int to, uint64_t number)
{
    vector_push(writer->arena, &writer->literals,
                (struct literal){asm_literal(writer->assembler, to), number});
}

/* -1 for one that is not among the first `count`. */
static int64_t place_in_frame(int number, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (KEPT[i] == number)
            return (int64_t)i * WORD;
    return -1;
}

/* A register that has the value which the program had in `number`: the same one, or else `spare`. */
static int programs_register(struct assembler *assembler, int number, int spare)
{
    if (number == REGISTER_SP)
        asm_add_number(assembler, spare, SP, FRAME_BYTES);
    else if (place_in_frame(number, SCRATCH_COUNT) >= 0)
        asm_load(assembler, spare, SP, (uint64_t)place_in_frame(number, SCRATCH_COUNT), WORD, false);
    else
        return number;
    return spare;
}

static void load_memory(struct site_writer *writer, const struct operand *operand, unsigned number)
{
    struct assembler *assembler = writer->assembler;
    site_code_load(writer, X16, (operand->in_file ? writer->placement->bias : 0) + (uint64_t)operand->number);
    if (operand->base != REGISTER_NONE)
        asm_operate(assembler, OP_ADD, X16, X16, programs_register(assembler, operand->base, X17), 0);
    if (operand->index != REGISTER_NONE) {
        int index = programs_register(assembler, operand->index, X17);
        asm_extract(assembler, X17, index, 0, operand->index_width == INDEX_WHOLE ? 64 : 32,
                    operand->index_width == INDEX_SIGNED_32);
        asm_operate(assembler, OP_ADD, X16, X16, X17, (unsigned)__builtin_ctz((unsigned)operand->scale));
    }
    uint64_t address = asm_here(assembler);
    asm_load(assembler, X16, X16, 0, (size_t)operand->size, operand->is_signed);
    vector_push(writer->arena, &writer->trampolines->loads,
                (struct operand_load){address, asm_here(assembler), number});
}

static void store_operand(struct site_writer *writer, const struct operand *operand, unsigned number)
{
    struct assembler *assembler = writer->assembler;
    int value = X16;
    if (operand->kind == OPERAND_CONSTANT)
        site_code_load(writer, X16,
                       operand->in_file ? writer->placement->bias + (uint64_t)operand->number
                                        : (uint64_t)operand_extend(operand, operand->number));
    else if (operand->kind == OPERAND_MEMORY)
        load_memory(writer, operand, number);
    else if (operand->kind == OPERAND_VECTOR)
        asm_from_vector(assembler, X16, operand->base);
    else
        value = programs_register(assembler, operand->base, X16);
    if ((operand->kind == OPERAND_REGISTER || operand->kind == OPERAND_VECTOR) && operand->size < WORD) {
        asm_extract(assembler, X16, value, 0, 8 * (unsigned)operand->size, operand->is_signed);
        value = X16;
    }
    asm_store(assembler, value, FIELD(context.operands) + (size_t)number * WORD, WORD);
}

/* Returns whether any can be bad. Between hits, none is marked so. */
static bool store_operands(struct site_writer *writer, const struct planned_site *site)
{
    struct site_operands operands = site_operands(writer->plan, writer->placement, site);
    if (operands.bad) {
        asm_number(writer->assembler, X16, operands.bad);
        asm_store(writer->assembler, X16, FIELD(context.bad_operands), WORD);
    }
    for (unsigned i = 0; i < MAX_OPERANDS; i++)
        if (operands.items[i].kind != OPERAND_UNREADABLE)
            store_operand(writer, &operands.items[i], i);
    return operands.can_be_bad;
}

static void store_registers(struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    for (int i = 0; i <= SAVED_PSTATE; i++) {
        if (!site_wants_register(site, (size_t)i))
            continue;
        if (i == SAVED_PROGRAM_COUNTER)
            site_code_load(writer, X16, writer->placement->bias + site->address);
        else if (i == SAVED_PSTATE)
            asm_load(assembler, X16, SP, FLAGS_PLACE, WORD, false);
        asm_store(assembler, i > REGISTER_SP ? X16 : programs_register(assembler, i, X16), BLOCK,
                  CONTEXT_BYTES + (size_t)i * WORD, WORD);
    }
}

static void reload_registers(struct assembler *assembler, const struct planned_site *site, size_t kept)
{
    for (int i = 0; i < REGISTER_SP; i++) {
        int64_t place = place_in_frame(i, kept);
        if (!site_wants_register(site, (size_t)i))
            continue;
        asm_load(assembler, place < 0 ? i : X16, BLOCK, CONTEXT_BYTES + (size_t)i * WORD, WORD, false);
        if (place >= 0)
            asm_store(assembler, X16, SP, (uint64_t)place, WORD);
    }
}

static void call_agent(struct site_writer *writer, const char *name)
{
    const struct bundle_symbol *function = map_get(&writer->handlers, name);
    writer->assembler->failed |= !function;
    site_code_load(writer, X16, writer->placement->agent_address + (function ? function->offset : 0));
    asm_call(writer->assembler, X16);
}

static bool is_light(const struct site_writer *writer, const struct planned_site *site)
{
    vector_each(handler, &site->handlers)
        if (!map_get(&writer->handlers, arena_printf(writer->arena, "%s" LIGHT_SUFFIX, *handler)))
            return false;
    return true;
}

/* A handler is a C function of the block, and its stack ends there. A light one returns with the block in x0.
 */
static void call_handlers(struct site_writer *writer, const struct planned_site *site, bool are_light)
{
    struct assembler *assembler = writer->assembler;
    asm_move(assembler, X16, SP);
    asm_store(assembler, X16, FIELD(target_stack), WORD);
    asm_move(assembler, SP, BLOCK);
    if (!are_light)
        asm_move(assembler, X15, BLOCK);
    vector_each(handler, &site->handlers) {
        call_agent(writer, *handler);
        if (!are_light)
            asm_move(assembler, BLOCK, X15);
    }
    asm_load(assembler, X16, FIELD(target_stack), WORD, false);
    asm_move(assembler, SP, X16);
}

/* Only the first store can overflow the stack, and the thread is then still as the program left it. */
static void save_registers(struct assembler *assembler, size_t kept, bool keeps_flags)
{
    asm_push_pair(assembler, KEPT[0], KEPT[1], FRAME_BYTES);
    for (size_t i = 2; i + 1 < kept; i += 2)
        asm_store_pair(assembler, KEPT[i], KEPT[i + 1], SP, (int64_t)i * WORD);
    if (keeps_flags)
        asm_read_flags(assembler, X17);
    if (keeps_flags || kept > LIGHT_COUNT)
        asm_store_pair(assembler, X15, X17, SP, FLAGS_PLACE - WORD);
}

static void restore_registers(struct assembler *assembler, size_t kept, bool keeps_flags)
{
    if (keeps_flags || kept > LIGHT_COUNT)
        asm_load_pair(assembler, kept > LIGHT_COUNT ? X15 : X16, X17, SP, FLAGS_PLACE - WORD);
    if (keeps_flags)
        asm_write_flags(assembler, X17);
    for (size_t i = 2; i + 1 < kept; i += 2)
        asm_load_pair(assembler, KEPT[i], KEPT[i + 1], SP, (int64_t)i * WORD);
    asm_pop_pair(assembler, KEPT[0], KEPT[1], FRAME_BYTES);
}

static void load_list(struct site_writer *writer)
{
    site_code_load(writer, X30, writer->placement->process + BORROWERS_OFFSET);
}

/* Looks at the first place in the list of borrowers where the thread could be. Gives the branch for any
 * other. */
static size_t find_block(struct site_writer *writer)
{
    struct assembler *assembler = writer->assembler;
    asm_read_thread_pointer(assembler, X16);
    load_list(writer);
    asm_extract(assembler, X17, X16, BORROWER_SHIFT, BORROWER_BITS, false);
    asm_operate(assembler, OP_ADD, X17, X30, X17, 4);
    asm_load_pair(assembler, X17, BLOCK, X17, 0);
    asm_compare_inverted(assembler, X17, X17, X16);
    return asm_jump_unless_zero(assembler, X17);
}

/* `active` is set before the liveness word is read. The supervisor changes that word, and then stops the
 * thread before it looks, which is a barrier. So a thread that it finds inactive will never run a handler
 * again. */
static void emit_hit(struct site_writer *writer, const struct planned_site *site)
{
    struct assembler *assembler = writer->assembler;
    bool keeps_flags =
        site_wants_register(site, SAVED_PSTATE) || !flags_are_dead(writer->plan->file, site->address);
    size_t kept = is_light(writer, site) ? LIGHT_COUNT : COUNT_OF(KEPT);
    save_registers(assembler, kept, keeps_flags);
    struct detour detour = {.site = site, .if_elsewhere = find_block(writer)};
    detour.found = asm_here(assembler);
    asm_load(assembler, X17, FIELD(active), 1, false);
    detour.if_nested = asm_jump_unless_zero(assembler, X17);
    asm_store(assembler, X30, FIELD(active), 1);
    site_code_load(writer, X16, writer->placement->alive);
    asm_load(assembler, X16, X16, 0, sizeof(uint32_t), false);
    size_t if_dead = asm_jump_if_bit(assembler, X16, AGENT_ENDED_BIT, true);
    if (!(writer->placement->needs & NEEDS_NO_SITE)) {
        detour.names = asm_address(assembler, X16);
        asm_store(assembler, X16, FIELD(context.site), WORD);
    }
    bool can_be_bad = store_operands(writer, site);
    store_registers(writer, site);
    call_handlers(writer, site, kept == LIGHT_COUNT);
    if (can_be_bad)
        asm_store(assembler, ZERO, FIELD(context.bad_operands), WORD);
    if (site->operands >> WRITES_REGISTERS_BIT & 1)
        reload_registers(assembler, site, kept);

    asm_aim_here(assembler, if_dead);
    asm_store(assembler, ZERO, FIELD(active), 1);
    asm_load(assembler, X16, FIELD(deferred), WORD, false);
    detour.if_deferred = asm_jump_unless_zero(assembler, X16);
    detour.end = asm_here(assembler);
    restore_registers(assembler, kept, keeps_flags);
    vector_push(writer->arena, &writer->detours, detour);
}

static void emit_detour(struct site_writer *writer, const struct detour *detour)
{
    struct assembler *assembler = writer->assembler;
    asm_aim_here(assembler, detour->if_deferred);
    asm_load(assembler, X16, FIELD(finish), WORD, false);
    asm_call(assembler, X16);
    asm_aim(assembler, asm_jump(assembler), detour->end);

    asm_aim_here(assembler, detour->if_nested);
    if (detour->site->marker) {
        asm_load(assembler, X0, FIELD(reentries), WORD, false);
        asm_add_atomically(assembler, X0, 1);
    }
    asm_aim(assembler, asm_jump(assembler), detour->end);

    asm_aim_here(assembler, detour->if_elsewhere);
    site_code_load(writer, X0, writer->placement->process);
    call_agent(writer, "agent_borrow_base");
    asm_aim(assembler, asm_jump_if_zero(assembler, X16), detour->end);
    asm_move(assembler, BLOCK, X16);
    load_list(writer);
    asm_aim(assembler, asm_jump(assembler), detour->found);

    if (detour->names) {
        buffer_align(&assembler->code, WORD);
        marker_add_signature(&assembler->code, detour->site->marker);
        asm_aim_here(assembler, detour->names);
        marker_add_names(&assembler->code, detour->site->marker);
        buffer_align(&assembler->code, INSTRUCTION_BYTES);
    }
}

void site_code_emit_detours(struct site_writer *writer)
{
    struct assembler *assembler = writer->assembler;
    vector_each(detour, &writer->detours)
        emit_detour(writer, detour);
    buffer_align(&assembler->code, WORD);
    vector_each(literal, &writer->literals) {
        asm_aim_here(assembler, literal->handle);
        buffer_append(&assembler->code, &literal->number, sizeof literal->number);
    }
    writer->detours.count = writer->literals.count = 0;
}

void site_code_emit(struct site_writer *writer, const struct planned_site *site)
{
    if (site->entry_hook)
        entry_hook_emit(writer, site->entry_hook);
    else
        emit_hit(writer, site);
}
