#include "probes/typed/location_machine.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "debuginfo/code/thread_locals.h"

enum {
    VECTOR_OPERANDS = 8,
    MOST_OPERATIONS = 200,
    MOST_COPIES = 8, /* each can double the size of the result */
    DEEPEST = 3,
};

static const char TOO_COMPLEX[] = "is computed in a way that tscript cannot follow";

static struct node *fail(struct machine *machine, const char *why)
{
    if (!machine->failure)
        machine->failure = why;
    return NULL;
}

static struct node *number(const struct machine *machine, uint64_t value)
{
    return node_number(machine->probes->arena, machine->span, (int64_t)value);
}

static struct node *combine(const struct machine *machine, enum operation operation, struct node *left,
                            struct node *right)
{
    return left && right ? node_operation(machine->probes->arena, NODE_BINARY, operation, left, right) : NULL;
}

struct node *machine_add(const struct machine *machine, struct node *node, uint64_t value)
{
    return value ? combine(machine, OP_ADD, node, number(machine, value)) : node;
}

struct node *machine_load(const struct machine *machine, struct node *address, uint64_t size)
{
    const char *builtin = machine->site->file->types.is_user ? "__user_integer" : "__kernel_integer";
    return address
               ? builtin_call(machine->probes, machine->span, builtin, address, number(machine, size), NULL)
               : NULL;
}

/* Where the guard does not hold, reading the value raises an error. */
static struct node *guarded(struct machine *machine, struct node *guard, struct node *value, const char *why)
{
    struct arena *arena = machine->probes->arena;
    machine->guard = machine->guard ? combine(machine, OP_LOGICAL_AND, machine->guard, guard) : guard;
    return node_choice(arena, NODE_CONDITIONAL, machine->span, node_copy(arena, guard), value,
                       builtin_call(machine->probes, machine->span, "__unavailable",
                                    node_named(arena, NODE_STRING, machine->span, why), NULL));
}

static const struct arch_registers *registers_of(const struct machine *machine)
{
    return &machine->site->file->arch->registers;
}

static struct node *saved_register(const struct machine *machine, uint64_t dwarf_number, uint64_t *wanted)
{
    unsigned saved = registers_of(machine)->saved_by_dwarf[dwarf_number];
    *wanted |= UINT64_C(1) << (FIRST_REGISTER_BIT + saved);
    return builtin_call(machine->probes, machine->span, "__register", number(machine, saved), NULL);
}

struct node *machine_register(struct machine *machine, uint64_t dwarf_number)
{
    uint64_t *wanted = &machine->site->typed.site.attachment.operands;
    if (dwarf_number < registers_of(machine)->dwarf_count)
        return saved_register(machine, dwarf_number, wanted);
    uint64_t vector = dwarf_number - (uint64_t)registers_of(machine)->dwarf_first_vector;
    if (!machine->site->first_vector || vector >= VECTOR_OPERANDS)
        return fail(machine, "is in a register that tscript cannot read");
    uint64_t operand = machine->site->first_vector + vector;
    *wanted |= UINT64_C(1) << operand;
    return guarded(
        machine,
        builtin_call(machine->probes, machine->span, "__has_operand", number(machine, operand), NULL),
        builtin_call(machine->probes, machine->span, "__operand", number(machine, operand), NULL),
        "this value is in a vector register, which only --runtime=user can read");
}

bool machine_is_at_entry(const struct machine *machine)
{
    return machine->site->is_entry ||
           machine->site->place.address == machine->site->place.function->host->entry;
}

/* An expression that stands for a number, such as a frame's base. */
static struct node *run_inner(struct machine *machine, Dwarf_Attribute *attribute, const Dwarf_Op *operations,
                              size_t count)
{
    if (machine->depth >= DEEPEST)
        return fail(machine, TOO_COMPLEX);
    machine->depth++;
    struct node *node = machine_run(machine, attribute, operations, count).node;
    machine->depth--;
    return node;
}

struct node *machine_frame_address(struct machine *machine)
{
    if (machine_is_at_entry(machine))
        return machine_add(machine, machine_register(machine, (uint64_t)registers_of(machine)->dwarf_sp),
                           machine->site->file->arch->calls.pushed_bytes);
    Dwarf_Frame *frame = debug_file_frame(machine->site->file, machine->site->place.address);
    Dwarf_Op *rule;
    size_t count;
    struct node *address = frame && dwarf_frame_cfa(frame, &rule, &count) == 0 && count
                               ? run_inner(machine, NULL, rule, count)
                               : fail(machine, "is in a frame that the file has no unwinding rules for");
    free(frame);
    return address;
}

static struct node *frame_base(struct machine *machine)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (!machine->site->place.function ||
        !dwarf_attr(&machine->site->place.function->host->die, DW_AT_frame_base, &attribute) ||
        !machine_find_expression(machine, &attribute, false, &operations, &count))
        return fail(machine, TOO_COMPLEX);
    return run_inner(machine, &attribute, operations, count);
}

struct node *machine_entry_register(struct machine *machine, uint64_t dwarf_number)
{
    const struct arch_registers *registers = registers_of(machine);
    if (!machine->site->has_entry_values || dwarf_number >= registers->dwarf_count ||
        !(registers->arguments >> registers->saved_by_dwarf[dwarf_number] & 1))
        return fail(machine, "is optimised out");
    struct arena *arena = machine->probes->arena;
    struct node *entry = node_named(arena, NODE_AT, machine->span, "@entry");
    entry->number = true;
    node_add(arena, entry, saved_register(machine, dwarf_number, &(uint64_t){0}));
    return guarded(machine, node_named(arena, NODE_VARIABLE, machine->span, ENTRY_WAS_SEEN), entry,
                   "this value is known only from the start of the call, which was not seen");
}

static struct node *entry_value(struct machine *machine, Dwarf_Attribute *attribute,
                                const Dwarf_Op *operation)
{
    Dwarf_Attribute inner;
    Dwarf_Op *operations;
    size_t count;
    if (!machine->site->place.function || dwarf_getlocation_attr(attribute, operation, &inner) != 0 ||
        dwarf_getlocation(&inner, &operations, &count) != 0 || count != 1)
        return fail(machine, TOO_COMPLEX);
    if (machine_is_at_entry(machine))
        return run_inner(machine, &inner, operations, count);
    return machine_entry_register(machine, operations->atom - (unsigned)DW_OP_reg0);
}

static struct node *file_address(struct machine *machine, Dwarf_Attribute *attribute,
                                 const Dwarf_Op *operation)
{
    Dwarf_Attribute indexed;
    Dwarf_Addr address = operation->number;
    if (operation->atom != DW_OP_addr && (dwarf_getlocation_attr(attribute, operation, &indexed) != 0 ||
                                          dwarf_formaddr(&indexed, &address) != 0))
        return fail(machine, TOO_COMPLEX);
    struct node *node =
        address ? machine->site->relocate(machine->probes, machine->site, address, machine->span) : NULL;
    return node ? node
                : fail(machine, address ? "is at an address that is not known here" : "is optimised out");
}

static struct node *find_by_slot(struct machine *machine, const struct thread_variable *local)
{
    struct probes *probes = machine->probes;
    struct node *slot = machine->site->relocate(probes, machine->site, local->slot, machine->span);
    struct node *entry_size = number(machine, local->entry_size);
    if (local->way == THREAD_WAY_DISTANCE)
        return combine(machine, OP_ADD, builtin_call(probes, machine->span, "__thread_pointer", NULL),
                       machine_load(machine, slot, sizeof(uint64_t)));
    if (local->way == THREAD_WAY_MODULE)
        return builtin_call(probes, machine->span, "__thread_block",
                            machine_load(machine, slot, sizeof(uint64_t)), entry_size, NULL);
    return builtin_call(probes, machine->span,
                        local->way == THREAD_WAY_PAIR ? "__thread_pair" : "__thread_descriptor", slot,
                        entry_size, NULL);
}

struct node *machine_thread_local(struct machine *machine, uint64_t offset)
{
    struct thread_variable local =
        machine->site->elf ? thread_local_find(machine->site->elf, offset) : (struct thread_variable){0};
    if (!local.way)
        return fail(machine, "is local to each thread, and its file's own code does not show where");
    return machine_add(machine,
                       local.way == THREAD_WAY_FIXED
                           ? builtin_call(machine->probes, machine->span, "__thread_pointer", NULL)
                           : find_by_slot(machine, &local),
                       (uint64_t)local.offset);
}

static struct node *based(struct machine *machine, uint64_t dwarf_number, uint64_t offset)
{
    machine->uses_frame |= dwarf_number == (uint64_t)registers_of(machine)->dwarf_sp ||
                           dwarf_number == (uint64_t)registers_of(machine)->dwarf_frame_pointer;
    return machine_add(machine, machine_register(machine, dwarf_number), offset);
}

/* For the operations that take nothing from the stack. False for the others. */
static bool produce(struct machine *machine, Dwarf_Attribute *attribute, const Dwarf_Op *operation,
                    struct node **node)
{
    unsigned atom = operation->atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *node = number(machine, atom - DW_OP_lit0);
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        *node = number(machine, operation->number);
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        *node = based(machine, atom - DW_OP_breg0, operation->number);
    } else if (atom == DW_OP_bregx) {
        *node = based(machine, operation->number, operation->number2);
    } else if (atom == DW_OP_fbreg) {
        machine->uses_frame = true;
        *node = machine_add(machine, frame_base(machine), operation->number);
    } else if (atom == DW_OP_call_frame_cfa && machine->site->place.function) {
        *node = machine_frame_address(machine);
    } else if (atom == DW_OP_addr || atom == DW_OP_addrx || atom == DW_OP_GNU_addr_index) {
        *node = file_address(machine, attribute, operation);
    } else if (atom == DW_OP_entry_value || atom == DW_OP_GNU_entry_value) {
        *node = entry_value(machine, attribute, operation);
    } else {
        return false;
    }
    return true;
}

/* Cuts an integer to the size of a base type, and extends it by that type's sign. */
static struct node *convert(struct machine *machine, Dwarf_Attribute *attribute, const Dwarf_Op *operation,
                            struct node *value)
{
    Dwarf_Die type;
    if (!operation->number)
        return value;
    if (dwarf_getlocation_die(attribute, operation, &type) != 0 || dwarf_bytesize(&type) < 1 ||
        dwarf_bytesize(&type) > (int)sizeof(uint64_t) || die_number(&type, DW_AT_encoding) == DW_ATE_float)
        return fail(machine, TOO_COMPLEX);
    uint64_t encoding = die_number(&type, DW_AT_encoding);
    uint64_t unused = 64 - 8 * (uint64_t)dwarf_bytesize(&type);
    return combine(machine,
                   encoding == DW_ATE_signed || encoding == DW_ATE_signed_char ? OP_SHIFT_RIGHT
                                                                               : OP_SHIFT_RIGHT_UNSIGNED,
                   combine(machine, OP_SHIFT_LEFT, value, number(machine, unused)), number(machine, unused));
}

static struct node *transform(struct machine *machine, Dwarf_Attribute *attribute, const Dwarf_Op *operation,
                              struct node *top)
{
    switch (operation->atom) {
    case DW_OP_deref:
        return machine_load(machine, top, sizeof(uint64_t));
    case DW_OP_deref_size:
        return machine_load(machine, top, operation->number);
    case DW_OP_plus_uconst:
        return machine_add(machine, top, operation->number);
    case DW_OP_neg:
        return combine(machine, OP_SUBTRACT, number(machine, 0), top);
    case DW_OP_not:
        return combine(machine, OP_XOR, top, number(machine, UINT64_MAX));
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert(machine, attribute, operation, top);
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        return top && top->kind == NODE_NUMBER ? machine_thread_local(machine, (uint64_t)top->number)
                                               : fail(machine, TOO_COMPLEX);
    default:
        return fail(machine, TOO_COMPLEX);
    }
}

static enum operation binary_operation(unsigned atom)
{
    static const uint8_t OPERATIONS[] = {
        [DW_OP_and] = OP_AND,          [DW_OP_div] = OP_DIVIDE,     [DW_OP_minus] = OP_SUBTRACT,
        [DW_OP_mod] = OP_REMAINDER,    [DW_OP_mul] = OP_MULTIPLY,   [DW_OP_or] = OP_OR,
        [DW_OP_plus] = OP_ADD,         [DW_OP_shl] = OP_SHIFT_LEFT, [DW_OP_shr] = OP_SHIFT_RIGHT_UNSIGNED,
        [DW_OP_shra] = OP_SHIFT_RIGHT, [DW_OP_xor] = OP_XOR,        [DW_OP_eq] = OP_EQUAL,
        [DW_OP_ge] = OP_GREATER_EQUAL, [DW_OP_gt] = OP_GREATER,     [DW_OP_le] = OP_LESS_EQUAL,
        [DW_OP_lt] = OP_LESS,          [DW_OP_ne] = OP_NOT_EQUAL};
    return atom < COUNT_OF(OPERATIONS) ? OPERATIONS[atom] : OP_NONE;
}

static void step(struct machine *machine, Dwarf_Attribute *attribute, const Dwarf_Op *operation,
                 node_list *stack)
{
    struct arena *arena = machine->probes->arena;
    unsigned atom = operation->atom;
    struct node *node;
    if (produce(machine, attribute, operation, &node)) {
        vector_push(arena, stack, node);
    } else if (!stack->count) {
        bool is_gone = atom == DW_OP_GNU_parameter_ref || atom == DW_OP_implicit_pointer ||
                       atom == DW_OP_GNU_implicit_pointer;
        fail(machine, is_gone ? "is optimised out" : TOO_COMPLEX);
    } else if (atom == DW_OP_dup || atom == DW_OP_over || atom == DW_OP_pick) {
        uint64_t back = atom == DW_OP_pick ? operation->number : atom == DW_OP_over;
        if (back >= stack->count || ++machine->copies > MOST_COPIES)
            fail(machine, TOO_COMPLEX);
        else
            vector_push(arena, stack, node_copy(arena, stack->items[stack->count - 1 - back]));
    } else if (atom == DW_OP_drop) {
        stack->count--;
    } else if (atom == DW_OP_swap && stack->count > 1) {
        node = vector_last(stack);
        vector_last(stack) = stack->items[stack->count - 2];
        stack->items[stack->count - 2] = node;
    } else if (binary_operation(atom) && stack->count > 1) {
        node = stack->items[--stack->count];
        vector_last(stack) = combine(machine, binary_operation(atom), vector_last(stack), node);
    } else {
        vector_last(stack) = transform(machine, attribute, operation, vector_last(stack));
    }
}

void machine_add_bytes(const struct machine *machine, const Dwarf_Block *bytes, struct typed_value *value)
{
    for (size_t done = 0; done < bytes->length; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        size_t size = bytes->length - done < sizeof word ? bytes->length - done : sizeof word;
        memcpy(&word, bytes->data + done, size);
        vector_push(machine->probes->arena, &value->pieces,
                    (struct typed_piece){number(machine, word), false, size * 8});
    }
}

/* An expression without DW_OP_piece. */
static struct typed_value run_simple(struct machine *machine, Dwarf_Attribute *attribute,
                                     const Dwarf_Op *operations, size_t count)
{
    struct typed_value value = {0};
    Dwarf_Block bytes;
    count -= count && operations[count - 1].atom == DW_OP_GNU_uninit;
    if (!count)
        return value;
    unsigned last = operations[count - 1].atom;
    if (count == 1 && last >= DW_OP_reg0 && last <= DW_OP_reg31) {
        value.node = machine_register(machine, last - DW_OP_reg0);
    } else if (count == 1 && last == DW_OP_regx) {
        value.node = machine_register(machine, operations->number);
    } else if (count == 1 && dwarf_getlocation_implicit_value(attribute, operations, &bytes) == 0) {
        machine_add_bytes(machine, &bytes, &value);
    } else {
        node_list stack = {0};
        value.is_place = last != DW_OP_stack_value;
        for (size_t i = 0; i < count - !value.is_place && !machine->failure; i++)
            step(machine, attribute, &operations[i], &stack);
        value.node = stack.count && !machine->failure ? vector_last(&stack) : NULL;
    }
    return value;
}

struct typed_value machine_run(struct machine *machine, Dwarf_Attribute *attribute,
                               const Dwarf_Op *operations, size_t count)
{
    struct typed_value whole = {0};
    size_t start = 0;
    if (count > MOST_OPERATIONS)
        return (struct typed_value){.node = fail(machine, TOO_COMPLEX)};
    for (size_t i = 0; i < count; i++) {
        bool in_bits = operations[i].atom == DW_OP_bit_piece;
        if (!in_bits && operations[i].atom != DW_OP_piece)
            continue;
        /* A piece that cannot be had spoils only the members in it. */
        struct typed_value part = run_simple(machine, attribute, operations + start, i - start);
        struct typed_piece piece = {part.pieces.count ? part.pieces.items[0].node : part.node, part.is_place,
                                    operations[i].number * (in_bits ? 1 : 8)};
        if (in_bits && operations[i].number2)
            piece.node = part.is_place ? NULL
                                       : combine(machine, OP_SHIFT_RIGHT_UNSIGNED, piece.node,
                                                 number(machine, operations[i].number2));
        vector_push(machine->probes->arena, &whole.pieces, piece);
        machine->failure = NULL;
        start = i + 1;
    }
    return start ? whole : run_simple(machine, attribute, operations, count);
}

/* GCC can describe several moments at one address, and gives all but the last an empty range. */
bool machine_find_expression(const struct machine *machine, Dwarf_Attribute *attribute, bool prefers_start,
                             Dwarf_Op **operations, size_t *count)
{
    uint64_t address = machine->site->place.address;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Op *entry;
    size_t length;
    *count = 0;
    /* Go writes DWARF 4 with the older form, which elfutils 0.188 refuses. A short block is encoded the same.
     */
    if (attribute->form == DW_FORM_block1 && *attribute->valp <= INT8_MAX)
        attribute->form = DW_FORM_exprloc;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(attribute, next, &base, &start, &end, &entry, &length)) > 0;) {
        bool covers = start <= address && address < end;
        if (!covers && (start != address || end != address))
            continue;
        *operations = entry;
        *count = length;
        if (covers || prefers_start)
            break;
    }
    return *count;
}
