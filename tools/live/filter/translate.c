#include "tools/live/filter/translate.h"

#include <inttypes.h>
#include <string.h>

#include "support/buffer.h"

/* Makes the filter false, and is an integer. */
#define SPOIL "(_filter_spoilt = 1)"

struct translation {
    struct arena *arena;
    const struct resolver *resolver;
    text_list needs; /* what the event's fields must be like */
    size_t local_count;
    bool is_impossible, may_spoil;
};

/* The ways in which a node may turn out, by their kind. A way that it cannot take has no expression. */
struct operand {
    struct alternative as[VALUE_KINDS];
};

const char *script_string(struct arena *arena, const char *text)
{
    struct buffer out = {0};
    buffer_add_text(&out, "\"");
    for (const unsigned char *next = (const unsigned char *)text; *next; next++) {
        if (*next < ' ' || *next > '~')
            buffer_printf(&out, "\\%03o", *next);
        else
            buffer_printf(&out, "%s%c", *next == '"' || *next == '\\' ? "\\" : "", *next);
    }
    buffer_add_text(&out, "\"");
    return buffer_finish(&out, arena);
}

static struct operand just(enum value_kind kind, const char *expression)
{
    struct operand operand = {0};
    operand.as[kind] = (struct alternative){.kind = kind, .expression = expression};
    return operand;
}

/* Of conditions, where NULL is true. */
static const char *both(const struct translation *translation, const char *one, const char *other)
{
    return one && other ? arena_printf(translation->arena, "(%s && %s)", one, other) : one ? one : other;
}

static const char *choice(const struct translation *translation, const char *condition, const char *then,
                          const char *otherwise)
{
    return arena_printf(translation->arena, "(%s ? %s : %s)", condition, then, otherwise);
}

static const char *enclosed(const struct translation *translation, const char *text)
{
    return text ? arena_printf(translation->arena, "(%s)", text) : NULL;
}

static const char *new_local(struct translation *translation, const char *stem)
{
    return arena_printf(translation->arena, "_filter_%s%zu", stem, translation->local_count++);
}

/* Makes `sum` stand for `next` too, which is of the same kind. */
static void merge(const struct translation *translation, struct alternative *sum, struct alternative next)
{
    if (!sum->expression || !next.condition) {
        *sum = next;
        return;
    }
    if (!sum->condition)
        return;
    sum->expression = choice(translation, sum->condition, sum->expression, next.expression);
    if (sum->is_in_bounds || next.is_in_bounds)
        sum->is_in_bounds = choice(translation, sum->condition, sum->is_in_bounds ? sum->is_in_bounds : "1",
                                   next.is_in_bounds ? next.is_in_bounds : "1");
    sum->condition = arena_printf(translation->arena, "(%s || %s)", sum->condition, next.condition);
}

static struct operand translate_field(const struct translation *translation,
                                      const struct field_reference *field)
{
    alternative_list found = {0};
    struct operand operand = {0};
    translation->resolver->resolve(translation->resolver, translation->arena, field, &found);
    vector_each(each, &found)
        merge(translation, &operand.as[each->kind],
              (struct alternative){enclosed(translation, each->condition), each->kind,
                                   enclosed(translation, each->expression),
                                   enclosed(translation, each->is_in_bounds)});
    return operand;
}

/* Adds one of the ways in which an operator gives an integer. `right` is NULL for a unary one. */
static void add_case(struct translation *translation, struct alternative *cases,
                     const struct alternative *left, const struct alternative *right, const char *expression)
{
    const char *is_in_bounds = both(translation, left->is_in_bounds, right ? right->is_in_bounds : NULL);
    translation->may_spoil |= is_in_bounds != NULL;
    merge(
        translation, cases,
        (struct alternative){.condition = both(translation, left->condition, right ? right->condition : NULL),
                             .expression = is_in_bounds ? choice(translation, is_in_bounds, expression, SPOIL)
                                                        : expression});
}

/* That one of the cases applies becomes a need of the whole filter. */
static const char *settle(struct translation *translation, const struct alternative *cases)
{
    translation->is_impossible |= !cases->expression;
    if (cases->condition)
        text_list_add(translation->arena, &translation->needs, cases->condition);
    return cases->expression ? cases->expression : "0";
}

/* `for_float` is the text that makes an integer of a float, in front of its parentheses. NULL if none does.
 */
static const char *as_integer(struct translation *translation, struct operand operand, const char *for_float)
{
    struct alternative cases = {0};
    const struct alternative *whole = &operand.as[VALUE_INTEGER];
    const struct alternative *real = &operand.as[VALUE_FLOAT];
    if (whole->expression)
        add_case(translation, &cases, whole, NULL, whole->expression);
    if (real->expression && for_float)
        add_case(translation, &cases, real, NULL,
                 arena_printf(translation->arena, "(%s(%s))", for_float, real->expression));
    return settle(translation, &cases);
}

/* Each piece is looked for in what the one before has left. */
static const char *match(const struct translation *translation, const char *subject, const text_list *pieces)
{
    struct arena *arena = translation->arena;
    const char *first = pieces->items[0];
    const char *last = vector_last(pieces);
    struct buffer out = {0};
    buffer_printf(&out, "((_filter_end = strlen(_filter_text = %s) - %zu) >= (_filter_at = %zu)", subject,
                  strlen(last), strlen(first));
    if (*first)
        buffer_printf(&out, " && substr(_filter_text, 0, _filter_at) == %s", script_string(arena, first));
    if (*last)
        buffer_printf(&out, " && substr(_filter_text, _filter_end, %zu) == %s", strlen(last),
                      script_string(arena, last));
    for (size_t i = 1; i + 1 < pieces->count; i++)
        buffer_printf(
            &out,
            " && (_filter_gap = strpos(substr(_filter_text, _filter_at, _filter_end - _filter_at), %s)) >= 0"
            " && (_filter_at += _filter_gap + %zu)",
            script_string(arena, pieces->items[i]), strlen(pieces->items[i]));
    buffer_add_text(&out, ")");
    return buffer_finish(&out, arena);
}

static const char *compare(const struct translation *translation, const struct filter_node *node,
                           const char *left, const char *right)
{
    struct arena *arena = translation->arena;
    bool is_literal_first = node->left->operation == FILTER_STRING;
    const text_list *pieces = is_literal_first ? &node->left->pieces : &node->right->pieces;
    const char **field = is_literal_first ? &right : &left;
    if (filter_is_pattern(pieces))
        return arena_printf(arena, "(%s%s)", node->operation == FILTER_UNEQUAL ? "!" : "",
                            match(translation, *field, pieces));
    if (filter_is_prefix(pieces))
        *field = arena_printf(arena, "substr(%s, 0, %zu)", *field, strlen(pieces->items[0]));
    return arena_printf(arena, "(%s %s %s)", left, filter_spelling(node->operation), right);
}

/* An operand that meets both an integer and a float stands twice in the text, which would double with each
 * level of nesting. So the result of an operator is put in a local. Returns the assignment, or NULL. */
static const char *hold(struct translation *translation, const struct filter_node *node,
                        struct operand *operand, const struct operand *other)
{
    struct alternative *whole = &operand->as[VALUE_INTEGER];
    if (!node->left || !whole->expression || whole->condition || whole->is_in_bounds ||
        !other->as[VALUE_INTEGER].expression || !other->as[VALUE_FLOAT].expression)
        return NULL;
    const char *local = new_local(translation, "held");
    const char *assignment = arena_printf(translation->arena, "(%s = %s)", local, whole->expression);
    whole->expression = local;
    return assignment;
}

static const char *translate_comparison(struct translation *translation, const struct filter_node *node,
                                        struct operand left, struct operand right)
{
    const char *assignment = hold(translation, node->left, &left, &right);
    assignment = assignment ? assignment : hold(translation, node->right, &right, &left);
    struct alternative cases = {0};
    for (const struct alternative *one = left.as; one < left.as + VALUE_KINDS; one++)
        for (const struct alternative *other = right.as; other < right.as + VALUE_KINDS; other++)
            if (one->expression && other->expression &&
                (one->kind == VALUE_STRING) == (other->kind == VALUE_STRING))
                add_case(translation, &cases, one, other,
                         compare(translation, node, one->expression, other->expression));
    const char *result = settle(translation, &cases);
    return assignment ? arena_printf(translation->arena, "(%s & 0 | %s)", assignment, result) : result;
}

static const char *translate_bitwise(struct translation *translation, const struct filter_node *node,
                                     const char *left, const char *right)
{
    struct arena *arena = translation->arena;
    const char *spelling = node->operation == FILTER_SHIFT_RIGHT ? ">>>" : filter_spelling(node->operation);
    if (node->operation > FILTER_SHIFT_RIGHT ||
        (node->right->operation == FILTER_INTEGER && (uint64_t)node->right->integer < 64))
        return arena_printf(arena, "(%s %s %s)", left, spelling, right);
    const char *count = new_local(translation, "count");
    translation->may_spoil = true;
    return arena_printf(arena, "((%s = %s) >>> 6 ? " SPOIL " : %s %s %s)", count, right, left, spelling,
                        count);
}

static struct operand translate_sign(const struct translation *translation, enum filter_operator sign,
                                     struct operand operand)
{
    operand.as[VALUE_STRING].expression = NULL;
    for (struct alternative *each = operand.as; each < operand.as + VALUE_KINDS; each++)
        if (each->expression && sign == FILTER_MINUS)
            each->expression = arena_printf(translation->arena, "(-%s)", each->expression);
    return operand;
}

static struct operand translate_leaf(const struct translation *translation, const struct filter_node *node)
{
    struct arena *arena = translation->arena;
    if (node->operation == FILTER_FIELD)
        return translate_field(translation, &node->field);
    if (node->operation == FILTER_STRING)
        return just(VALUE_STRING, script_string(arena, node->pieces.items[0]));
    if (node->operation == FILTER_INTEGER)
        return just(VALUE_INTEGER, arena_printf(arena, "%" PRIu64, (uint64_t)node->integer));
    uint64_t bits;
    memcpy(&bits, &node->real, sizeof bits);
    return just(VALUE_FLOAT, arena_printf(arena, "bits_to_float(%#" PRIx64 ")", bits));
}

static struct operand translate(struct translation *translation, const struct filter_node *node)
{
    struct arena *arena = translation->arena;
    enum filter_operator operation = node->operation;
    if (!node->left)
        return translate_leaf(translation, node);
    struct operand left = translate(translation, node->left);
    if (operation == FILTER_PLUS || operation == FILTER_MINUS)
        return translate_sign(translation, operation, left);
    if (!node->right)
        return just(VALUE_INTEGER,
                    arena_printf(arena, "(%s%s)", filter_spelling(operation),
                                 as_integer(translation, left, operation == FILTER_NOT ? "0.0 != " : NULL)));
    struct operand right = translate(translation, node->right);
    if (filter_is_comparison(operation))
        return just(VALUE_INTEGER, translate_comparison(translation, node, left, right));
    const char *for_float = operation >= FILTER_AND ? "float_to_long" : NULL;
    const char *first = as_integer(translation, left, for_float);
    const char *second = as_integer(translation, right, for_float);
    /* Where the right operand decides, LTTng gives its very value, and not 1. */
    if (operation >= FILTER_AND)
        return just(VALUE_INTEGER, operation == FILTER_AND ? choice(translation, first, second, "0")
                                                           : choice(translation, first, "1", second));
    return just(VALUE_INTEGER, translate_bitwise(translation, node, first, second));
}

const char *filter_translate(struct arena *arena, const struct filter *filter,
                             const struct resolver *resolver)
{
    struct translation translation = {.arena = arena, .resolver = resolver};
    const char *result = as_integer(&translation, translate(&translation, filter->root), NULL);
    if (translation.is_impossible)
        return NULL;
    if (translation.may_spoil)
        result = arena_printf(arena, "!(_filter_spoilt = 0) && %s && !_filter_spoilt", result);
    vector_push(arena, &translation.needs, result);
    return enclosed(&translation, text_list_join(arena, &translation.needs, " && "));
}
