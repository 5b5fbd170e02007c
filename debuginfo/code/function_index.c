#include "debuginfo/code/function_index.h"

#include <limits.h>
#include <stdlib.h>

enum {
    SEARCHES_UNSORTED = 32 /* cost about as much as sorting */
};

struct indexed_function {
    uint64_t start, end;
    uint64_t reach; /* the highest end up to here */
    int number;
};

static bool is_function(const GElf_Sym *symbol)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value + symbol->st_size > symbol->st_value;
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct indexed_function *)left)->start;
    uint64_t b = ((const struct indexed_function *)right)->start;
    return (a > b) - (a < b);
}

static void fill(struct function_index *index, Elf_Data *symbols)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if (is_function(&symbol))
            vector_push(NULL, &index->functions,
                        (struct indexed_function){symbol.st_value, symbol.st_value + symbol.st_size, 0, i});
    if (index->functions.count)
        qsort(index->functions.items, index->functions.count, sizeof *index->functions.items, compare_starts);
    uint64_t reach = 0;
    vector_each(function, &index->functions)
        function->reach = reach = function->end > reach ? function->end : reach;
}

/* The symbol's number, or INT_MAX. */
static int search(const struct function_index *index, uint64_t address)
{
    const struct indexed_function *functions = index->functions.items;
    size_t low = 0;
    for (size_t high = index->functions.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (functions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    int first = INT_MAX;
    for (; low && functions[low - 1].reach > address; low--)
        if (functions[low - 1].end > address && functions[low - 1].number < first)
            first = functions[low - 1].number;
    return first;
}

bool function_index_find(struct function_index *index, Elf_Data *symbols, uint64_t address, GElf_Sym *symbol)
{
    if (!symbols)
        return false;
    if (index->searches++ == SEARCHES_UNSORTED)
        fill(index, symbols);
    if (index->searches > SEARCHES_UNSORTED) {
        int number = search(index, address);
        return number != INT_MAX && gelf_getsym(symbols, number, symbol);
    }
    for (int i = 0; gelf_getsym(symbols, i, symbol); i++)
        if (is_function(symbol) && address - symbol->st_value < symbol->st_size)
            return true;
    return false;
}

void function_index_free(struct function_index *index)
{
    free(index->functions.items);
}
