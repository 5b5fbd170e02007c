/* A parser by precedence climbing. It refuses what LTTng refuses before it knows a field's type. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"
#include "tools/live/filter/evaluate.h"

enum {
    MAX_BYTES = 16384,
    MAX_OPERATORS = 200, /* parentheses and wildcards count too */
    SHOWN_BYTES = 60,    /* on each side of a mistake */
};

/* Longer spellings stand before those that they start with. The unary ones have no precedence. */
static const struct symbol {
    const char *spelling;
    enum filter_operator operation;
    int precedence;
} SYMBOLS[] = {
    {"||", FILTER_OR, 1},         {"&&", FILTER_AND, 2},         {"==", FILTER_EQUAL, 3},
    {"!=", FILTER_UNEQUAL, 3},    {"<=", FILTER_AT_MOST, 4},     {">=", FILTER_AT_LEAST, 4},
    {"<<", FILTER_SHIFT_LEFT, 8}, {">>", FILTER_SHIFT_RIGHT, 8}, {"<", FILTER_LESS, 4},
    {">", FILTER_GREATER, 4},     {"|", FILTER_BIT_OR, 5},       {"^", FILTER_BIT_XOR, 6},
    {"&", FILTER_BIT_AND, 7},     {"+", FILTER_PLUS, 0},         {"-", FILTER_MINUS, 0},
    {"!", FILTER_NOT, 0},         {"~", FILTER_COMPLEMENT, 0},
};

struct parser {
    struct arena *arena;
    struct filter *filter;
    char *text; /* a copy, in which line breaks and the comments that they end become blanks */
    size_t at;
    size_t operators;
    struct problem *problem;
    bool has_failed;
};

const char *filter_spelling(enum filter_operator operation)
{
    for (size_t i = 0; i < COUNT_OF(SYMBOLS); i++)
        if (SYMBOLS[i].operation == operation)
            return SYMBOLS[i].spelling;
    return "";
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static size_t count_characters(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += !continues_character(text[i]);
    return count;
}

/* Only the first mistake is kept. Returns NULL. */
static struct filter_node *fail(struct parser *parser, size_t position, const char *complaint)
{
    if (parser->has_failed)
        return NULL;
    parser->has_failed = true;
    const char *text = parser->text;
    size_t start = position > SHOWN_BYTES ? position - SHOWN_BYTES : 0;
    struct buffer shown = {0};
    buffer_add_text(&shown, start ? "..." : "");
    printable_add(&shown, text + start, position - start);
    int indent = (int)count_characters(shown.bytes, shown.length);
    size_t rest = strcspn(text + position, "\r\n");
    printable_add(&shown, text + position, rest < SHOWN_BYTES ? rest : SHOWN_BYTES);
    problem_describe(parser->problem, "in the filter, at column %zu: %s\n    %s%s\n    %*s^",
                     count_characters(text, position) + 1, complaint, shown.bytes,
                     rest > SHOWN_BYTES ? "..." : "", indent, "");
    buffer_free(&shown);
    return NULL;
}

static bool count_operator(struct parser *parser)
{
    if (++parser->operators > MAX_OPERATORS)
        fail(parser, parser->at,
             arena_printf(parser->arena, "a filter can have %d operators, parentheses and wildcards",
                          MAX_OPERATORS));
    return !parser->has_failed;
}

static void skip_block_comment(struct parser *parser)
{
    char *start = parser->text + parser->at;
    const char *end = strstr(start + 2, "*/");
    if (!end)
        fail(parser, parser->at, "this comment has no end");
    size_t length = end ? (size_t)(end - start) + 2 : strlen(start);
    for (size_t i = 0; i < length; i++)
        if (isspace((unsigned char)start[i]))
            start[i] = ' ';
    parser->at += length;
}

/* Skips blanks and comments, and returns what follows. */
static const char *peek(struct parser *parser)
{
    for (;;) {
        char *next = parser->text + parser->at;
        if (strncmp(next, "//", 2) == 0)
            memset(next, ' ', strcspn(next, "\n"));
        if (strncmp(next, "/*", 2) == 0) {
            skip_block_comment(parser);
        } else if (isspace((unsigned char)*next)) {
            *next = ' ';
            parser->at++;
        } else {
            return next;
        }
    }
}

static bool take(struct parser *parser, const char *spelling)
{
    bool is_next = strncmp(peek(parser), spelling, strlen(spelling)) == 0;
    parser->at += is_next ? strlen(spelling) : 0;
    return is_next;
}

static const struct symbol *peek_symbol(struct parser *parser)
{
    const char *next = peek(parser);
    for (size_t i = 0; i < COUNT_OF(SYMBOLS); i++)
        if (strncmp(next, SYMBOLS[i].spelling, strlen(SYMBOLS[i].spelling)) == 0)
            return &SYMBOLS[i];
    return NULL;
}

static struct filter_node *new_node(const struct parser *parser, enum filter_operator operation)
{
    struct filter_node *node = arena_new(parser->arena, struct filter_node);
    *node = (struct filter_node){.operation = operation, .position = parser->at};
    return node;
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == ':';
}

/* As in C, with its suffixes. */
static struct filter_node *parse_number(struct parser *parser)
{
    const char *start = peek(parser);
    struct filter_node *node = new_node(parser, FILTER_INTEGER);
    char *end;
    char *end_of_float;
    node->real = strtod(start, &end_of_float);
    errno = 0;
    node->integer = (int64_t)strtoull(start, &end, 0);
    if (end_of_float > end && strcspn(start, ".eEpP") < (size_t)(end_of_float - start)) {
        node->operation = FILTER_FLOAT;
        end = end_of_float + (*end_of_float && strchr("fFlL", *end_of_float));
    } else if (errno) {
        return fail(parser, node->position, "this number does not fit in 64 bits");
    } else {
        end += strspn(end, "uUlL") <= strlen("ull") ? strspn(end, "uUlL") : 0;
    }
    parser->at += (size_t)(end - start);
    return is_in_name(*end) || *end == '.' ? fail(parser, node->position, "this is no number") : node;
}

static struct filter_node *parse_string(struct parser *parser)
{
    struct filter_node *node = new_node(parser, FILTER_STRING);
    const char *text = parser->text;
    char quote = text[parser->at++];
    struct buffer piece = {0};
    for (; text[parser->at] != quote && !parser->has_failed; parser->at++) {
        const char *next = text + parser->at;
        if (strchr("\r\n", *next)) {
            fail(parser, node->position, "this string has no end");
        } else if (*next == '\\' && next[1] != '\\' && next[1] != '*') {
            fail(parser, parser->at,
                 "the only escapes are \\* and \\\\; a string with \" in it goes between ' and '");
        } else if (*next != '*') {
            parser->at += *next == '\\';
            buffer_append(&piece, text + parser->at, 1);
        } else if ((piece.length || !node->pieces.count) && count_operator(parser)) {
            vector_push(parser->arena, &node->pieces, buffer_finish(&piece, parser->arena));
        }
        if (parser->has_failed)
            break;
    }
    vector_push(parser->arena, &node->pieces, buffer_finish(&piece, parser->arena));
    if (parser->has_failed)
        return NULL;
    parser->at++;
    return node;
}

static const char *parse_name(struct parser *parser)
{
    const char *start = peek(parser);
    size_t length = 0;
    while (is_in_name(start[length]) && !isdigit((unsigned char)*start))
        length++;
    if (!length)
        fail(parser, parser->at, "a name is missing");
    parser->at += length;
    return arena_text(parser->arena, start, length);
}

static uint64_t parse_index(struct parser *parser)
{
    const struct filter_node *index = isdigit((unsigned char)*peek(parser)) ? parse_number(parser) : NULL;
    if (!index || index->operation != FILTER_INTEGER) {
        fail(parser, index ? index->position : parser->at, "an index must be a whole number, from 0");
        return 0;
    }
    if (!take(parser, "]"))
        fail(parser, parser->at, "a ']' is missing");
    /* Nothing has that many elements. */
    return (uint64_t)index->integer < INT32_MAX ? (uint64_t)index->integer : INT32_MAX;
}

static struct filter_node *parse_field(struct parser *parser)
{
    struct filter_node *node = new_node(parser, FILTER_FIELD);
    struct field_reference *field = &node->field;
    struct buffer name = {0};
    if (take(parser, "$")) {
        const char *scope = parse_name(parser);
        field->is_context = true;
        if ((strcmp(scope, "ctx") != 0 && strcmp(scope, "app") != 0) || !take(parser, "."))
            fail(parser, node->position, "write a context as $ctx.NAME, and a field without the $");
        buffer_add_text(&name, strcmp(scope, "app") == 0 ? "$app." : "");
    }
    buffer_add_text(&name, parse_name(parser));
    while (!parser->has_failed) {
        bool is_index = take(parser, "[");
        if (!is_index && !take(parser, ".") && !take(parser, "->"))
            break;
        if (field->has_index)
            buffer_printf(&name, "[%d]", (int)field->index);
        field->has_index = is_index;
        field->index = is_index ? parse_index(parser) : 0;
        if (!is_index)
            buffer_printf(&name, ".%s", parse_name(parser));
    }
    field->name = buffer_finish(&name, parser->arena);
    if (field->is_context)
        text_list_add(parser->arena, &parser->filter->contexts, field->name);
    return parser->has_failed ? NULL : node;
}

static const struct filter_node *without_signs(const struct filter_node *node)
{
    while (node->operation == FILTER_PLUS || node->operation == FILTER_MINUS)
        node = node->left;
    return node;
}

static bool may_be_string(const struct filter_node *node)
{
    return node->operation == FILTER_STRING || node->operation == FILTER_FIELD;
}

static bool check_number(struct parser *parser, const struct filter_node *operand,
                         enum filter_operator operation)
{
    bool needs_integer = operation >= FILTER_COMPLEMENT && operation <= FILTER_BIT_OR;
    if (operand->operation == FILTER_STRING ||
        (needs_integer && without_signs(operand)->operation == FILTER_FLOAT))
        fail(parser, operand->position,
             arena_printf(parser->arena, "'%s' takes %s", filter_spelling(operation),
                          needs_integer ? "whole numbers" : "numbers, and no string"));
    return !parser->has_failed;
}

/* Two strings are compared at once, so that later stages have a field on one side. */
static struct filter_node *check_comparison(struct parser *parser, struct filter_node *node)
{
    const struct filter_node *left = node->left;
    const struct filter_node *right = node->right;
    if (left->operation != FILTER_STRING && right->operation != FILTER_STRING)
        return node;
    if (!may_be_string(left) || !may_be_string(right))
        return fail(parser, node->position, "a string cannot be compared with a number");
    bool has_pattern = filter_is_pattern(&left->pieces) || filter_is_pattern(&right->pieces);
    if (has_pattern && left->pieces.count > 1 && right->pieces.count > 1)
        return fail(parser, node->position, "only one of two strings can have wildcards");
    if (has_pattern && node->operation < FILTER_EQUAL)
        return fail(parser, node->position, "a string with wildcards can be compared only with == and !=");
    if (left->operation == right->operation)
        *node = (struct filter_node){
            .operation = FILTER_INTEGER,
            .position = left->position,
            .integer = filter_order_holds(node->operation, filter_order(&left->pieces, &right->pieces))};
    return node;
}

/* `closer` is what may follow the operand, if no operator does. */
static struct filter_node *fail_after_operand(struct parser *parser, const char *closer)
{
    char next = *peek(parser);
    const char *complaint = next == '='   ? "write == to compare"
                            : next == ')' ? "this ')' has no '('"
                                          : closer;
    return fail(parser, parser->at, next && strchr("+-*/%", next) ? "a filter has no arithmetic" : complaint);
}

static const struct filter_node *parse_binary(struct parser *parser, int least_precedence);

static const struct filter_node *parse_unary(struct parser *parser)
{
    const struct symbol *symbol = peek_symbol(parser);
    const char *next = peek(parser);
    if (symbol && !symbol->precedence) {
        struct filter_node *node = new_node(parser, symbol->operation);
        if (!count_operator(parser) || !take(parser, symbol->spelling))
            return NULL;
        node->left = parse_unary(parser);
        return node->left && check_number(parser, node->left, node->operation) ? node : NULL;
    }
    if (*next == '(') {
        const struct filter_node *inner =
            count_operator(parser) && take(parser, "(") ? parse_binary(parser, 1) : NULL;
        return !inner || take(parser, ")") ? inner : fail_after_operand(parser, "a ')' is missing");
    }
    if (*next == '"' || *next == '\'')
        return parse_string(parser);
    if (isdigit((unsigned char)next[*next == '.']))
        return parse_number(parser);
    if (*next == '$' || is_in_name(*next))
        return parse_field(parser);
    return fail(parser, parser->at, "a field, a number or a string is missing");
}

static const struct filter_node *parse_binary(struct parser *parser, int least_precedence)
{
    const struct filter_node *left = parse_unary(parser);
    for (const struct symbol *symbol;
         left && (symbol = peek_symbol(parser)) && symbol->precedence >= least_precedence;) {
        struct filter_node *node = new_node(parser, symbol->operation);
        if (!count_operator(parser) || !take(parser, symbol->spelling))
            return NULL;
        node->left = left;
        node->right = parse_binary(parser, symbol->precedence + 1);
        if (!node->right)
            return NULL;
        if (filter_is_comparison(node->operation))
            left = check_comparison(parser, node);
        else if (check_number(parser, left, node->operation) &&
                 check_number(parser, node->right, node->operation))
            left = node;
        else
            return NULL;
    }
    return left;
}

const struct filter *filter_parse(struct arena *arena, const char *text, struct problem *problem)
{
    size_t length = strlen(text);
    if (length > MAX_BYTES) {
        problem_describe(problem, "a filter can have %d bytes, and this one has %zu", MAX_BYTES, length);
        return NULL;
    }
    struct filter *filter = arena_new(arena, struct filter);
    struct parser parser = {
        .arena = arena, .filter = filter, .text = arena_text(arena, text, length), .problem = problem};
    const struct filter_node *root = filter->root = parse_binary(&parser, 1);
    if (root && *peek(&parser))
        fail_after_operand(&parser, "an operator is missing");
    if (root && (root->operation == FILTER_STRING || without_signs(root)->operation == FILTER_FLOAT))
        fail(&parser, root->position, "this is no condition; compare it with a field");
    if (parser.has_failed)
        return NULL;
    while (length && parser.text[length - 1] == ' ')
        parser.text[--length] = '\0';
    filter->text = parser.text + strspn(parser.text, " ");
    return filter;
}
