#include "arch/patch/site.h"

#include "arch/core.h"

/* A hook's are its function's arguments. */
static struct operand operand_of(const struct elf_file *file, const struct planned_site *site,
                                 unsigned number)
{
    if (site->marker)
        return marker_operand(file, site->marker, number);
    const struct arch_registers *registers = &file->arch->registers;
    unsigned saved = go_table_find(&file->go, site->address, &(struct go_function){0})
                         ? registers->saved_by_dwarf[file->arch->calls.go_integers[number]]
                         : SAVED_ARGUMENT(number);
    struct operand operand = {.kind = OPERAND_REGISTER, .size = sizeof(uint64_t), .index = REGISTER_NONE};
    while (registers->saved_by_operand[operand.base] != saved)
        operand.base++;
    return operand;
}

struct site_operands site_operands(const struct patch_plan *plan, const struct placement *placement,
                                   const struct planned_site *site)
{
    struct site_operands operands = {0};
    for (unsigned i = 0; i < MAX_OPERANDS; i++) {
        if (site->operands >> i & 1)
            operands.items[i] = operand_of(plan->file, site, i);
        else if (placement->needs & NEEDS_NO_SITE)
            continue;
        operands.bad |= (uint64_t)(operands.items[i].kind == OPERAND_UNREADABLE) << i;
        operands.can_be_bad |= operands.bad || operands.items[i].kind == OPERAND_MEMORY;
    }
    return operands;
}

struct map site_handlers(struct arena *arena, const struct placement *placement)
{
    struct map handlers = {0};
    vector_each(symbol, &placement->agent->symbols)
        map_put(arena, &handlers, symbol->name, symbol);
    return handlers;
}
