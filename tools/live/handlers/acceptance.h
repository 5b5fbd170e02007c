/* The tests at the start of a handler, which decide whether a hit is recorded. They come before the clock or
 * any other field is read. plan_accepting() gives the rules for an event.
 *
 * A resolver is asked only about the event's own fields, and only for names that are identifiers. Contexts
 * are dealt with here. */
#pragma once

#include "tools/live/filter/translate.h"
#include "tools/live/handlers/writing.h"

/* What script_acceptance() gives for filters that no hit can pass. */
#define NEVER_ACCEPTED "0"

/* Writes the statements that leave this hit, unless its process is tracked and one of the rules accepts it.
 */
void script_test_hit(struct recording_script *script, enum domain domain, const rule_list *rules,
                     const struct resolver *resolver);

/* The two halves of that. The second is a condition, or NULL if every hit passes. */
void script_test_tracking(struct recording_script *script, enum domain domain);
const char *script_acceptance(struct recording_script *script, enum domain domain, const rule_list *rules,
                              const struct resolver *resolver);

/* The expression is NULL if a filter has no such context. */
struct computed_field script_filter_context(const struct recording_script *script, enum domain domain,
                                            const char *name);

/* For fields that every hit has. Those of an array are called NAME_0, NAME_1 and so on. */
struct field_resolver {
    struct resolver resolver;
    computed_field_list fields;
};

struct field_resolver resolver_of_fields(computed_field_list fields);
enum value_kind field_value_kind(const struct field *field);
/* Whether the filter means this field. */
bool field_is_referred_to(const struct field *field, const struct field_reference *reference);
