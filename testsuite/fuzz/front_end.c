/* libFuzzer's entry to the front end: text in, a checked program or diagnostics out. It also holds the front
 * end to this: what -p1 prints can be parsed again. */
#include <stdlib.h>
#include <string.h>

#include "compiler/tapsets.h"
#include "lang/check/program.h"
#include "lang/syntax/unparse.h"
#include "testsuite/fuzz/fuzz.h"

/* Real families open files that the script names. This one knows a few points by their first word. */
struct stand_in {
    struct provider provider;
    struct arena *arena;
};

static void resolve(struct provider *self, const struct point *point, binding_list *found,
                    struct problem *problem)
{
    static const struct binding KNOWN[] = {
        {"begin", PHASE_ALONE}, {"end", PHASE_ALONE}, {"timer", PHASE_BESIDE}, {"process", PHASE_EVENT}};
    struct arena *arena = ((struct stand_in *)self)->arena;
    (void)problem;
    for (size_t i = 0; i < COUNT_OF(KNOWN); i++)
        if (strcmp(point->components.items[0].name, KNOWN[i].text) == 0)
            vector_push(arena, found, arena_copy(arena, &KNOWN[i], sizeof KNOWN[i]));
}

static struct node *read_context(struct provider *self, struct binding *binding, struct node *expression,
                                 struct problem *problem)
{
    problem_describe(problem, "no such variable");
    return binding && binding->phase == PHASE_EVENT
               ? node_number(((struct stand_in *)self)->arena, expression->span, 1)
               : NULL;
}

static bool pair(struct provider *self, struct binding *binding, struct span span, struct pairing *pairing)
{
    *pairing = (struct pairing){.entry = binding};
    for (size_t i = 0; i < COUNT_OF(pairing->key); i++) {
        pairing->entry_key[i] = node_number(((struct stand_in *)self)->arena, span, 0);
        pairing->key[i] = node_number(((struct stand_in *)self)->arena, span, 0);
    }
    return binding->phase == PHASE_EVENT;
}

static void list_points(struct provider *self, text_list *points)
{
    vector_push(((struct stand_in *)self)->arena, points, "begin");
}

static struct unit *parse_text(struct library *library, const char *text)
{
    return parse_source(&library->reader, source_new(library->reader.diagnostics->arena, "input", text,
                                                     strlen(text), SOURCE_SCRIPT));
}

static void check_printed_form(struct library *library, const struct unit *unit)
{
    struct diagnostics *diagnostics = library->reader.diagnostics;
    struct buffer text = {0};
    unparse_unit(&text, unit);
    parse_text(library, buffer_finish(&text, diagnostics->arena));
    if (diagnostics->error_count && diagnostics->list.items[0]->tag == TAG_SYNTAX) {
        diagnostics_print(diagnostics, stderr, false, false);
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct diagnostics diagnostics = {.arena = &arena};
    const char *arguments[] = {"21", "word"};
    struct environment environment = {.arguments = {arguments, COUNT_OF(arguments), 0},
                                      .machine = arch_native()->name,
                                      .runtime = "kernel",
                                      .kernel_release = "6.1.0"};
    struct stand_in stand_in = {
        {.resolve = resolve, .read_context = read_context, .list_points = list_points, .pair = pair}, &arena};
    struct library library;
    library_init(&library, &diagnostics, &environment);
    REQUIRE(tapsets_add(&library, &arena, arch_native(), &(text_list){0}, NULL, &(struct problem){0}));

    struct program program = {.arena = &arena,
                              .diagnostics = &diagnostics,
                              .library = &library,
                              .provider = &stand_in.provider,
                              .has_metrics = true};
    program.script = parse_text(&library, arena_text(&arena, (const char *)data, size));
    struct buffer description = {0};
    if (!diagnostics.error_count && program_elaborate(&program)) {
        program_describe(&program, &description);
        check_printed_form(&library, program.script);
    }
    buffer_free(&description);
    FILE *nowhere = fopen("/dev/null", "w");
    if (nowhere) {
        diagnostics_print(&diagnostics, nowhere, true, true);
        fclose(nowhere);
    }
    arena_free(&arena);
    return 0;
}
