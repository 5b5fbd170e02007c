#include "arch/patch/room.h"

#include <stdlib.h>

static int compare_move(const void *address, const void *move)
{
    uint64_t wanted = *(const uint64_t *)address;
    uint64_t actual = ((const struct move *)move)->address;
    return (wanted > actual) - (wanted < actual);
}

const struct move *room_find(const move_list *moves, uint64_t address)
{
    const struct move *move =
        moves->count ? bsearch(&address, moves->items, moves->count, sizeof *move, compare_move) : NULL;
    return move && move->role != MOVE_AIMED ? move : NULL;
}
