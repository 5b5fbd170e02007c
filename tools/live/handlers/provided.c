/* The probes for the events of LTTng's providers.
 *
 * Those are met only as programs run, so the rules go into the probe's point as a table, which the supervisor
 * applies to each event. An event that no rule names stays switched off. For the others, the table leaves a
 * bit for each filter that may accept them, and one handler tests those. */
#include <inttypes.h>
#include <string.h>

#include "abi/provided.h"
#include "probes/user/provided.h"
#include "tools/live/handlers/acceptance.h"
#include "tools/live/handlers/handlers.h"

enum {
    MOST_CHOICES = 64
};

/* The rules for one point that have one filter, or none. Its bit is its place in the list. */
struct choice {
    const char *point;
    const struct rule *rule; /* the first of them */
};

typedef VECTOR(struct choice) choice_list;

static const char ALL_EVENTS[] = "process.mark(\"*\")";

static const char *point_of(const struct rule *rule)
{
    return rule->kind == RULE_MARKER ? ALL_EVENTS : rule->pattern;
}

static const char *filter_text(const struct rule *rule)
{
    return rule->filter ? rule->filter->text : "";
}

static size_t find_choice(const choice_list *choices, const struct rule *rule)
{
    size_t number = 0;
    while (number < choices->count &&
           (strcmp(choices->items[number].point, point_of(rule)) != 0 ||
            strcmp(filter_text(choices->items[number].rule), filter_text(rule)) != 0))
        number++;
    return number;
}

static void resolve_field(const struct resolver *resolver, struct arena *arena,
                          const struct field_reference *field, alternative_list *found)
{
    (void)resolver;
    const char *place = arena_printf(arena, "$$field_%s", field->name);
    const char *kind = arena_printf(arena, "__field_kind(%s) ==", place);
    if (field->has_index) {
        vector_push(
            arena, found,
            (struct alternative){arena_printf(arena, "%s %d", kind, PROVIDED_ARRAY), VALUE_INTEGER,
                                 arena_printf(arena, "__field_element(%s, %" PRIu64 ")", place, field->index),
                                 arena_printf(arena, "__field_length(%s) > %" PRIu64, place, field->index)});
        return;
    }
    vector_push(arena, found,
                (struct alternative){arena_printf(arena, "%s %d", kind, PROVIDED_INTEGER), VALUE_INTEGER,
                                     arena_printf(arena, "__field_word(%s, %d)", place, PROVIDED_INTEGER),
                                     NULL});
    vector_push(arena, found,
                (struct alternative){
                    arena_printf(arena, "%s %d", kind, PROVIDED_FLOAT), VALUE_FLOAT,
                    arena_printf(arena, "__float_of_bits(__field_word(%s, %d))", place, PROVIDED_FLOAT),
                    NULL});
    vector_push(arena, found,
                (struct alternative){
                    arena_printf(arena, "%s %d || %s %d", kind, PROVIDED_STRING, kind, PROVIDED_TEXT),
                    VALUE_STRING, arena_printf(arena, "__field_string(%s)", place), NULL});
}

/* A glob that has a tab or a line break matches no event, and neither does an empty one. */
static void add_glob(struct buffer *table, const char *glob)
{
    buffer_printf(table, "\t%s", strpbrk(glob, "\t\n") ? "" : glob);
}

static const char *table_for(const struct recording_script *script, const choice_list *choices,
                             const char *point)
{
    struct buffer table = {0};
    vector_each(rule, &script->plan->rules) {
        bool is_veto = rule->kind == RULE_MARKER && rule_is_veto(rule);
        if (!is_veto && !(rule->is_enabled && rule_names_markers(rule) && strcmp(point_of(rule), point) == 0))
            continue;
        struct level_test test = rule->level;
        buffer_printf(&table, "%d %" PRIu64 " %" PRIu64 " %" PRIu64,
                      test.range == LEVELS_ONLY ? test.level : 0,
                      test.range == LEVELS_ALL ? UINT64_MAX : (uint64_t)test.level, is_veto ? 0 : UINT64_MAX,
                      is_veto ? 0 : UINT64_C(1) << find_choice(choices, rule));
        add_glob(&table, rule->kind == RULE_MARKER ? rule->pattern : "*");
        vector_each(glob, &rule->excluded)
            add_glob(&table, *glob);
        buffer_add_text(&table, "\n");
    }
    return buffer_finish(&table, script_arena(script));
}

/* Where several points match an event, that of its lowest bit records it. */
static void add_probe(struct recording_script *script, const choice_list *choices, const char *point)
{
    struct arena *arena = script_arena(script);
    text_list conditions = {0};
    uint64_t own = 0;
    for (size_t i = 0; i < choices->count; i++) {
        const char *condition =
            script_acceptance(script, DOMAIN_USER, &(rule_list){&choices->items[i].rule, 1, 1},
                              &(struct resolver){resolve_field});
        condition = condition ? condition : "1";
        vector_push(arena, &conditions,
                    choices->count == 1 ? condition
                                        : arena_printf(arena, "($$rules >> %zu & 1 && (%s))", i, condition));
        own |= (uint64_t)(strcmp(choices->items[i].point, point) == 0) << i;
    }
    buffer_printf(&script->text, "probe %s." PROVIDED_RULES "(%s)? {\n", point,
                  script_string(arena, table_for(script, choices, point)));
    if ((size_t)__builtin_popcountll(own) < choices->count)
        buffer_printf(&script->text, "if (!($$rules & -$$rules & %#" PRIx64 ")) next;\n", own);
    script_test_tracking(script, DOMAIN_USER);
    buffer_printf(&script->text, "if (!(%s)) next;\n", text_list_join(arena, &conditions, " || "));
    struct record_values values = {0};
    script_add_value(&values, FIELD_SIGNED, "$$facts");
    script_add_value(&values, FIELD_ENCODED, "$$payload");
    script_emit(script, (struct emission){.kind = EMITS_PROVIDED, .domain = DOMAIN_USER}, &values);
    buffer_add_text(&script->text, "}\n");
    script->source->expects[DOMAIN_USER] = true;
}

bool script_add_provided(struct recording_script *script, struct problem *problem)
{
    struct arena *arena = script_arena(script);
    choice_list choices = {0};
    text_list points = {0};
    vector_each(rule, &script->plan->rules) {
        if (!rule->is_enabled || !rule_names_markers(rule) || find_choice(&choices, rule) < choices.count)
            continue;
        if (choices.count == MOST_CHOICES)
            return problem_set(problem,
                               "a recording can have at most %d different filters and points for markers",
                               MOST_CHOICES);
        vector_push(arena, &choices, (struct choice){point_of(rule), rule});
        text_list_add(arena, &points, point_of(rule));
    }
    vector_each(point, &points)
        add_probe(script, &choices, *point);
    return true;
}
