#include "arch/patch/room.h"

const struct move *room_find(const move_list *moves, uint64_t address)
{
    if (!moves->count)
        return NULL;
    const struct move *last = moves->items; /* up to there */
    for (size_t count = moves->count; count > 1; count -= count / 2)
        last += last[count / 2].address <= address ? count / 2 : 0;
    return last->address == address && last->role != MOVE_AIMED ? last : NULL;
}
