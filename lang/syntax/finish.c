/* The last step before the parser. Probe points are where it matters most: there, keywords are names, `*`
 * is part of a name, and `{` may open a choice instead of a body. */
#include "lang/syntax/parser.tab.h"

#include <ctype.h>
#include <string.h>

#include "support/buffer.h"

struct finisher {
    struct diagnostics *diagnostics;
    const token_list *in;
    size_t next;
    token_list out;
    bool in_points;
    int parentheses, choices;
};

static const struct token *ahead(const struct finisher *finisher, size_t distance)
{
    static const struct token END = {.kind = TOKEN_END, .text = ""};
    size_t at = finisher->next + distance;
    return at < finisher->in->count ? &finisher->in->items[at] : &END;
}

static int previous_kind(const struct finisher *finisher)
{
    return finisher->out.count ? vector_last(&finisher->out).kind : TOKEN_END;
}

static bool is_word(const struct token *token)
{
    return token->kind != TOKEN_STRING && token->kind != TOKEN_INVALID &&
           (isalnum((unsigned char)token->text[0]) || token->text[0] == '_');
}

static bool is_name_part(const struct token *token)
{
    return is_word(token) || token->kind == '*';
}

static bool touches(const struct span *left, const struct span *right)
{
    /* Pasted text stands where its `$1` stood. */
    if (left->source != right->source)
        return (left->from && touches(left->from, right)) || (right->from && touches(left, right->from));
    return left->end == right->start;
}

/* Joins the following tokens that `belongs` accepts onto `token`. */
static void join(struct finisher *finisher, struct token *token,
                 bool (*belongs)(const struct token *last, const struct token *next))
{
    if (!belongs(token, ahead(finisher, 0)))
        return;
    struct buffer text = {0};
    buffer_add_text(&text, token->text);
    for (const struct token *last = token; belongs(last, ahead(finisher, 0)); finisher->next++) {
        last = ahead(finisher, 0);
        buffer_add_text(&text, last->text);
        token->span = span_join(token->span, last->span);
    }
    token->text = buffer_finish(&text, finisher->diagnostics->arena);
}

static bool continues_name(const struct token *last, const struct token *next)
{
    return is_name_part(next) && touches(&last->span, &next->span);
}

static bool continues_string(const struct token *last, const struct token *next)
{
    (void)last;
    return next->kind == TOKEN_STRING;
}

static bool expects_component(const struct finisher *finisher)
{
    int kind = previous_kind(finisher);
    return kind == TOKEN_PROBE || kind == '.' || kind == ',' || kind == '=' || kind == TOKEN_ADD_ASSIGN ||
           kind == TOKEN_CHOICE;
}

static void adjust_in_points(struct finisher *finisher, struct token *token)
{
    finisher->parentheses += (token->kind == '(') - (token->kind == ')');
    if (finisher->parentheses > 0 || token->kind == ')')
        return;
    if (expects_component(finisher) && is_name_part(token)) {
        join(finisher, token, continues_name);
        token->kind = TOKEN_NAME;
    } else if (token->kind == '{' && expects_component(finisher) && previous_kind(finisher) != TOKEN_END) {
        token->kind = TOKEN_CHOICE;
        finisher->choices++;
    } else if (token->kind == '}' && finisher->choices) {
        finisher->choices--;
    } else if (token->kind == '{' || token->kind == ';') {
        finisher->in_points = false;
    }
}

/* Reports a token that can never be right. */
static bool check(struct finisher *finisher, struct token *token)
{
    struct diagnostics *diagnostics = finisher->diagnostics;
    if (token->kind == TOKEN_INVALID)
        diagnose_error(diagnostics, token->span, TAG_BAD_TOKEN, "%s", token->text);

    else if (token->kind == TOKEN_ARGUMENT)
        diagnose_error(diagnostics, token->span, TAG_MISSING_ARGUMENT,
                       "the script needs argument %s, which was not given", token->text + 1)
            ->hint = "arguments follow the script on the command line, and count from 1";
    else if (token->kind == TOKEN_NUMBER && !token_number(token, &token->number))
        diagnose_error(diagnostics, token->span, TAG_BAD_NUMBER, "'%s' is not a 64-bit integer", token->text);
    else
        return true;
    return false;
}

token_list finish_tokens(struct diagnostics *diagnostics, const token_list *tokens)
{
    struct finisher finisher = {.diagnostics = diagnostics, .in = tokens};
    bool sound = true;
    while (finisher.next < tokens->count) {
        struct token token = tokens->items[finisher.next++];
        if (token.kind == TOKEN_STRING)
            join(&finisher, &token, continues_string);
        if (finisher.in_points)
            adjust_in_points(&finisher, &token);
        if (previous_kind(&finisher) == TOKEN_ARROW && is_word(&token) && token.kind != TOKEN_NUMBER &&
            token.kind != TOKEN_FLOAT)
            token.kind = TOKEN_NAME;
        if (token.kind == TOKEN_PROBE) {
            finisher.in_points = true;
            finisher.parentheses = finisher.choices = 0;
        }
        sound &= check(&finisher, &token);
        vector_push(diagnostics->arena, &finisher.out, token);
    }
    return sound ? finisher.out : (token_list){0};
}
