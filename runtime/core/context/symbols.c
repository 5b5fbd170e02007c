#include "runtime/core/context/symbols.h"

#include "abi/kernel.h"

enum {
    LONGEST_NAME = 512
};

static const struct kernel_symbol *symbol_at(uint64_t number)
{
    return region_at(region_header()->symbols + number * sizeof(struct kernel_symbol));
}

static COLD const struct kernel_symbol *find_symbol(uint64_t address)
{
    const struct kernel_symbol *symbol = NULL;
    for (uint64_t low = 0, high = region_header()->symbol_count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (symbol_at(middle)->address <= address) {
            symbol = symbol_at(middle);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

bool symbol_is_of_tracing(uint64_t address)
{
    const struct kernel_symbol *symbol = find_symbol(address);
    return !symbol || *(const char *)region_at(symbol->name - 1) == SYMBOL_OF_TRACING;
}

void builtin_symbol_name(struct context *context, struct string *result, int64_t address, int64_t of_module)
{
    (void)context;
    const struct kernel_symbol *symbol = find_symbol((uint64_t)address);
    const char *text = symbol ? region_at(symbol->name) : "\0";
    for (uint64_t i = 0; of_module && i < LONGEST_NAME && *text++; i++)
        continue;
    string_set_text(result, text, UINT64_MAX);
}

int64_t builtin_symbol_bound(struct context *context, int64_t address, int64_t wants_end)
{
    (void)context;
    const struct kernel_symbol *symbol = find_symbol((uint64_t)address);
    return symbol ? (int64_t)(symbol->address + (wants_end ? symbol->size : 0)) : 0;
}

int64_t builtin_symbol_address(struct context *context, const struct string *name,
                               const struct string *module)
{
    (void)context;
    uint64_t count = region_header()->symbol_count;
    uint64_t size = symbol_index_size(count);
    offset_t index = region_header()->symbols + count * sizeof(struct kernel_symbol);
    uint64_t hash = symbol_hash(name->bytes);
    for (uint64_t turn = 0; turn < count; turn++) {
        uint32_t entry = *(const uint32_t *)region_at(index + (hash + turn) % size * sizeof entry);
        if (!entry)
            break;
        const char *text = region_at(symbol_at(entry - 1)->name);
        if (text_is(name, text, LONGEST_NAME) &&
            (!module->length || text_is(module, text + name->length + 1, LONGEST_NAME)))
            return (int64_t)symbol_at(entry - 1)->address;
    }
    return 0;
}
