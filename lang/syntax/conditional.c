/* %( CONDITION %? TOKENS %: TOKENS %) */
#include "lang/syntax/parser.tab.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support/version.h"

enum {
    MAX_CONDITIONAL_DEPTH = 100
};

enum comparison {
    AS_NUMBER,
    AS_TEXT,
    AS_VERSION,
    AS_PATTERN,
};

struct value {
    enum comparison comparison;
    const char *text;
    int64_t number;
};

struct chooser {
    struct reader *reader;
    const token_list *tokens;
    size_t next;
    token_list out;
    bool failed;
};

static int next_kind(const struct chooser *chooser)
{
    return !chooser->failed && chooser->next < chooser->tokens->count
               ? chooser->tokens->items[chooser->next].kind
               : TOKEN_END;
}

static bool accept(struct chooser *chooser, int kind)
{
    bool found = next_kind(chooser) == kind;
    chooser->next += found;
    return found;
}

static void fail(struct chooser *chooser, size_t at, const char *complaint)
{
    const struct token *token =
        &chooser->tokens->items[at < chooser->tokens->count ? at : chooser->tokens->count - 1];
    if (!chooser->failed)
        diagnose_error(chooser->reader->diagnostics, token->span, TAG_CONDITIONAL, "%s", complaint);
    chooser->failed = true;
}

static bool named_value(const struct chooser *chooser, const char *name, struct value *value)
{
    const struct environment *environment = chooser->reader->environment;
    struct arena *arena = chooser->reader->diagnostics->arena;
    const char *release = environment->kernel_release ? environment->kernel_release : "";
    const struct {
        const char *name;
        struct value value;
    } known[] = {
        {"arch", {AS_PATTERN, environment->machine, 0}},
        {"kernel_v", {AS_VERSION, arena_text(arena, release, strcspn(release, "-")), 0}},
        {"kernel_vr", {AS_VERSION, release, 0}},
        {"systemtap_v",
         {AS_VERSION, environment->systemtap_version ? environment->systemtap_version : SYSTEMTAP_LEVEL, 0}},
        {"tscript_v", {AS_VERSION, TSCRIPT_VERSION, 0}},
        {"systemtap_privilege", {AS_PATTERN, "stapdev", 0}},
        {"runtime", {AS_PATTERN, environment->runtime, 0}},
        {"guru_mode", {AS_NUMBER, "", environment->guru}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(known[i].name, name) == 0) {
            *value = known[i].value;
            return true;
        }
    }
    if (strncmp(name, "CONFIG_", strlen("CONFIG_")) != 0)
        return false;
    const char *setting =
        environment->kernel_config ? environment->kernel_config(environment->kernel, name) : NULL;
    *value = (struct value){AS_PATTERN, setting ? setting : "", setting ? strtoll(setting, NULL, 0) : 0};
    return true;
}

/* In a branch that is dropped, or after a test has settled the outcome, a missing argument does no harm. */
static struct value read_value(struct chooser *chooser, bool matters)
{
    bool negative = accept(chooser, '-');
    int kind = next_kind(chooser);
    const struct token *token = &chooser->tokens->items[chooser->next];
    struct value value = {AS_TEXT, "", 0};
    if (kind == TOKEN_STRING && !negative) {
        value.text = token->text;
    } else if (kind == TOKEN_NUMBER && token_number(token, &value.number)) {
        value.comparison = AS_NUMBER;
        value.number = negative ? (int64_t)-(uint64_t)value.number : value.number;
    } else if (kind == TOKEN_ARGUMENT) {
        if (matters)
            fail(chooser, chooser->next, "this argument was not given to the script");
    } else if (kind == TOKEN_NAME && !chooser->reader->environment->kernel_release &&
               (strcmp(token->text, "kernel_v") == 0 || strcmp(token->text, "kernel_vr") == 0)) {
        if (matters)
            fail(chooser, chooser->next, "the other machine's kernel is unknown; name it with -r");
    } else if (kind != TOKEN_NAME || !named_value(chooser, token->text, &value)) {
        fail(chooser, chooser->next,
             "expected a number, a string, arch, kernel_v, kernel_vr, systemtap_v, runtime, guru_mode or a "
             "CONFIG_ option");
    }
    chooser->next++;
    return value;
}

static int compare(const struct value *left, const struct value *right, enum operation operation)
{
    bool is_equality = operation == OP_EQUAL || operation == OP_NOT_EQUAL;
    if (left->comparison == AS_NUMBER || right->comparison == AS_NUMBER)
        return (left->number > right->number) - (left->number < right->number);
    if (left->comparison == AS_TEXT)
        return strcmp(left->text, right->text);
    if (is_equality && (left->comparison == AS_PATTERN || text_is_glob(right->text)))
        return fnmatch(right->text, left->text, 0) != 0;
    return strverscmp(left->text, right->text);
}

static bool read_test(struct chooser *chooser, bool matters)
{
    struct value left = read_value(chooser, matters);
    size_t at = chooser->next;
    if (!accept(chooser, TOKEN_COMPARE)) {
        fail(chooser, at, "expected a comparison");
        return false;
    }
    enum operation operation = (enum operation)chooser->tokens->items[at].number;
    struct value right = read_value(chooser, matters);
    bool mixed =
        (left.comparison == AS_NUMBER && right.comparison == AS_TEXT) ||
        (right.comparison == AS_NUMBER && left.comparison != AS_NUMBER && left.comparison != AS_PATTERN);
    if (mixed && matters)
        fail(chooser, at, "this compares a number with a string");

    int order = compare(&left, &right, operation);
    const bool outcomes[] = {
        [OP_EQUAL] = order == 0,      [OP_NOT_EQUAL] = order != 0, [OP_LESS] = order < 0,
        [OP_LESS_EQUAL] = order <= 0, [OP_GREATER] = order > 0,    [OP_GREATER_EQUAL] = order >= 0};
    return outcomes[operation];
}

static bool read_condition(struct chooser *chooser, bool matters)
{
    bool any = false;
    do {
        bool all = true;
        do
            all &= read_test(chooser, matters && all && !any);
        while (accept(chooser, TOKEN_AND));
        any |= all;
    } while (accept(chooser, TOKEN_OR));
    return any;
}

static void read_branch(struct chooser *chooser, bool keep, int depth);

static void read_conditional(struct chooser *chooser, bool keep, int depth)
{
    size_t opening = chooser->next - 1;
    if (depth > MAX_CONDITIONAL_DEPTH)
        fail(chooser, opening, "conditionals are nested more than 100 deep");
    bool holds = false;
    if (keep)
        holds = read_condition(chooser, true);
    else
        read_branch(chooser, false, depth);
    if (!accept(chooser, TOKEN_THEN))
        fail(chooser, chooser->next, "expected %? after the condition");
    read_branch(chooser, keep && holds, depth);
    if (accept(chooser, TOKEN_OTHERWISE))
        read_branch(chooser, keep && !holds, depth);
    if (!accept(chooser, TOKEN_CLOSE))
        fail(chooser, opening, "this conditional has no closing %)");
}

static void read_branch(struct chooser *chooser, bool keep, int depth)
{
    for (;;) {
        int kind = next_kind(chooser);
        if (kind == TOKEN_END || kind == TOKEN_THEN || kind == TOKEN_OTHERWISE || kind == TOKEN_CLOSE)
            return;
        const struct token *token = &chooser->tokens->items[chooser->next++];
        if (kind == TOKEN_OPEN)
            read_conditional(chooser, keep, depth + 1);
        else if (keep)
            vector_push(chooser->reader->diagnostics->arena, &chooser->out, *token);
    }
}

token_list choose_branches(struct reader *reader, const token_list *tokens)
{
    struct chooser chooser = {.reader = reader, .tokens = tokens};
    read_branch(&chooser, true, 0);
    if (next_kind(&chooser) != TOKEN_END)
        fail(&chooser, chooser.next, "this has no %( before it");
    return chooser.failed ? (token_list){0} : chooser.out;
}
