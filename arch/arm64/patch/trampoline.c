/* Each jump leads to a trampoline of its own, which has the sites' code and then the copy of the instruction.
 *
 * A jump reaches 128 MiB. Where the trampoline lies farther off, the jump leads to a *relay*, which gets
 * there through a register. The trampoline comes back in the same way, and the relay has the copy. */
#include "arch/patch/trampoline.h"

#include "arch/arm64/patch/relay.h"
#include "arch/arm64/patch/relocate.h"
#include "arch/arm64/patch/sequences.h"
#include "arch/arm64/patch/site_code.h"
#include "support/system/page.h"

enum {
    HOP_STACK_BYTES = 32, /* two registers, and two words that Go may be using */
    HOP_BYTES = 4 * INSTRUCTION_BYTES,
};

_Static_assert(HOP_BYTES + INSTRUCTION_BYTES + LONGEST_COPY_BYTES <= RELAY_BYTES, "a relay must fit");

/* That leaves a copy 8 MiB in which to reach its instruction's target. */
const uint64_t TRAMPOLINE_REACH = UINT64_C(120) << 20;
const uint64_t TRAMPOLINE_RELAYED_REACH = UINT64_C(3800) << 20;

/* A copied branch that is to reach the copy of its target, once that is known. */
struct reference {
    struct assembler *assembler;
    size_t handle;
    const struct move *target;
};

struct mover {
    struct site_writer *writer;
    const move_list *moves;
    uint64_t bias;
    uint64_t *copies; /* per move: its place after the sites of the pads before it */
    VECTOR(struct reference) references;
    VECTOR(struct assembler *) relays;
    relay_use relay_use;
    const struct planned_site *next_site;
};

static void note_way_out(const struct mover *mover, const struct assembler *assembler, uint64_t original)
{
    vector_push(mover->writer->arena, &mover->writer->trampolines->outward,
                (struct counterpart){asm_here(assembler), mover->bias + original});
}

static uint32_t word_of(const struct mover *mover, const struct move *move)
{
    struct instruction instruction = {0};
    mover->writer->assembler->failed |=
        !instruction_read(mover->writer->plan->file, move->address, &instruction);
    return instruction.word;
}

static void emit_hop(struct assembler *assembler, uint64_t landing)
{
    asm_push_pair(assembler, X16, X17, HOP_STACK_BYTES);
    asm_far_address(assembler, X16, landing);
    asm_jump_to(assembler, X16);
}

static void emit_landing(struct assembler *assembler)
{
    asm_pop_pair(assembler, X16, X17, HOP_STACK_BYTES);
}

/* Returns whether there were any. */
static bool emit_sites(struct mover *mover, const struct move *move)
{
    const planned_site_list *sites = &mover->writer->plan->sites;
    const struct planned_site *first = mover->next_site;
    mover->copies[move - mover->moves->items] = asm_here(mover->writer->assembler);
    for (; mover->next_site < sites->items + sites->count && mover->next_site->address == move->address;
         mover->next_site++) {
        note_way_out(mover, mover->writer->assembler, move->address);
        site_code_emit(mover->writer, mover->next_site);
    }
    return mover->next_site != first;
}

static void emit_copy(struct mover *mover, struct assembler *assembler, const struct move *move)
{
    struct instruction instruction = instruction_decode(mover->bias + move->address, word_of(mover, move));
    uint64_t start = asm_here(assembler);
    note_way_out(mover, assembler, move->address);
    struct copy copy = relocate_emit(assembler, &instruction);
    const struct move *target =
        copy.branch ? room_find(mover->moves, instruction.target - mover->bias) : NULL;
    if (target && target->flags & MOVE_AFTER_PAD)
        vector_push(mover->writer->arena, &mover->references,
                    (struct reference){assembler, copy.branch, target});
    if (copy.goes_on && asm_here(assembler) != start)
        note_way_out(mover, assembler, move->address + INSTRUCTION_BYTES);
    if (copy.goes_on)
        asm_aim(assembler, asm_jump(assembler), instruction.address + INSTRUCTION_BYTES);
}

/* NULL if the trampoline needs none. */
static struct assembler *start_relay(struct mover *mover, const struct move *carrier)
{
    struct site_writer *writer = mover->writer;
    uint64_t site = mover->bias + carrier->address;
    uint64_t landing = asm_here(writer->assembler);
    if (writer->placement->is_trial || (landing > site ? landing - site : site - landing) < TRAMPOLINE_REACH)
        return NULL;
    struct assembler *relay = arena_new(writer->arena, struct assembler);
    relay->origin = relay_take(writer->arena, writer->plan, writer->placement, writer->trampolines,
                               &mover->relay_use, site);
    writer->assembler->failed |= !relay->origin;
    if (!relay->origin)
        return NULL;
    note_way_out(mover, relay, carrier->address);
    emit_hop(relay, landing);
    vector_push(writer->arena, &mover->relays, relay);
    return relay;
}

static void patch_jump(const struct mover *mover, const struct move *carrier, uint64_t target)
{
    const struct site_writer *writer = mover->writer;
    struct assembler jump = {.origin = mover->bias + carrier->address,
                             .reaches_anywhere = writer->placement->is_trial};
    struct patch patch = {.address = jump.origin, .size = INSTRUCTION_BYTES};
    asm_aim(&jump, asm_jump(&jump), target);
    memcpy(patch.before, &(uint32_t){word_of(mover, carrier)}, patch.size);
    memcpy(patch.after, jump.code.bytes, patch.size);
    vector_push(writer->arena, &writer->trampolines->patches, patch);
    writer->assembler->failed |= jump.failed;
    buffer_free(&jump.code);
}

/* For the pads from `first` on, if any, and the instruction after them. Its size is the same wherever it
 * lies. */
static void emit_trampoline(struct mover *mover, const struct move *first, const struct move *carrier)
{
    struct site_writer *writer = mover->writer;
    struct assembler *assembler = writer->assembler;
    struct assembler *relay = start_relay(mover, carrier);
    emit_landing(assembler);
    patch_jump(mover, carrier, relay ? relay->origin : asm_here(assembler));
    for (const struct move *pad = carrier; pad-- > first;)
        if (undoing_of_pad(word_of(mover, pad)))
            asm_word(assembler, undoing_of_pad(word_of(mover, pad)));
    for (const struct move *pad = first; pad < carrier; pad++) {
        emit_sites(mover, pad);
        note_way_out(mover, assembler, pad->address);
        asm_word(assembler, word_of(mover, pad));
    }
    bool has_sites = emit_sites(mover, carrier);
    size_t end = assembler->code.length + LONGEST_COPY_BYTES;
    if (relay) {
        note_way_out(mover, assembler, carrier->address);
        emit_hop(assembler, asm_here(relay));
        emit_landing(relay);
    }
    if (relay && !has_sites)
        mover->copies[carrier - mover->moves->items] = asm_here(relay);
    if (carrier != first)
        vector_push(writer->arena, &writer->trampolines->inward,
                    (struct counterpart){mover->bias + carrier->address,
                                         mover->copies[carrier - mover->moves->items]});
    emit_copy(mover, relay ? relay : assembler, carrier);
    while (assembler->code.length < end)
        asm_word(assembler, 0);
    site_code_emit_detours(writer);
}

static void move_all(struct mover *mover)
{
    const struct move *first = mover->moves->items;
    vector_each(move, mover->moves) {
        if (move->role == MOVE_WITH_JUMP) {
            emit_trampoline(mover, first, move);
            first = move + 1;
        }
    }
    vector_each(reference, &mover->references)
        asm_aim(reference->assembler, reference->handle,
                mover->copies[reference->target - mover->moves->items]);
    vector_each(item, &mover->relays) {
        struct assembler *relay = *item;
        mover->writer->assembler->failed |= relay->failed;
        memcpy(relay_bytes(mover->writer->trampolines, relay->origin), relay->code.bytes, relay->code.length);
        buffer_free(&relay->code);
    }
}

bool trampolines_build(struct arena *arena, const struct patch_plan *plan, const struct placement *placement,
                       struct trampolines *trampolines)
{
    struct assembler assembler = {.origin = placement->address, .reaches_anywhere = placement->is_trial};
    struct site_writer writer = {.arena = arena,
                                 .assembler = &assembler,
                                 .plan = plan,
                                 .placement = placement,
                                 .trampolines = trampolines};
    *trampolines = (struct trampolines){.address = placement->address};
    writer.handlers = site_handlers(arena, placement);
    move_all(&(struct mover){.writer = &writer,
                             .moves = &plan->moves,
                             .bias = placement->bias,
                             .copies = arena_array(arena, uint64_t, plan->moves.count),
                             .next_site = plan->sites.items});
    if (trampolines->patches.count)
        trampolines_sort(trampolines);
    trampolines->size = page_round_up(assembler.code.length);
    trampolines->code.size = assembler.code.length;
    trampolines->code.bytes = buffer_finish(&assembler.code, arena);
    return !assembler.failed;
}
