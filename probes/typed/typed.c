#include "probes/typed/walker.h"

#include <string.h>

#include "abi/kernel.h"

enum {
    WORD_BITS = 64,
    FIRST_LATER_OPERAND = 64, /* stands for the first of a kernel function's arguments that is no operand */
};

struct ctype_source *typed_source_of_btf(struct probes *probes, const struct btf *btf)
{
    const char *key = arena_printf(probes->arena, "%p", (const void *)btf);
    struct ctype_source *source = map_get(&probes->type_sources, key);
    if (!source) {
        source = ctype_source_of_btf(probes->arena, btf);
        map_put(probes->arena, &probes->type_sources, key, source);
    }
    return source;
}

void typed_offer(struct probes *probes, struct typed_site *site, struct typed_variable variable,
                 bool is_listed)
{
    site->site.is_typed = true;
    vector_push(probes->arena, &site->variables, variable);
    if (is_listed)
        vector_push(probes->arena, &site->site.variables,
                    (struct probe_variable){variable.name, TYPE_LONG, variable.type});
}

void typed_add_variable(struct probes *probes, struct typed_site *site, const char *name, uint32_t type,
                        unsigned operand)
{
    if (!site->types)
        site->types = typed_source_of_btf(probes, site->btf);
    typed_offer(
        probes, site,
        (struct typed_variable){arena_printf(probes->arena, "$%s", name), ctype_of_btf(site->types, type),
                                strcmp(name, "return") == 0 ? ROLE_RESULT : ROLE_PARAMETER, operand, NULL},
        true);
}

void typed_add_parameters(struct probes *probes, struct typed_site *site, const struct btf_type *function,
                          unsigned first, unsigned most)
{
    const struct btf_type *prototype = btf__type_by_id(site->btf, function->type);
    for (unsigned i = first; i < btf_vlen(prototype); i++) {
        const struct btf_param *parameter = &btf_params(prototype)[i];
        if (!parameter->type || btf__resolve_size(site->btf, parameter->type) > (int64_t)sizeof(uint64_t))
            return;
        typed_add_variable(probes, site, btf__name_by_offset(site->btf, parameter->name_off), parameter->type,
                           i - first < most ? i - first : FIRST_LATER_OPERAND + i - first - most);
    }
}

struct site *typed_entry_site(struct probes *probes, const struct site *site, enum probe_kind kind)
{
    const struct typed_site *original = (const struct typed_site *)site;
    struct typed_site *entry = arena_new(probes->arena, struct typed_site);
    *entry = (struct typed_site){.site = *site, .btf = original->btf, .types = original->types};
    entry->site.attachment.kind = kind;
    entry->site.attachment.operands = 0;
    entry->site.variables = (probe_variable_list){0};
    entry->site.labels = (site_label_list){0};
    vector_each(variable, &original->variables)
        if (variable->role != ROLE_RESULT)
            typed_offer(probes, entry, *variable, true);
    return &entry->site;
}

int64_t typed_offset(const struct btf *btf, const char *type, const char *member)
{
    struct arena arena = {0};
    struct ctype_source *source = ctype_source_of_btf(&arena, btf);
    const struct ctype *record = source->find(source, type);
    struct ctype_member found;
    int64_t offset =
        record && ctype_find_member(record, member, &found, NULL) ? (int64_t)found.bit_offset / 8 : -1;
    arena_free(&arena);
    return offset;
}

/* ---- Reading and writing ---- */

struct node *walker_number(const struct walker *walker, int64_t value)
{
    return node_number(walker->probes->arena, walker->span, value);
}

struct node *walker_combine(const struct walker *walker, enum operation operation, struct node *left,
                            struct node *right)
{
    struct node *node = node_operation(walker->probes->arena, NODE_BINARY, operation, left, right);
    node->span = walker->span;
    return node;
}

static struct node *apply(const struct walker *walker, enum operation operation, struct node *left,
                          uint64_t right)
{
    return walker_combine(walker, operation, left, walker_number(walker, (int64_t)right));
}

static struct typed_value fail(const struct walker *walker, const struct typed_value *value,
                               const char *complaint)
{
    problem_describe(walker->problem, "'%s' %s", value->type->name, complaint);
    return (struct typed_value){0};
}

static uint64_t bits_of(const struct typed_value *value)
{
    return value->bit_size ? value->bit_size : (uint64_t)value->type->size * 8;
}

/* Narrows the value to the one piece that holds it, and moves whole bytes of its offset into its address. */
static struct typed_value settle(const struct walker *walker, struct typed_value value)
{
    for (size_t i = 0; i < value.pieces.count; i++) {
        const struct typed_piece *piece = &value.pieces.items[i];
        if (value.bit_offset < piece->bits) {
            value.node = value.bit_offset + bits_of(&value) <= piece->bits ? piece->node : NULL;
            value.is_place = piece->is_place;
            break;
        }
        value.bit_offset -= piece->bits;
    }
    value.pieces.count = 0;
    if (!value.node || (!value.is_place && value.bit_offset + bits_of(&value) > WORD_BITS))
        return fail(walker, &value, "is optimised out here, in whole or in part");
    value.node = node_copy(walker->probes->arena, value.node);
    if (value.is_place && value.bit_offset >= 8) {
        value.node = apply(walker, OP_ADD, value.node, value.bit_offset / 8);
        value.bit_offset %= 8;
    }
    return value;
}

static bool is_number(const struct walker *walker, const struct typed_value *value)
{
    bool is_whole_record = value->type->kind == CTYPE_RECORD && (value->is_place || value->pieces.count);
    if (value->type->size > 0 && bits_of(value) <= WORD_BITS && !is_whole_record)
        return true;
    fail(walker, value,
         value->type->kind == CTYPE_RECORD
             ? "is not a number; choose a member with ->, take its address with &, or describe it with $"
             : "is not a number of up to 64 bits; take its address with &");
    return false;
}

static struct node *load(const struct walker *walker, const struct typed_value *place, uint64_t skipped,
                         uint64_t bytes)
{
    struct node *address = node_copy(walker->probes->arena, place->node);
    return builtin_call(walker->probes, walker->span,
                        place->type->source->is_user ? "__user_integer" : "__kernel_integer",
                        skipped ? apply(walker, OP_ADD, address, skipped) : address,
                        walker_number(walker, (int64_t)bytes), NULL);
}

static struct node *address_of(const struct walker *walker, struct typed_value value,
                               const struct ctype *target)
{
    struct typed_value place = settle(walker, value);
    if (!place.type || !place.is_place || place.bit_size)
        return fail(walker, &value, "has no address here").node;
    place.node->target_type = ctype_pointer_to(target);
    return place.node;
}

static struct node *fetch_bits(const struct walker *walker, struct typed_value value)
{
    if (!is_number(walker, &value))
        return NULL;
    value = settle(walker, value);
    if (!value.type)
        return NULL;
    uint64_t bits = bits_of(&value);
    struct node *node = value.node;
    if (value.is_place && value.bit_offset + bits > WORD_BITS) {
        /* A wide bit field in a packed struct can touch nine bytes. */
        node = walker_combine(
            walker, OP_OR,
            apply(walker, OP_SHIFT_RIGHT_UNSIGNED, load(walker, &value, 0, 8), value.bit_offset),
            apply(walker, OP_SHIFT_LEFT, load(walker, &value, 8, 1), WORD_BITS - value.bit_offset));
        value.bit_offset = 0;
    } else if (value.is_place) {
        node = load(walker, &value, 0, (value.bit_offset + bits + 7) / 8);
    }
    if (bits < WORD_BITS)
        node =
            apply(walker, value.type->is_signed ? OP_SHIFT_RIGHT : OP_SHIFT_RIGHT_UNSIGNED,
                  apply(walker, OP_SHIFT_LEFT, node, WORD_BITS - bits - value.bit_offset), WORD_BITS - bits);
    node->target_type = value.type;
    return node;
}

struct node *walker_fetch_word(const struct walker *walker, struct typed_value value)
{
    return value.is_place ? load(walker, &value, 0, sizeof(uint64_t))
                          : node_copy(walker->probes->arena, value.node);
}

/* Its first word is the significand. */
static struct node *fetch_extended(const struct walker *walker, struct typed_value value)
{
    bool is_quadruple = walker->site->arch->calls.has_quadruple_floats;
    struct ctype_member low = {.type = value.type, .bit_size = WORD_BITS};
    struct ctype_member high = {
        .type = value.type, .bit_offset = WORD_BITS, .bit_size = is_quadruple ? WORD_BITS : 16};
    struct node *significand = fetch_bits(walker, walker_member(value, &low));
    struct node *top = significand ? fetch_bits(walker, walker_member(value, &high)) : NULL;
    return top ? builtin_call(walker->probes, walker->span,
                              is_quadruple ? "__float_of_quadruple" : "__float_of_extended", significand, top,
                              NULL)
               : NULL;
}

/* An array stands for its address. */
struct node *walker_fetch(const struct walker *walker, struct typed_value value)
{
    if (value.type->kind == CTYPE_ARRAY)
        return address_of(walker, value, value.type->target);
    enum float_form form = value.type->float_form;
    if (form == FORM_EXTENDED)
        return fetch_extended(walker, value);
    if (value.type->kind == CTYPE_FLOAT && !form)
        return fail(walker, &value, "is a kind of float that tscript cannot read; take its address with &")
            .node;
    struct node *bits = fetch_bits(walker, value);
    return bits && form
               ? builtin_call(walker->probes, walker->span,
                              form == FORM_SINGLE ? "__float_of_single" : "__float_of_bits", bits, NULL)
               : bits;
}

/* `old` with the value's bits replaced. */
static struct node *merge(const struct walker *walker, const struct typed_value *value, struct node *old,
                          struct node *replacement)
{
    uint64_t mask = UINT64_MAX >> (WORD_BITS - bits_of(value)) << value->bit_offset;
    return walker_combine(
        walker, OP_OR, apply(walker, OP_AND, old, ~mask),
        apply(walker, OP_AND, apply(walker, OP_SHIFT_LEFT, replacement, value->bit_offset), mask));
}

/* Whether the kernel will go on to use what the operand was taken from. */
static bool is_live_operand(const struct walker *walker, const struct node *node)
{
    if (node->kind != NODE_CALL || strcmp(node->text, "__operand") != 0)
        return false;
    enum probe_kind kind = walker->site->attachment.kind;
    return node_child(node, 0)->number == RETURN_OPERAND ? kind == PROBE_RETURN || kind == PROBE_NETFILTER
                                                         : kind == PROBE_FUNCTION;
}

static struct node *store(const struct walker *walker, struct typed_value value, struct node *replacement)
{
    struct probes *probes = walker->probes;
    if (value.type->kind == CTYPE_ARRAY)
        return fail(walker, &value, "can be changed only an element at a time").node;
    if (!is_number(walker, &value))
        return NULL;
    struct typed_value place = settle(walker, value);
    if (!place.type)
        return NULL;
    enum float_form form = value.type->float_form;
    if (form)
        replacement =
            builtin_call(probes, walker->span, form == FORM_SINGLE ? "__single_of_float" : "__bits_of_float",
                         replacement, NULL);
    uint64_t bytes = (place.bit_offset + bits_of(&place) + 7) / 8;
    bool is_register = place.node->kind == NODE_CALL && strcmp(place.node->text, "__register") == 0;
    bool is_operand = is_live_operand(walker, place.node);
    if (place.is_place && bytes <= sizeof(uint64_t)) {
        if (place.bit_size)
            replacement = merge(walker, &place, load(walker, &place, 0, bytes), replacement);
        return builtin_call(probes, walker->span,
                            value.type->source->is_user ? "__user_store" : "__kernel_store", place.node,
                            walker_number(walker, (int64_t)bytes), replacement, NULL);
    }
    if (place.is_place || !(is_register || is_operand)) {
        problem_describe(
            walker->problem,
            "this '%s' is neither in memory nor in a general register here, so it cannot be changed",
            value.type->name);
        return NULL;
    }
    struct node *number = node_copy(probes->arena, node_child(place.node, 0));
    return builtin_call(probes, walker->span, is_operand ? "__set_operand" : "__set_register", number,
                        place.is_member ? merge(walker, &place, place.node, replacement) : replacement, NULL);
}

/* ---- Walking ---- */

struct typed_value walker_follow(const struct walker *walker, struct typed_value pointer)
{
    if (pointer.type->kind != CTYPE_POINTER)
        return pointer;
    struct node *address = walker_fetch(walker, pointer);
    return (struct typed_value){
        .type = address ? ctype_complete(pointer.type->target) : NULL, .node = address, .is_place = true};
}

struct typed_value walker_member(struct typed_value record, const struct ctype_member *member)
{
    record.type = member->type;
    record.bit_offset += member->bit_offset;
    record.bit_size = member->bit_size;
    record.is_member = true;
    return record;
}

/* As in C++, `->` and `[]` apply to the pointer or array that a reference stands for. */
static struct typed_value see_through_reference(const struct walker *walker, struct typed_value value)
{
    const struct ctype *target = value.type->is_reference ? value.type->target : NULL;
    return target && (target->kind == CTYPE_POINTER || target->kind == CTYPE_ARRAY)
               ? walker_follow(walker, value)
               : value;
}

static struct typed_value take_member(const struct walker *walker, struct typed_value base, const char *name)
{
    struct arena *arena = walker->probes->arena;
    struct ctype_member member;
    text_list names = {0};
    base = walker_follow(walker, base);
    if (!base.type)
        return base;
    if (ctype_find_member(base.type, name, &member, &names))
        return walker_member(base, &member);
    if (base.type->tag)
        return fail(walker, &base, "is declared, but its members are not described");
    const char *hint = suggest_name(arena, name, &names);
    if (!hint && names.count && base.type->source->is_user)
        hint = arena_printf(arena, "it has %s", text_list_join(arena, &names, " "));
    return fail(walker, &base,
                arena_printf(arena, "has no member '%s'%s%s", name, hint ? "; " : "", hint ? hint : ""));
}

static struct typed_value take_element(const struct walker *walker, struct typed_value base,
                                       const struct node *index)
{
    struct ctype_view view = ctype_view_of(base.type);
    if (view.meaning == MEANS_LIST)
        base = walker_member(base, &view.start);
    if ((base.type->kind != CTYPE_ARRAY && base.type->kind != CTYPE_POINTER) || index->children.count != 2)
        return fail(walker, &base, "cannot be indexed in this way");
    const struct ctype *element = ctype_complete(base.type->target);
    struct node *position = node_child(index, 1);
    if (element->size <= 0)
        return fail(walker, &base, "points to something of unknown size");
    if (base.type->kind == CTYPE_ARRAY && !base.is_place && position->kind == NODE_NUMBER &&
        (uint64_t)position->number < (uint64_t)base.type->count)
        return walker_member(
            base, &(struct ctype_member){.type = element,
                                         .bit_offset = (uint64_t)(position->number * element->size) * 8});
    struct node *start = walker_fetch(walker, base);
    if (!start)
        return (struct typed_value){0};
    return (struct typed_value){
        .type = element,
        .node = walker_combine(walker, OP_ADD, start,
                               apply(walker, OP_MULTIPLY, position, (uint64_t)element->size)),
        .is_place = true};
}

static struct node *saved_register(const struct walker *walker, uint64_t number)
{
    walker->site->attachment.operands |= UINT64_C(1) << (FIRST_REGISTER_BIT + number);
    return builtin_call(walker->probes, walker->span, "__register", walker_number(walker, (int64_t)number),
                        NULL);
}

/* It is in a register or on the stack. At a return, either may have been overwritten. */
static struct typed_value later_argument(const struct walker *walker, const struct typed_variable *variable)
{
    const struct arch *arch = walker->site->arch;
    if (walker->site->attachment.kind == PROBE_RETURN) {
        struct node *name = node_named(walker->probes->arena, NODE_CONTEXT, walker->span, variable->name);
        return (struct typed_value){
            .type = variable->type,
            .node = node_add(walker->probes->arena,
                             node_named(walker->probes->arena, NODE_AT, walker->span, "@entry"), name)};
    }
    uint64_t number = variable->operand - FIRST_LATER_OPERAND;
    if (number < arch->kernel.later_arguments)
        return (struct typed_value){.type = variable->type,
                                    .node = saved_register(walker, arch->kernel.later_register + number)};
    return (struct typed_value){
        .type = variable->type,
        .is_place = true,
        .node = apply(walker, OP_ADD, saved_register(walker, arch->registers.sp),
                      arch->calls.pushed_bytes + (number - arch->kernel.later_arguments) * sizeof(uint64_t))};
}

struct typed_value walker_variable(const struct walker *walker, const struct typed_variable *variable)
{
    struct typed_site *site = (struct typed_site *)walker->site;
    if (site->locate)
        return site->locate(walker->probes, site, variable, walker->span, walker->problem);
    if (variable->operand >= FIRST_LATER_OPERAND)
        return later_argument(walker, variable);
    site->site.attachment.operands |= UINT64_C(1) << variable->operand;
    return (struct typed_value){.type = variable->type,
                                .node = builtin_call(walker->probes, walker->span, "__operand",
                                                     walker_number(walker, variable->operand), NULL)};
}

/* The problem already says that there is no such variable. */
static struct typed_value take_variable(const struct walker *walker, const char *name)
{
    struct typed_site *site = (struct typed_site *)walker->site;
    vector_each(variable, &site->variables)
        if (strcmp(variable->name, name) == 0)
            return walker_variable(walker, variable);
    struct problem reason = {0};
    struct typed_value value = {0};
    if (site->find_global)
        value = site->find_global(walker->probes, site, name + 1, walker->span, &reason);
    else if (site->btf)
        value = walker_kernel_variable(walker, name + 1);
    if (reason.text[0])
        *walker->problem = reason;
    return value;
}

/* Splits off the `$` that end a name. */
static const char *plain_name(const struct walker *walker, const char *name, size_t *detail)
{
    size_t length = strlen(name);
    while (length && name[length - 1] == '$')
        length--;
    *detail = strlen(name) - length;
    return arena_text(walker->probes->arena, name, length);
}

static struct typed_value evaluate(const struct walker *walker, struct node *node, size_t *detail)
{
    if (node->is_resolved)
        return (struct typed_value){.type = node->target_type, .node = node};
    if (node->kind == NODE_CONTEXT)
        return take_variable(walker, plain_name(walker, node->text, detail));
    if (node_is_named(node, "@cast"))
        return walker_cast(walker, node);
    if (node_is_named(node, "@var"))
        return walker_global(walker, node);
    if (node->kind == NODE_AT) {
        problem_describe(walker->problem, "a constant has no members and no address");
        return (struct typed_value){0};
    }
    struct typed_value base = evaluate(walker, node_child(node, 0), detail);
    if (base.type && *detail)
        problem_describe(walker->problem, "'$' can stand only at the end, as in $task->comm$");
    if (!base.type || *detail)
        return (struct typed_value){0};
    if (node->kind == NODE_UNARY) {
        /* The address of a bare @cast is the one that it was given. */
        struct node *address = node_is_named(node_child(node, 0), "@cast")
                                   ? walker_fetch(walker, base)
                                   : address_of(walker, base, base.type);
        return (struct typed_value){.type = address ? address->target_type : NULL, .node = address};
    }
    base = see_through_reference(walker, base);
    if (!base.type)
        return base;
    if (node->kind == NODE_INDEX)
        return take_element(walker, base, node);
    const char *name = plain_name(walker, node->text, detail);
    return *name ? take_member(walker, base, name) : base;
}

const struct node *typed_root(const struct node *expression)
{
    while (!expression->is_resolved && (expression->kind == NODE_MEMBER || expression->kind == NODE_INDEX ||
                                        expression->kind == NODE_UNARY || expression->kind == NODE_ASSIGN))
        expression = node_child(expression, 0);
    return expression;
}

struct node *typed_read(struct probes *probes, struct site *site, struct node *expression,
                        struct problem *problem)
{
    struct walker walker = {probes, site, expression->span, problem};
    size_t detail = 0;
    if (expression->kind == NODE_CONTEXT && strcmp(expression->text, "$$name") == 0)
        return walker_own_text(&walker, site->name ? site->name : "");
    if (expression->kind == NODE_CONTEXT && expression->text[1] == '$') {
        const char *name = plain_name(&walker, expression->text, &detail);
        return walker_describe_all(&walker, name, detail);
    }
    if (node_is_named(expression, "@const") || node_is_named(expression, "@enum"))
        return walker_constant(&walker, expression);
    if (node_is_named(expression, "@enumname")) {
        struct node *number = node_child(expression, 0);
        return walker_enum_name(&walker, expression,
                                expression->children.count > 1 ? (struct typed_value){.node = number}
                                                               : evaluate(&walker, number, &detail));
    }
    bool is_change = expression->kind == NODE_ASSIGN;
    struct typed_value value = evaluate(&walker, is_change ? node_child(expression, 0) : expression, &detail);
    if (!value.type)
        return NULL;
    if (is_change)
        return detail ? fail(&walker, &value, "cannot be changed through its description").node
                      : store(&walker, value, node_child(expression, 1));
    if (detail)
        return walker_describe(&walker, value, detail);
    return ctype_view_of(value.type).meaning == MEANS_TEXT ? walker_string(&walker, value)
                                                           : walker_fetch(&walker, value);
}
