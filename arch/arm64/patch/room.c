/* A jump takes the place of one instruction, so nearly every site just moves its own.
 *
 * A landing pad must stay. Its site has the jump on the first instruction after it, and the trampoline takes
 * back what the pad has done. A branch to that instruction, such as a loop's, would then hit the site too. So
 * it moves as well, and its copy goes past the hit. */
#include "arch/patch/room.h"

#include <stdlib.h>

#include "arch/arm64/patch/relocate.h"
#include "arch/arm64/patch/sequences.h"

const uint64_t ROOM_JUMP_BYTES = INSTRUCTION_BYTES;
const uint64_t ROOM_MOVE_REACH = INSTRUCTION_BYTES;

/* The instruction that the site's jump replaces. Returns why there is none, or NULL. */
static const char *find_carrier(const struct elf_file *file, uint64_t address, struct instruction *carrier)
{
    const GElf_Phdr *segment = elf_file_segment_at(file, address);
    if (!segment || !(segment->p_flags & PF_X))
        return "it lies outside the file's code";
    for (uint64_t at = address; instruction_read(file, at, carrier); at += INSTRUCTION_BYTES) {
        if (!is_landing_pad(carrier->word))
            return relocate_can_move(carrier) ? sequence_obstacle(file, at)
                                              : "the instruction there cannot move";
        if (at != address && !is_pad_for_calls(carrier->word))
            return "it is a landing pad, and so is the next instruction";
    }
    return "it lies inside another instruction";
}

const char *room_obstacle(const struct elf_file *file, uint64_t address)
{
    return find_carrier(file, address, &(struct instruction){0});
}

static void add_move(struct arena *arena, move_list *moves, uint64_t address, enum move_role role,
                     bool is_after_pad)
{
    vector_push(arena, moves,
                (struct move){.address = address,
                              .length = INSTRUCTION_BYTES,
                              .role = (uint8_t)role,
                              .flags = is_after_pad ? MOVE_AFTER_PAD : 0});
}

static void add_branches_past_pad(struct arena *arena, const struct elf_file *file, uint64_t pad,
                                  uint64_t carrier, move_list *moves)
{
    struct frame frame;
    struct instruction branch;
    if (!frame_find(file, pad, &frame))
        return;
    for (uint64_t at = frame.start; at < frame.end && instruction_read(file, at, &branch);
         at += INSTRUCTION_BYTES)
        if (relocate_is_branch(&branch) && branch.target > pad && branch.target <= carrier &&
            !sequence_obstacle(file, at))
            add_move(arena, moves, at, MOVE_WITH_JUMP, false);
}

static int compare_moves(const void *left, const void *right)
{
    const struct move *a = left;
    const struct move *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

move_list room_make(struct arena *arena, const struct elf_file *file, const address_list *sites,
                    bool searches_file)
{
    (void)searches_file;
    move_list moves = {0};
    vector_each(site, sites) {
        struct instruction carrier;
        if ((site > sites->items && site[-1] == *site) || find_carrier(file, *site, &carrier))
            continue;
        for (uint64_t at = *site; at <= carrier.address; at += INSTRUCTION_BYTES)
            add_move(arena, &moves, at, at == carrier.address ? MOVE_WITH_JUMP : MOVE_INSIDE, at != *site);
        if (carrier.address != *site)
            add_branches_past_pad(arena, file, *site, carrier.address, &moves);
    }
    if (!moves.count)
        return moves;
    qsort(moves.items, moves.count, sizeof *moves.items, compare_moves);
    struct move *last = moves.items;
    vector_each(move, &moves) {
        if (move->address != last->address)
            *++last = *move;
        last->flags |= move->flags;
    }
    moves.count = (size_t)(last - moves.items) + 1;
    return moves;
}
