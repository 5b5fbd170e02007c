#include "tools/live/handlers/acceptance.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum value_kind field_value_kind(const struct field *field)
{
    return field->kind == FIELD_STRING  ? VALUE_STRING
           : field->kind == FIELD_FLOAT ? VALUE_FLOAT
                                        : VALUE_INTEGER;
}

bool field_is_referred_to(const struct field *field, const struct field_reference *reference)
{
    char suffix[sizeof "_18446744073709551615"] = "";
    if (reference->has_index)
        snprintf(suffix, sizeof suffix, "_%" PRIu64, reference->index);
    size_t length = strlen(reference->name);
    return field->kind != FIELD_ENCODED && strncmp(field->name, reference->name, length) == 0 &&
           strcmp(field->name + length, suffix) == 0;
}

static void offer(struct arena *arena, const struct computed_field *field,
                  const struct field_reference *reference, alternative_list *found)
{
    if (field->expression && !found->count && field_is_referred_to(&field->field, reference))
        vector_push(
            arena, found,
            (struct alternative){.kind = field_value_kind(&field->field), .expression = field->expression});
}

static void resolve_field(const struct resolver *resolver, struct arena *arena,
                          const struct field_reference *reference, alternative_list *found)
{
    vector_each(field, &((const struct field_resolver *)resolver)->fields)
        offer(arena, field, reference, found);
}

struct field_resolver resolver_of_fields(computed_field_list fields)
{
    return (struct field_resolver){{resolve_field}, fields};
}

struct computed_field script_filter_context(const struct recording_script *script, enum domain domain,
                                            const char *name)
{
    return (struct computed_field){context_field(script_arena(script), name),
                                   strcmp(name, "cpu_id") == 0 ? script_cpu(script)
                                                               : script_context(script, domain, name)};
}

struct context_resolver {
    struct resolver resolver;
    const struct resolver *own;
    const struct recording_script *script;
    enum domain domain;
};

static void resolve_context(const struct resolver *resolver, struct arena *arena,
                            const struct field_reference *reference, alternative_list *found)
{
    const struct context_resolver *contexts = (const struct context_resolver *)resolver;
    if (!reference->is_context) {
        /* No event has a field inside another. */
        if (!strpbrk(reference->name, ".[:"))
            contexts->own->resolve(contexts->own, arena, reference, found);
        return;
    }
    struct computed_field context =
        script_filter_context(contexts->script, contexts->domain, reference->name);
    offer(arena, &context, reference, found);
}

const char *script_acceptance(struct recording_script *script, enum domain domain, const rule_list *rules,
                              const struct resolver *resolver)
{
    struct arena *arena = script_arena(script);
    struct context_resolver whole = {{resolve_context}, resolver, script, domain};
    text_list conditions = {0};
    vector_each(rule, rules) {
        const struct filter *filter = (*rule)->filter;
        if (!filter)
            return NULL;
        const char *condition = filter_translate(arena, filter, &whole.resolver);
        text_list_add(arena, condition ? &script->fitting_filters : &script->unfitting_filters, filter->text);
        if (condition)
            text_list_add(arena, &conditions, condition);
    }
    return conditions.count ? text_list_join(arena, &conditions, " || ") : NEVER_ACCEPTED;
}

/* By halves, as a chain would be nested too deep. */
static void write_membership(struct buffer *out, const uint32_t *ids, size_t count)
{
    if (count == 1) {
        buffer_printf(out, "_tracked == %" PRIu32, *ids);
        return;
    }
    buffer_add_text(out, "(");
    write_membership(out, ids, count / 2);
    buffer_add_text(out, " || ");
    write_membership(out, ids + count / 2, count - count / 2);
    buffer_add_text(out, ")");
}

void script_test_tracking(struct recording_script *script, enum domain domain)
{
    for (size_t i = 0; i < TRACKED_IDS; i++) {
        const struct id_set *set = &script->plan->tracking[domain].sets[i];
        if (set->is_limited && !set->ids.count)
            buffer_add_text(&script->text, "if (!" NEVER_ACCEPTED ") next;\n");
        if (!set->ids.count)
            continue;
        buffer_printf(&script->text, "_tracked = %s;\nif (!(", context_expression(TRACKED_NAMES[i], domain));
        write_membership(&script->text, set->ids.items, set->ids.count);
        buffer_add_text(&script->text, ")) next;\n");
    }
}

void script_test_hit(struct recording_script *script, enum domain domain, const rule_list *rules,
                     const struct resolver *resolver)
{
    script_test_tracking(script, domain);
    const char *condition = script_acceptance(script, domain, rules, resolver);
    if (condition)
        buffer_printf(&script->text, "if (!(%s)) next;\n", condition);
}
