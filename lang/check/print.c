/* The print family. Every form becomes a list of directives, with one value for each and for each `*`. */
#include "lang/check/passes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *read_flags(const char *text, struct directive *directive)
{
    static const char FLAGS[] = "-0+ #";
    static const uint64_t STYLES[] = {STYLE_LEFT, STYLE_ZERO, STYLE_PLUS, STYLE_SPACE, STYLE_ALTERNATE};
    for (const char *flag; *text && (flag = strchr(FLAGS, *text)); text++)
        directive->style |= STYLES[flag - FLAGS];
    return text;
}

static const char *read_amount(const char *text, struct directive *directive, int64_t *amount,
                               uint64_t from_argument)
{
    *amount = 0;
    if (*text == '*') {
        directive->style |= from_argument;
        return text + 1;
    }
    for (; isdigit((unsigned char)*text); text++)
        *amount = *amount > MAX_FIELD_WIDTH ? *amount : *amount * 10 + *text - '0';
    return text;
}

/* Reads what follows a `%`, and returns the place of the conversion letter. */
static const char *read_directive(const char *text, struct directive *directive)
{
    text = read_amount(read_flags(text, directive), directive, &directive->width, STYLE_WIDTH_ARGUMENT);
    if (*text == '.')
        text = read_amount(text + 1, directive, &directive->precision, STYLE_PRECISION_ARGUMENT);
    text += strspn(text, "lLhz");
    directive->style |= (unsigned char)*text;
    return text;
}

static void add_directive(struct program *program, struct print *print, struct directive directive,
                          struct buffer *prefix)
{
    directive.prefix = buffer_finish(prefix, program->arena);
    vector_push(program->arena, &print->directives, directive);
}

/* Returns the number of values that the format takes, or -1 after an error. */
static int parse_format(struct program *program, struct print *print, const struct node *format)
{
    struct buffer prefix = {0};
    int values = 0;
    for (const char *text = format->text; *text; text++) {
        bool is_escape = *text == '%';
        text += is_escape;
        if (!is_escape || *text == '%') {
            buffer_append(&prefix, text, 1);
            continue;
        }
        struct directive directive = {.precision = NO_PRECISION};
        const char *start = text;
        text = read_directive(text, &directive);
        if (!*text || !strchr("diouxXpcbsmMeEfFgG", *text)) {
            diagnose_error(program->diagnostics, format->span, TAG_FORMAT,
                           "'%%%.*s' is not a printf directive", (int)(text - start + 1), start)
                ->hint =
                "use %d, %u, %x, %o, %p, %c, %b, %m, %M, %f, %e, %g or %s, and %% for a percent sign";
            buffer_free(&prefix);
            return -1;
        }
        values +=
            1 + !!(directive.style & STYLE_WIDTH_ARGUMENT) + !!(directive.style & STYLE_PRECISION_ARGUMENT);
        add_directive(program, print, directive, &prefix);
    }
    add_directive(program, print, (struct directive){0}, &prefix);
    return values;
}

/* Takes the literal string that is the call's first argument off it. */
static const struct node *take_literal(struct program *program, struct node *call, const char *what)
{
    if (!call->children.count || node_child(call, 0)->kind != NODE_STRING) {
        diagnose_error(program->diagnostics, call->children.count ? node_child(call, 0)->span : call->span,
                       TAG_FORMAT, "the first argument of %s must be a literal string: its %s", call->text,
                       what);
        return NULL;
    }
    call->print->literal = node_child(call, 0)->text;
    call->children.count--;
    call->children.capacity = 0;
    return *call->children.items++;
}

/* %m and %M become %s, of a builtin that reads the memory. Their precision is the number of bytes. */
static void read_memory_first(struct program *program, struct node *call)
{
    struct arena *arena = program->arena;
    struct node **next = call->children.items;
    node_list values = {0};
    vector_each(directive, &call->print->directives) {
        uint64_t letter = directive->style & STYLE_LETTER;
        if (directive->style & STYLE_WIDTH_ARGUMENT)
            vector_push(arena, &values, *next++);
        if (directive->style & STYLE_PRECISION_ARGUMENT)
            vector_push(arena, &values, *next++);
        if (letter != 'm' && letter != 'M') {
            if (letter)
                vector_push(arena, &values, *next++);
            continue;
        }
        struct span span = (*next)->span;
        struct node *read = node_add(arena, node_named(arena, NODE_CALL, span, "__memory"), *next++);
        node_add(arena, read,
                 directive->style & STYLE_PRECISION_ARGUMENT && values.items
                     ? values.items[--values.count]
                     : node_number(arena, span, directive->precision < 0 ? 1 : directive->precision));
        node_add(arena, read, node_number(arena, span, !!(directive->style & STYLE_ALTERNATE)));
        vector_push(arena, &values, node_add(arena, read, node_number(arena, span, letter == 'M')));
        directive->style = (directive->style & (STYLE_LEFT | STYLE_WIDTH_ARGUMENT)) | STYLE_BYTES | 's';
        directive->precision = NO_PRECISION;
    }
    call->children = values;
}

static bool read_format(struct program *program, struct node *call)
{
    const struct node *format = take_literal(program, call, "format");
    int values = format ? parse_format(program, call->print, format) : -1;
    if (values >= 0 && (size_t)values != call->children.count)
        diagnose_error(program->diagnostics, call->span, TAG_FORMAT_COUNT,
                       "the format takes %d value%s, but %zu %s given", values, values == 1 ? "" : "s",
                       call->children.count, call->children.count == 1 ? "is" : "are");
    if ((size_t)values != call->children.count)
        return false;
    read_memory_first(program, call);
    return true;
}

bool resolve_print(struct program *program, struct node *call)
{
    static const char *const FORMS[] = {"print", "println", "printd", "printdln", "printf"};
    const char *form = call->text + (call->text[0] == 's');
    if (!text_list_has(&(text_list){(const char **)FORMS, COUNT_OF(FORMS), 0}, form))
        return false;

    struct print *print = call->print = arena_new(program->arena, struct print);
    form += strlen("print");
    *print = (struct print){.destination = call->text[0] == 's' ? TO_STRING : TO_OUTPUT,
                            .has_format = *form == 'f',
                            .separator = "",
                            .ending = strstr(form, "ln") ? "\n" : ""};
    const struct node *separator = *form == 'd' ? take_literal(program, call, "separator") : NULL;
    if (separator)
        print->separator = separator->text;
    call->kind = !print->has_format || read_format(program, call) ? NODE_PRINT : NODE_WILDCARD;
    return true;
}

void describe_plain_print(struct program *program, struct node *node)
{
    struct print *print = node->print;
    vector_each(value, &node->children) {
        struct directive directive = {.prefix = value > node->children.items ? print->separator : "",
                                      .style = (*value)->type == TYPE_STRING  ? 's'
                                               : (*value)->type == TYPE_FLOAT ? LETTER_FLOAT
                                                                              : 'd',
                                      .precision = NO_PRECISION};
        if ((*value)->kind == NODE_HISTOGRAM) {
            directive.style = LETTER_HISTOGRAM;
            directive.buckets = node_base_variable(node_child(*value, 0))->variable->buckets;
        }
        vector_push(program->arena, &print->directives, directive);
    }
    vector_push(program->arena, &print->directives, (struct directive){.prefix = print->ending});
}
