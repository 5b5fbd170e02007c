/* @entry(EXPRESSION): a value from the start of the call that a probe fires in.
 *
 * The handler gets a partner at the entry. For each @entry, both have a local of the same name, which the
 * partner sets and puts into the table of calls in progress (runtime/core/context/calls.c). The handler
 * starts by taking the values out, and does not run at the return of a call whose start was not seen. */
#include "lang/check/resolver.h"

static const char SLOT[] = ENTRY_WAS_SEEN;

struct entry_values {
    struct pairing pairing;
    struct routine *partner; /* once there is a value */
    variable_list locals;    /* the handler's */
};

static struct entry_values *values_of(struct resolver *resolver, const struct node *node)
{
    struct routine *handler = resolver->routine;
    struct provider *provider = resolver->program->provider;
    struct pairing pairing = {0};
    if (!handler->entry_values && handler->binding && provider->pair &&
        provider->pair(provider, handler->binding, node->span, &pairing)) {
        handler->entry_values = arena_new(resolver->program->arena, struct entry_values);
        handler->entry_values->pairing = pairing;
    }
    struct entry_values *values = handler->entry_values;
    return values && values->pairing.entry && (!values->pairing.continues || node->number) ? values : NULL;
}

bool entry_is_defined(struct resolver *resolver, const struct node *node)
{
    const struct entry_values *values = node->children.count == 1 ? values_of(resolver, node) : NULL;
    if (!values)
        return false;
    struct routine stand_in = {.name = resolver->routine->name,
                               .unit = resolver->routine->unit,
                               .binding = values->pairing.entry,
                               .entry_values = arena_new(resolver->program->arena, struct entry_values)};
    return is_defined(&(struct resolver){resolver->program, &stand_in, 0}, node_child(node, 0));
}

static struct routine *add_partner(struct program *program, struct routine *handler, struct span span)
{
    const struct pairing *pairing = &handler->entry_values->pairing;
    struct routine *partner = add_routine(program, handler->unit, handler->name, handler->span);
    partner->cause = handler->cause;
    partner->origin = handler->origin;
    partner->group = handler->group;
    partner->is_optional = handler->is_optional;
    partner->entry_values = arena_new(program->arena, struct entry_values); /* it has no entry of its own */
    partner->binding = pairing->entry;
    partner->body = node_new(program->arena, NODE_BLOCK, span);
    prepare_handler(program, partner);
    resolve_routine(program, partner);
    for (size_t i = 0; i < COUNT_OF(pairing->key); i++) {
        resolve_value(&(struct resolver){program, partner, 0}, pairing->entry_key[i]);
        resolve_value(&(struct resolver){program, handler, 0}, pairing->key[i]);
        pairing->entry_key[i]->is_resolved = pairing->key[i]->is_resolved = true;
    }
    return partner;
}

static struct node *local(struct program *program, struct span span, const char *name)
{
    return node_named(program->arena, NODE_VARIABLE, span, name);
}

static struct node *assign(struct program *program, const char *name, struct node *value)
{
    return node_operation(program->arena, NODE_ASSIGN, OP_NONE, local(program, value->span, name), value);
}

void resolve_entry(struct resolver *resolver, struct node *node)
{
    struct program *program = resolver->program;
    struct routine *handler = resolver->routine;
    if (node->children.count != 1) {
        REJECT(resolver, node, TAG_ARGUMENT_COUNT, "@entry takes 1 argument, not %zu", node->children.count);
        return;
    }
    struct entry_values *values = values_of(resolver, node);
    if (!values) {
        resolver_reject(resolver, node, TAG_ENTRY,
                        "@entry can stand only in the .return probe of a function or a system call, and in a "
                        "replay the entry must have been recorded too")
            ->hint = "between markers, such as Ruby's and Python's, keep the value in an array by tid(), as "
                     "examples/runtimes/python-calls.tp does";
        return;
    }
    if (!values->partner)
        values->partner = add_partner(program, handler, node->span);
    const char *name = arena_printf(program->arena, "__entry_%zu", values->locals.count);
    struct variable *there = add_local(program, values->partner, name, node->span);
    struct node *capture = assign(program, name, node_child(node, 0));
    node_add(program->arena, values->partner->body, capture);
    resolve_statement(&(struct resolver){program, values->partner, 0}, capture);

    struct variable *here = add_local(program, handler, name, node->span);
    here->value.parent = &there->value;
    here->assignment = capture;
    here->source = there;
    vector_push(program->arena, &values->locals, here);
    *node = *local(program, node->span, name);
    resolve_value(resolver, node);
}

static struct node *take_slot(struct program *program, const struct routine *handler, const char *builtin,
                              struct node *const *key)
{
    struct arena *arena = program->arena;
    struct span span = key[0]->span;
    return assign(program, SLOT,
                  node_call(arena, span, builtin, node_number(arena, span, (int64_t)handler->group), key[0],
                            key[1], key[2], node_number(arena, span, handler->entry_values->pairing.nests),
                            NULL));
}

static struct node *with_slot(struct program *program, struct span span, const char *builtin, size_t number,
                              struct node *last)
{
    return node_call(program->arena, span, builtin, local(program, span, SLOT),
                     node_number(program->arena, span, (int64_t)number), last, NULL);
}

static void insert(struct program *program, struct routine *routine, size_t place, struct node *statement)
{
    resolve_statement(&(struct resolver){program, routine, 0}, statement);
    infer_statement_types(program, routine, statement);
    node_add(program->arena, routine->body, statement);
    struct node **statements = routine->body->children.items;
    for (size_t i = routine->body->children.count - 1; i > place; i--)
        statements[i] = statements[i - 1];
    statements[place] = statement;
}

void connect_entry_values(struct program *program, struct routine *handler)
{
    const struct entry_values *values = handler->entry_values;
    if (!values || !values->partner)
        return;
    struct arena *arena = program->arena;
    struct span span = values->pairing.key[0]->span;
    struct node *put = node_new(arena, NODE_BLOCK, span);
    struct node *take = node_new(arena, NODE_BLOCK, span);
    node_add(arena, put, take_slot(program, handler, "__call_open", values->pairing.entry_key));
    node_add(arena, take, take_slot(program, handler, "__call_find", values->pairing.key));
    if (values->pairing.is_certain)
        node_add(arena, take,
                 node_call(arena, span, "__count_as_dropped_unless", local(program, span, SLOT), NULL));
    if (!values->pairing.continues)
        node_add(arena, take, node_next_unless(arena, span, local(program, span, SLOT)));

    size_t counts[2] = {0};
    vector_each(item, &values->locals) {
        const char *name = (*item)->name;
        bool is_string = cell_type(&(*item)->value) == TYPE_STRING;
        size_t index = counts[is_string]++;
        struct node *kept = local(program, span, name);
        struct node *taken =
            with_slot(program, span, is_string ? "__call_string" : "__call_long", index, NULL);
        if ((*item)->value.number == NUMBER_FLOAT) {
            kept = node_call(arena, span, "__bits_of_float", kept, NULL);
            taken = node_call(arena, span, "__float_of_bits", taken, NULL);
        }
        node_add(arena, put,
                 with_slot(program, span, is_string ? "__call_put_string" : "__call_put_long", index, kept));
        node_add(arena, take, assign(program, name, taken));
    }
    node_add(arena, put, with_slot(program, span, "__call_release", true, NULL));
    node_add(arena, take, with_slot(program, span, "__call_release", values->pairing.continues, NULL));
    program->entry_longs = counts[0] > program->entry_longs ? counts[0] : program->entry_longs;
    program->entry_strings = counts[1] > program->entry_strings ? counts[1] : program->entry_strings;

    insert(program, values->partner, values->partner->body->children.count, put);
    insert(program, handler, handler->gate_count, take);
}
