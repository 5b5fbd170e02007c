/* Searching the trampolines that a machine's Patching has built. */
#include "arch/patch/trampoline.h"

#include <stdlib.h>

/* Patches and counterparts both start with an address. */
static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* As a rule they come in order. */
static void sort(void *items, size_t count, size_t size)
{
    size_t sorted = 1;
    while (sorted < count &&
           compare_addresses((char *)items + (sorted - 1) * size, (char *)items + sorted * size) <= 0)
        sorted++;
    if (sorted < count)
        qsort(items, count, size, compare_addresses);
}

void trampolines_sort(struct trampolines *trampolines)
{
    sort(trampolines->patches.items, trampolines->patches.count, sizeof(struct patch));
    sort(trampolines->outward.items, trampolines->outward.count, sizeof(struct counterpart));
}

bool trampolines_contain(const struct trampolines *trampolines, uint64_t address)
{
    vector_each(page, &trampolines->relay_pages)
        if (address - page->address < page->size)
            return true;
    return address - trampolines->address < trampolines->size;
}

const struct counterpart *counterpart_before(const counterpart_list *counterparts, uint64_t address)
{
    size_t low = 0;
    for (size_t high = counterparts->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (counterparts->items[middle].from <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &counterparts->items[low - 1] : NULL;
}

uint64_t counterpart_of(const counterpart_list *counterparts, uint64_t address)
{
    const struct counterpart *counterpart = counterpart_before(counterparts, address);
    return counterpart && counterpart->from == address ? counterpart->to : 0;
}

/* Of the places that stand for one instruction, only the first comes before all its hits. */
uint64_t trampolines_way_out(const struct trampolines *trampolines, uint64_t address)
{
    uint64_t outside = counterpart_of(&trampolines->outward, address);
    const struct counterpart *previous = counterpart_before(&trampolines->outward, address - 1);
    return (previous && previous->to == outside) || counterpart_of(&trampolines->inward, outside) ? 0
                                                                                                  : outside;
}
