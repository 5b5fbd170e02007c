/* libFuzzer's entry to the parser of filters, and to what translates and evaluates those that it accepts. */
#include <string.h>

#include "testsuite/fuzz/fuzz.h"
#include "tools/live/filter/evaluate.h"
#include "tools/live/filter/translate.h"

/* A field's first letter gives its type. One with an `e` is an integer or a float, and others are missing. */
static bool find(const struct filter_subject *subject, const struct field_reference *field,
                 struct filter_value *value)
{
    (void)subject;
    char letter = *field->name;
    *value = (struct filter_value){letter == 'r'          ? VALUE_FLOAT
                                   : strchr("tp", letter) ? VALUE_STRING
                                                          : VALUE_INTEGER,
                                   7, -2.5, "ab*c"};
    return strchr("wrtple", letter);
}

static void resolve(const struct resolver *resolver, struct arena *arena, const struct field_reference *field,
                    alternative_list *found)
{
    (void)resolver;
    struct filter_value value;
    bool is_either = *field->name == 'e';
    if (find(NULL, field, &value))
        vector_push(arena, found,
                    (struct alternative){is_either ? "is_whole" : NULL, value.kind, "field",
                                         field->has_index ? "is_in" : NULL});
    if (is_either)
        vector_push(arena, found, (struct alternative){"is_real", VALUE_FLOAT, "field", NULL});
}

/* Nothing of a string gets out of its quotes, and no parenthesis is closed early. */
static void check_script(const char *script)
{
    size_t depth = 0;
    bool is_quoted = false;
    for (const char *next = script; *next; next++) {
        REQUIRE(*next >= ' ' && *next <= '~');
        if (is_quoted && *next == '\\') {
            REQUIRE(*++next);
        } else if (*next == '"') {
            is_quoted = !is_quoted;
        } else if (!is_quoted) {
            REQUIRE(!strchr(";{}#@$%\\/*", *next));
            depth += *next == '(';
            depth -= *next == ')';
            REQUIRE((depth == 0) == !next[1]);
        }
    }
    REQUIRE(!is_quoted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct resolver RESOLVER = {resolve};
    struct arena arena = {0};
    struct problem problem = {0};
    const struct filter *filter =
        filter_parse(&arena, arena_text(&arena, (const char *)data, size), &problem);
    if (filter) {
        const struct filter *stored = filter_parse(&arena, filter->text, &problem);
        REQUIRE(stored && strcmp(stored->text, filter->text) == 0 && !strpbrk(filter->text, "\r\n"));
        const char *script = filter_translate(&arena, filter, &RESOLVER);
        bool accepts = filter_accepts(filter, &(struct filter_subject){find});
        REQUIRE(script || !accepts);
        if (script) {
            check_script(script);
            REQUIRE(strlen(script) < 200 * size + 200);
            REQUIRE(strcmp(script, filter_translate(&arena, stored, &RESOLVER)) == 0);
        }
    } else {
        REQUIRE(strstr(problem.text, "at column") || strstr(problem.text, "bytes"));
    }
    arena_free(&arena);
    return 0;
}
