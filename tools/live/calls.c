#include "tools/live/calls.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/live/filter/evaluate.h"
#include "tools/live/handlers/acceptance.h"

/* Takes the call's number. Returns the place of its types, and how many fields it has filled. */
static size_t take_place(const struct call_record *record, bool is_exit, size_t *filled)
{
    uint64_t number = (uint64_t)take_long(record->values);
    size_t place = number < SYSCALL_LIMIT && record->script->calls[number][is_exit] ? number : CALL_UNKNOWN;
    place = number / SYSCALL_32_BIT == 1 ? CALL_32_BIT : place;
    *filled = place >= SYSCALL_LIMIT;
    record->fields->number = (int64_t)(place == CALL_32_BIT ? number - SYSCALL_32_BIT : number);
    return place;
}

static size_t own_count(const struct event_type *type)
{
    return type->fields.count - type->context_count;
}

static const struct field *own_field(const struct event_type *type, size_t index)
{
    return &type->fields.items[type->context_count + index];
}

static int64_t narrow(const struct field *field, int64_t value)
{
    if (field->size != sizeof(int32_t) || field->kind == FIELD_STRING)
        return value;
    return field->kind == FIELD_SIGNED ? (int32_t)value : (int64_t)(uint32_t)value;
}

static bool is_unread(struct field_value text)
{
    return strcmp(text.text, UNREAD_STRING) == 0;
}

/* Has the filters of one entry, and the values of their contexts. */
struct call_judge {
    struct judge judge;
    const struct recording_script *script;
    size_t place;
    struct kept_context {
        int64_t number;
        char text[HOST_NAME_MAX + 1];
    } contexts[];
};

struct judged_entry {
    struct filter_subject subject;
    const struct call_judge *judge;
    const struct field_value *fields; /* those that follow its contexts */
};

static bool find_field(const struct filter_subject *subject, const struct field_reference *reference,
                       struct filter_value *value)
{
    const struct judged_entry *entry = (const struct judged_entry *)subject;
    const struct recording_script *script = entry->judge->script;
    const struct event_type *type = script->calls[entry->judge->place][false];
    size_t count = reference->is_context ? script->call_contexts.count : own_count(type);
    for (size_t i = 0; i < count; i++) {
        const struct field *field =
            reference->is_context ? &script->call_contexts.items[i].field : own_field(type, i);
        if (!field_is_referred_to(field, reference))
            continue;
        struct field_value found =
            reference->is_context
                ? (struct field_value){entry->judge->contexts[i].number, entry->judge->contexts[i].text}
                : entry->fields[i];
        *value = (struct filter_value){field_value_kind(field), found.number, 0, found.text};
        return true;
    }
    return false;
}

static bool accepts_fields(const struct call_judge *judge, const struct field_value *fields)
{
    struct judged_entry entry = {{find_field}, judge, fields};
    vector_each(rule, &judge->script->call_rules[judge->place])
        if (filter_accepts((*rule)->filter, &entry.subject))
            return true;
    return false;
}

static bool accepts_entry(const struct judge *judge, const struct event *entry)
{
    return accepts_fields((const struct call_judge *)judge, entry->values + entry->type->context_count);
}

/* NULL if the handler's word is final. */
static struct call_judge *take_judge(const struct call_record *record, size_t place)
{
    const struct recording_script *script = record->script;
    struct call_judge *judge = NULL;
    if (script->call_rules[place].count) {
        judge = arena_alloc(NULL, sizeof *judge + script->call_contexts.count * sizeof *judge->contexts);
        *judge = (struct call_judge){{accepts_entry}, script, place};
    }
    for (size_t i = 0; i < script->call_contexts.count; i++) {
        struct field_value value = script->call_contexts.items[i].field.kind == FIELD_STRING
                                       ? take_text(record->values)
                                       : (struct field_value){take_long(record->values), ""};
        if (!judge)
            continue;
        judge->contexts[i].number = value.number;
        snprintf(judge->contexts[i].text, sizeof judge->contexts[i].text, "%s", value.text);
    }
    return judge;
}

const struct event_type *calls_take_entry(const struct call_record *record, struct unread_call *unread)
{
    size_t first;
    size_t place = take_place(record, false, &first);
    const struct event_type *type = record->script->calls[place][false];
    if (!type)
        return NULL;
    for (size_t i = 0; i < FUNCTION_ARGUMENTS; i++)
        record->fields[first + i].number = take_long(record->values);
    pid_t tid = (pid_t)take_long(record->values);
    struct call_judge *judge = take_judge(record, place);
    /* At any moment, an exec may have put another program's memory at the address. */
    bool is_exec =
        (int)place == record->script->numbers.execve || (int)place == record->script->numbers.execveat;
    unread->tid = record->script->host || is_exec ? 0 : tid;
    for (size_t i = first; i < own_count(type); i++) {
        struct field_value *value = &record->fields[i];
        int64_t number = value->number = narrow(own_field(type, i), value->number);
        if (own_field(type, i)->kind != FIELD_STRING || !is_unread(*value = take_text(record->values)))
            continue;
        *value = (struct field_value){0, ""};
        unread->addresses[i] = (uint64_t)number;
        unread->task = number ? record->task : unread->task;
    }
    if (unread->task) {
        unread->judge = (struct judge *)judge;
        return type;
    }
    bool is_accepted = !judge || accepts_fields(judge, record->fields);
    free(judge);
    return is_accepted ? type : NULL;
}

static bool has_strings(const struct event_type *entry)
{
    for (size_t i = 0; i < own_count(entry); i++)
        if (own_field(entry, i)->kind == FIELD_STRING)
            return true;
    return false;
}

static void take_strings_again(const struct call_record *record, const struct event_type *entry)
{
    for (size_t i = 0; i < own_count(entry); i++) {
        if (own_field(entry, i)->kind != FIELD_STRING)
            continue;
        struct field_value text = take_text(record->values);
        if (!is_unread(text))
            backlog_supply(record->backlog, record->task, i, text.text);
    }
}

const struct event_type *calls_take_exit(const struct call_record *record)
{
    size_t first;
    size_t place = take_place(record, true, &first);
    const struct event_type *type = record->script->calls[place][true];
    if (!type)
        return NULL;
    for (size_t i = first; i < own_count(type); i++)
        record->fields[i].number = narrow(own_field(type, i), take_long(record->values));
    bool is_accepted = !has_strings(record->script->calls[place][false]) || take_long(record->values);
    const struct event *entry = backlog_entry_of(record->backlog, record->task);
    if (entry && entry->type == record->script->calls[place][false])
        take_strings_again(record, entry->type);
    if (entry)
        backlog_settle(record->backlog, record->task, record->fields[first].number == -EFAULT);
    return is_accepted ? type : NULL;
}

/* The kernel has put /dev/fd/N in front of a path that is relative to a descriptor. */
static const char *without_folder(const char *path, int64_t folder)
{
    char start[sizeof "/dev/fd/-2147483648"];
    size_t length = (size_t)snprintf(start, sizeof start, "/dev/fd/%d", (int)folder);
    if (strncmp(path, start, length) != 0 || !strchr("/", path[length]))
        return path;
    return path + length + (path[length] == '/');
}

void calls_take_exec_path(const struct call_record *record)
{
    const struct event *entry = backlog_entry_of(record->backlog, record->task);
    if (!entry)
        return;
    const char *path = take_text(record->values).text;
    if (entry->type == record->script->calls[record->script->numbers.execve][false])
        backlog_supply(record->backlog, record->task, 0, path);
    else if (entry->type == record->script->calls[record->script->numbers.execveat][false])
        backlog_supply(record->backlog, record->task, 1,
                       without_folder(path, entry->values[entry->type->context_count].number));
    backlog_settle(record->backlog, record->task, false);
}
