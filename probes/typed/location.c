#include "probes/typed/location_machine.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/code/spills.h"
#include "debuginfo/code/thread_locals.h"

enum {
    DEEPEST_SCOPE = 200
};

static bool exists(const struct typed_value *value)
{
    vector_each(piece, &value->pieces)
        if (piece->node)
            return true;
    return value->node;
}

static bool is_complete(const struct typed_value *value)
{
    vector_each(piece, &value->pieces)
        if (!piece->node)
            return false;
    return exists(value);
}

struct node *location_register(struct probes *probes, struct dwarf_site *site, int dwarf_number,
                               struct span span)
{
    return machine_register(&(struct machine){.probes = probes, .site = site, .span = span},
                            (uint64_t)dwarf_number);
}

struct node *location_frame_address(struct probes *probes, struct dwarf_site *site, struct span span)
{
    return machine_frame_address(&(struct machine){.probes = probes, .site = site, .span = span});
}

static struct typed_piece piece_of(struct machine *machine, const struct passed_part *part)
{
    bool is_on_stack = part->place == PASSED_ON_STACK;
    struct node *node = machine_register(
        machine, (uint64_t)(is_on_stack ? machine->site->file->arch->registers.dwarf_sp : part->place));
    if (is_on_stack)
        node = machine_add(machine, node, part->from);
    else if (node && part->from)
        node = node_operation(machine->probes->arena, NODE_BINARY, OP_SHIFT_RIGHT_UNSIGNED, node,
                              node_number(machine->probes->arena, machine->span, (int64_t)part->from * 8));
    return (struct typed_piece){node, is_on_stack, part->size * 8};
}

static struct typed_value by_convention(struct machine *machine, const struct passing *passing,
                                        const struct ctype *type)
{
    struct typed_value value = {0};
    if (!passing->is_known) {
        machine->failure = "is not in a known place";
    } else if (passing->by_reference) {
        struct typed_piece address = piece_of(machine, passing->parts);
        value.node = address.is_place ? machine_load(machine, address.node, sizeof(uint64_t)) : address.node;
        value.is_place = true;
    } else if (passing->count == 1 && passing->parts->size >= (uint64_t)ctype_complete(type)->size) {
        struct typed_piece whole = piece_of(machine, passing->parts);
        value.node = whole.node;
        value.is_place = whole.is_place;
    } else {
        uint64_t end = 0;
        for (const struct passed_part *part = passing->parts; part < passing->parts + passing->count;
             part++) {
            if (part->offset > end)
                vector_push(machine->probes->arena, &value.pieces,
                            (struct typed_piece){NULL, false, (part->offset - end) * 8});
            vector_push(machine->probes->arena, &value.pieces, piece_of(machine, part));
            end = part->offset + part->size;
        }
    }
    return value;
}

static struct typed_value by_description(struct machine *machine, Dwarf_Die *die, bool prefers_start)
{
    Dwarf_Attribute attribute;
    Dwarf_Block bytes;
    Dwarf_Op *operations;
    size_t count;
    struct typed_value value = {0};
    if (dwarf_attr_integrate(die, DW_AT_location, &attribute)) {
        if (machine_find_expression(machine, &attribute, prefers_start, &operations, &count))
            value = machine_run(machine, &attribute, operations, count);
    } else if (dwarf_attr_integrate(die, DW_AT_const_value, &attribute) && !dwarf_formstring(&attribute)) {
        if (dwarf_formblock(&attribute, &bytes) == 0)
            machine_add_bytes(machine, &bytes, &value);
        else
            value.node = node_number(machine->probes->arena, machine->span, attribute_constant(&attribute));
    }
    return value;
}

/* Go describes its results as parameters. */
static struct passing find_result(const struct dwarf_site *site, const struct typed_variable *variable)
{
    Dwarf_Die *function = &site->place.function->die;
    return variable->handle ? convention_parameter(site->file, site->convention, function, variable->handle)
                            : convention_result(site->file, function);
}

/* A compiler that changes a function's signature drops a result that nobody reads, and DWARF does not say so.
 */
static bool may_lack_result(const struct dwarf_site *site)
{
    struct instance *function = site->place.function;
    bool is_changed = die_number(&function->die, DW_AT_calling_convention) == DW_CC_nocall ||
                      (function->symbol && strstr(function->symbol->name, ".isra."));
    return is_changed && site->elf && !site->elf->arch->calls.result_is_read(site->elf, function->entry);
}

/* Even on a machine whose functions hand back the address of a result in memory, LLVM's do not where it sees
 * all their callers. */
static bool may_lose_result_address(const struct dwarf_site *site)
{
    Dwarf_Die *function = &site->place.function->die;
    Dwarf_Die unit;
    const char *producer = dwarf_diecu(function, &unit, NULL, NULL) ? die_text(&unit, DW_AT_producer) : NULL;
    return !site->file->arch->calls.returns_result_address ||
           (producer && strstr(producer, "clang") &&
            !(site->place.function->symbol && site->place.function->symbol->is_exported));
}

static struct typed_value find_result_value(struct machine *machine, const struct typed_variable *variable)
{
    const struct dwarf_site *site = machine->site;
    struct passing passing = find_result(site, variable);
    if (passing.is_known && !passing.by_reference && may_lack_result(site)) {
        machine->failure = "is used by no caller, so it may be optimised out";
        return (struct typed_value){0};
    }
    if (!passing.is_known || !passing.by_reference || !may_lose_result_address(site))
        return by_convention(machine, &passing, variable->type);
    return (struct typed_value){
        .node = machine_entry_register(machine, (uint64_t)site->file->arch->registers.dwarf_result_address),
        .is_place = true};
}

static struct passing find_parameter(const struct dwarf_site *site, const struct typed_variable *variable)
{
    struct instance *function = site->place.function;
    Dwarf_Die die = *(const Dwarf_Die *)variable->handle;
    Dwarf_Attribute location;
    bool is_clone =
        site->convention == CONVENTION_C && function->symbol && strchr(function->symbol->name, '.');
    struct passing passing = is_clone
                                 ? (struct passing){0}
                                 : convention_parameter(site->file, site->convention, &function->die, &die);
    if (passing.is_known || !site->elf || site->convention != CONVENTION_C ||
        !dwarf_attr(&die, DW_AT_location, &location))
        return passing;
    return spills_find(site->file, site->elf, &function->die, function->entry, &location,
                       (uint64_t)ctype_complete(variable->type)->size);
}

/* At a function's first instruction, DWARF often says where the prologue is going to put a parameter, or
 * leaves it out until it is loaded. The calling convention says where it still is, or else the prologue. */
static struct typed_value find_value(struct machine *machine, const struct typed_variable *variable)
{
    struct dwarf_site *site = machine->site;
    if (variable->role == ROLE_RESULT)
        return find_result_value(machine, variable);
    struct instance *function = site->place.function;
    Dwarf_Die die = *(const Dwarf_Die *)variable->handle;
    bool is_parameter = variable->role == ROLE_PARAMETER;
    uint64_t *operands = &site->typed.site.attachment.operands;
    uint64_t before = *operands;
    struct typed_value value =
        by_description(machine, &die, is_parameter && site->place.address == function->entry);
    /* Go 1.19 lists some pieces twice. */
    uint64_t bits = 0;
    vector_each(piece, &value.pieces)
        bits += piece->bits;
    if (site->convention != CONVENTION_C && bits > (uint64_t)ctype_complete(variable->type)->size * 8)
        value = (struct typed_value){0};
    /* A parameter that is nowhere at all is unused, so the caller may not have passed it. */
    bool has_gaps = is_parameter && !is_complete(&value) && dwarf_hasattr(&die, DW_AT_location) &&
                    !instance_is_inlined(function);
    /* For a parameter that is passed by reference, GCC names only the register that is going to have its
     * address. */
    bool may_be_early =
        is_parameter && value.is_place && !instance_is_inlined(function) && site->convention == CONVENTION_C;
    if (!(machine->uses_frame || has_gaps || may_be_early) || !machine_is_at_entry(machine))
        return value;
    struct passing passing =
        is_parameter && !instance_is_inlined(function) ? find_parameter(site, variable) : (struct passing){0};
    if (!machine->uses_frame && !(passing.is_known && (has_gaps || passing.by_reference)))
        return value;
    *operands = before;
    *machine = (struct machine){.probes = machine->probes, .site = site, .span = machine->span};
    if (!is_parameter || instance_is_inlined(function)) {
        machine->failure = "has no value yet";
        return (struct typed_value){0};
    }
    return by_convention(machine, &passing, variable->type);
}

static struct typed_value locate(struct probes *probes, struct typed_site *typed,
                                 const struct typed_variable *variable, struct span span,
                                 struct problem *problem)
{
    struct machine machine = {.probes = probes, .site = (struct dwarf_site *)typed, .span = span};
    struct typed_value value = find_value(&machine, variable);
    value.guard = machine.guard;
    value.type = exists(&value) ? variable->type : NULL;
    const struct code_place *place = &machine.site->place;
    const probe_variable_list *others = &typed->site.variables;
    if (!value.type)
        problem_describe(problem, "'%s' %s at 0x%lx in %s%s (%s:%d), which has %s%s", variable->name,
                         machine.failure ? machine.failure : "is optimised out", place->address,
                         instance_is_inlined(place->function) ? "an inlined copy of " : "", place->name,
                         place->file ? place->file : "?", place->line,
                         probe_variables_text(probes->arena, others, "no other variable"),
                         instance_is_inlined(place->function)
                             ? "; add .call to leave out inlined copies, or use @choose_defined"
                             : "");
    return value;
}

static bool is_go_result(const struct dwarf_site *site, Dwarf_Die *die)
{
    return site->convention != CONVENTION_C && dwarf_tag(die) == DW_TAG_formal_parameter &&
           die_number(die, DW_AT_variable_parameter);
}

static void offer(struct probes *probes, struct dwarf_site *site, Dwarf_Die *die, bool only_parameters)
{
    int tag = is_go_result(site, die) ? DW_TAG_variable : dwarf_tag(die);
    const char *name = die_text(die, DW_AT_name);
    if (!name || (tag != DW_TAG_formal_parameter && (tag != DW_TAG_variable || only_parameters)) ||
        die_number(die, DW_AT_declaration) || strcmp(name, "__PRETTY_FUNCTION__") == 0 ||
        strcmp(name, "__func__") == 0)
        return;
    name = arena_printf(probes->arena, "$%s", name);
    vector_each(known, &site->typed.variables)
        if (strcmp(known->name, name) == 0)
            return;
    struct typed_variable variable = {name, dwarf_type_of(site->file, die),
                                      tag == DW_TAG_variable ? ROLE_LOCAL : ROLE_PARAMETER, 0,
                                      arena_copy(probes->arena, die, sizeof *die)};
    uint64_t operands = site->typed.site.attachment.operands;
    struct typed_value value = find_value(&(struct machine){.probes = probes, .site = site}, &variable);
    site->typed.site.attachment.operands = operands;
    typed_offer(probes, &site->typed, variable, exists(&value));
}

/* Inner scopes come first, so that their variables hide the others. What the scope's abstract origin has
 * besides has been optimised out. */
static void offer_scope(struct probes *probes, struct dwarf_site *site, Dwarf_Die *scope,
                        bool only_parameters, int depth)
{
    die_each_child(die, scope) {
        int tag = dwarf_tag(die);
        bool has_code = dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
        if (tag == DW_TAG_lexical_block && depth < DEEPEST_SCOPE &&
            (!has_code || dwarf_haspc(die, site->place.address) == 1))
            offer_scope(probes, site, die, only_parameters, depth + 1);
    }
    die_each_child(die, scope)
        offer(probes, site, die, only_parameters);
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (dwarf_formref_die(dwarf_attr(scope, DW_AT_abstract_origin, &attribute), &origin))
        die_each_child(die, &origin)
            if (!die_number(die, DW_AT_artificial))
                offer(probes, site, die, only_parameters);
}

/* In the order of the source, which is not that of an optimised copy's DIEs. */
static uint64_t position(const struct typed_variable *variable)
{
    Dwarf_Die die = *(const Dwarf_Die *)variable->handle;
    Dwarf_Attribute attribute;
    dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die);
    return variable->role == ROLE_PARAMETER ? dwarf_dieoffset(&die)
                                            : UINT64_C(1) << 62 | die_number(&die, DW_AT_decl_line);
}

static void sort_variables(struct probes *probes, struct typed_site *site)
{
    struct typed_variable *items = site->variables.items;
    for (size_t i = 1; i < site->variables.count; i++) {
        struct typed_variable moved = items[i];
        size_t place = i;
        for (; place && position(&items[place - 1]) > position(&moved); place--)
            items[place] = items[place - 1];
        items[place] = moved;
    }
    probe_variable_list listed = {0};
    vector_each(variable, &site->variables)
        if (probe_variables_have(&site->site.variables, variable->name))
            vector_push(probes->arena, &listed,
                        (struct probe_variable){variable->name, TYPE_LONG, variable->type});
    site->site.variables = listed;
}

static void offer_result(struct probes *probes, struct dwarf_site *site, const char *name, Dwarf_Die *die)
{
    struct typed_variable variable = {name, dwarf_type_of(site->file, die ? die : &site->place.function->die),
                                      ROLE_RESULT, 0,
                                      die ? arena_copy(probes->arena, die, sizeof *die) : NULL};
    struct passing passing =
        variable.type->kind == CTYPE_VOID ? (struct passing){0} : find_result(site, &variable);
    /* The entry's site may be made before the result is read. */
    if (passing.by_reference && may_lose_result_address(site))
        site->entry_operands = site->file->arch->registers.arguments << FIRST_REGISTER_BIT;
    if (variable.type->kind != CTYPE_VOID && !probe_variables_have(&site->typed.site.variables, name))
        typed_offer(probes, &site->typed, variable,
                    passing.is_known && (passing.by_reference || !may_lack_result(site)));
}

/* In Go, $return is the first result, and those that have names go by them too. */
static void offer_results(struct probes *probes, struct dwarf_site *site)
{
    bool is_first = true;
    offer_result(probes, site, "$return", NULL);
    die_each_child(die, &site->place.function->die) {
        const char *name = is_go_result(site, die) ? die_text(die, DW_AT_name) : NULL;
        if (name && is_first)
            offer_result(probes, site, "$return", die);
        if (name && *name != '~')
            offer_result(probes, site, arena_printf(probes->arena, "$%s", name), die);
        is_first &= !name;
    }
}

void location_offer_variables(struct probes *probes, struct dwarf_site *site, bool of_result)
{
    struct instance *function = site->place.function;
    site->typed.site.is_typed = true;
    site->typed.types = &site->file->types;
    site->typed.locate = locate;
    site->typed.find_global = location_find_global;
    if (!function || !function->die.addr)
        return;
    offer_scope(probes, site, &function->die, of_result, 0);
    sort_variables(probes, &site->typed);
    if (of_result)
        offer_results(probes, site);
}

static struct typed_value integer_at(const struct machine *machine, const char *name, uint64_t size,
                                     struct node *address)
{
    struct ctype type = {.kind = CTYPE_INTEGER,
                         .name = name,
                         .size = (int64_t)size,
                         .is_signed = true,
                         .source = &machine->site->file->types};
    return (struct typed_value){.type =
                                    address ? arena_copy(machine->probes->arena, &type, sizeof type) : NULL,
                                .node = address,
                                .is_place = true};
}

/* Without debuginfo, a symbol of an integer's size is taken for one. */
static struct typed_value find_by_symbol(struct machine *machine, const char *name)
{
    struct dwarf_site *site = machine->site;
    vector_each(symbol, &site->file->symbols)
        if (!symbol->is_function && strcmp(symbol->name, name) == 0)
            return integer_at(machine, name, symbol->size,
                              site->relocate(machine->probes, site, symbol->address, machine->span));
    uint64_t offset;
    uint64_t size;
    return site->elf && thread_local_symbol(site->elf, name, &offset, &size)
               ? integer_at(machine, name, size, machine_thread_local(machine, offset))
               : (struct typed_value){0};
}

/* The higher the better: of the probed code's own unit, then external, then any. -1 if it is ruled out. */
static int rank_global(const struct dwarf_site *site, Dwarf_Die *die, const char *file_glob)
{
    Dwarf_Die unit;
    if (file_glob && !source_file_matches(file_glob, die_file(die)) &&
        !(dwarf_diecu(die, &unit, NULL, NULL) && source_file_matches(file_glob, dwarf_diename(&unit))))
        return -1;
    const char *own = site->place.file;
    if (site->place.function && site->place.function->die.cu == die->cu)
        return 3;
    if (own && die_file(die) && source_file_matches(die_file(die), own))
        return 2;
    return die_number(die, DW_AT_external) != 0;
}

static bool is_placeless_thread_local(const struct dwarf_site *site, Dwarf_Die *die, uint64_t *offset)
{
    return site->elf && elf_file_segment(site->elf, PT_TLS) && !dwarf_hasattr(die, DW_AT_location) &&
           !dwarf_hasattr(die, DW_AT_const_value) && thread_local_of_die(site->file, die, offset);
}

static die_list find_definitions(struct arena *arena, const struct dwarf_site *site, const char *name)
{
    die_list all = {0};
    die_list placed = dwarf_find_globals(site->file, name);
    die_list placeless = dwarf_find_placeless_globals(site->file, name);
    vector_each(die, &placed)
        vector_push(arena, &all, *die);
    vector_each(die, &placeless)
        if (is_placeless_thread_local(site, die, &(uint64_t){0}))
            vector_push(arena, &all, *die);
    return all;
}

struct typed_value location_find_global(struct probes *probes, struct typed_site *typed, const char *name,
                                        struct span span, struct problem *problem)
{
    struct dwarf_site *site = (struct dwarf_site *)typed;
    const char *file_glob = strchr(name, '@') ? strchr(name, '@') + 1 : NULL;
    name = arena_text(probes->arena, name, strcspn(name, "@"));
    die_list candidates = find_definitions(probes->arena, site, name);
    Dwarf_Die *best = NULL;
    int best_rank = -1;
    bool is_ambiguous = false;
    vector_each(die, &candidates) {
        int rank = rank_global(site, die, file_glob);
        is_ambiguous = rank > best_rank ? false : is_ambiguous || rank == 0;
        best = rank > best_rank ? die : best;
        best_rank = rank > best_rank ? rank : best_rank;
    }
    struct machine machine = {.probes = probes, .site = site, .span = span};
    if (!best)
        return file_glob ? (struct typed_value){0} : find_by_symbol(&machine, name);
    if (is_ambiguous && best_rank == 0) {
        problem_describe(problem, "several files have a static '%s'; write @var(\"%s@FILE\")", name, name);
        return (struct typed_value){0};
    }
    uint64_t offset = 0;
    struct typed_value value =
        is_placeless_thread_local(site, best, &offset)
            ? (struct typed_value){.node = machine_thread_local(&machine, offset), .is_place = true}
            : by_description(&machine, best, false);
    value.type = exists(&value) ? dwarf_type_of(site->file, best) : NULL;
    if (!value.type)
        problem_describe(problem, "'%s' %s", name, machine.failure ? machine.failure : "is optimised out");
    return value;
}
