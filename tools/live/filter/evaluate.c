#include "tools/live/filter/evaluate.h"

#include <math.h>
#include <string.h>

struct evaluation {
    const struct filter_subject *subject;
    bool is_spoilt; /* so the filter is false */
};

static bool matches(const char *text, const text_list *pieces)
{
    size_t length = strlen(pieces->items[0]);
    if (strncmp(text, pieces->items[0], length) != 0)
        return false;
    text += length;
    for (size_t i = 1; i + 1 < pieces->count; i++) {
        text = strstr(text, pieces->items[i]);
        if (!text)
            return false;
        text += strlen(pieces->items[i]);
    }
    const char *end = vector_last(pieces);
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

int filter_order(const text_list *left, const text_list *right)
{
    if (filter_is_pattern(left))
        return !matches(right->items[0], left);
    if (filter_is_pattern(right))
        return !matches(left->items[0], right);
    size_t length = filter_is_prefix(left) ? strlen(left->items[0]) : SIZE_MAX;
    if (filter_is_prefix(right) && strlen(right->items[0]) < length)
        length = strlen(right->items[0]);
    return length == SIZE_MAX ? strcmp(left->items[0], right->items[0])
                              : strncmp(left->items[0], right->items[0], length);
}

bool filter_order_holds(enum filter_operator comparison, int order)
{
    if (order < 0)
        return comparison == FILTER_LESS || comparison == FILTER_AT_MOST || comparison == FILTER_UNEQUAL;
    if (order > 0)
        return comparison == FILTER_GREATER || comparison == FILTER_AT_LEAST || comparison == FILTER_UNEQUAL;
    return comparison == FILTER_AT_MOST || comparison == FILTER_AT_LEAST || comparison == FILTER_EQUAL;
}

static struct filter_value integer(int64_t number)
{
    return (struct filter_value){.kind = VALUE_INTEGER, .integer = number};
}

static double real_of(struct filter_value value)
{
    return value.kind == VALUE_FLOAT ? value.real : (double)value.integer;
}

static int64_t truncated(struct filter_value value)
{
    if (value.kind != VALUE_FLOAT)
        return value.integer;
    return fabs(value.real) < 0x1p63 ? (int64_t)value.real : INT64_MIN;
}

static bool compare(const struct filter_node *node, struct filter_value left, struct filter_value right)
{
    if (left.kind == VALUE_STRING) {
        text_list fields[] = {{&left.text, 1, 1}, {&right.text, 1, 1}};
        return filter_order_holds(
            node->operation, filter_order(node->left->pieces.count ? &node->left->pieces : &fields[0],
                                          node->right->pieces.count ? &node->right->pieces : &fields[1]));
    }
    if (left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER)
        return filter_order_holds(node->operation,
                                  (left.integer > right.integer) - (left.integer < right.integer));
    if (isunordered(real_of(left), real_of(right)))
        return node->operation == FILTER_UNEQUAL;
    return filter_order_holds(node->operation,
                              (real_of(left) > real_of(right)) - (real_of(left) < real_of(right)));
}

static struct filter_value apply_unary(struct evaluation *evaluation, enum filter_operator operation,
                                       struct filter_value value)
{
    evaluation->is_spoilt |=
        value.kind == VALUE_STRING || (value.kind == VALUE_FLOAT && operation == FILTER_COMPLEMENT);
    if (operation == FILTER_NOT)
        return integer(real_of(value) == 0);
    if (operation == FILTER_COMPLEMENT)
        return integer(~value.integer);
    if (operation == FILTER_MINUS) {
        value.integer = (int64_t)-(uint64_t)value.integer;
        value.real = -value.real;
    }
    return value;
}

static uint64_t apply_bitwise(enum filter_operator operation, uint64_t left, uint64_t right)
{
    if (operation == FILTER_SHIFT_LEFT || operation == FILTER_SHIFT_RIGHT)
        return operation == FILTER_SHIFT_LEFT ? left << right % 64 : left >> right % 64;
    return operation == FILTER_BIT_AND  ? left & right
           : operation == FILTER_BIT_OR ? left | right
                                        : left ^ right;
}

/* A wrong type spoils the filter wherever it stands, so even the operands that && and || skip are visited. */
static struct filter_value evaluate(struct evaluation *evaluation, const struct filter_node *node,
                                    bool is_reached)
{
    enum filter_operator operation = node->operation;
    struct filter_value left = integer(node->integer);
    if (operation == FILTER_FLOAT || operation == FILTER_STRING)
        return (struct filter_value){operation == FILTER_FLOAT ? VALUE_FLOAT : VALUE_STRING, 0, node->real,
                                     ""};
    if (operation == FILTER_FIELD)
        evaluation->is_spoilt |= !evaluation->subject->find(evaluation->subject, &node->field, &left);
    if (!node->left)
        return left;
    left = evaluate(evaluation, node->left, is_reached);
    if (!node->right)
        return apply_unary(evaluation, operation, left);

    bool is_decided = operation >= FILTER_AND && (truncated(left) != 0) == (operation == FILTER_OR);
    struct filter_value right = evaluate(evaluation, node->right, is_reached && !is_decided);
    if (filter_is_comparison(operation)) {
        evaluation->is_spoilt |= (left.kind == VALUE_STRING) != (right.kind == VALUE_STRING);
        return integer(!evaluation->is_spoilt && compare(node, left, right));
    }
    if (operation >= FILTER_AND) {
        evaluation->is_spoilt |= left.kind == VALUE_STRING || right.kind == VALUE_STRING;
        return integer(is_decided ? operation == FILTER_OR : truncated(right));
    }
    evaluation->is_spoilt |= left.kind != VALUE_INTEGER || right.kind != VALUE_INTEGER ||
                             (is_reached && operation <= FILTER_SHIFT_RIGHT && (uint64_t)right.integer >= 64);
    return integer((int64_t)apply_bitwise(operation, (uint64_t)left.integer, (uint64_t)right.integer));
}

bool filter_accepts(const struct filter *filter, const struct filter_subject *subject)
{
    struct evaluation evaluation = {subject, false};
    struct filter_value result = evaluate(&evaluation, filter->root, true);
    return !evaluation.is_spoilt && result.kind == VALUE_INTEGER && result.integer;
}
