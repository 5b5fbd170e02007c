/* .callee and .callees */
#include <fnmatch.h>

#include "debuginfo/code/exits.h"
#include "debuginfo/symbol_names.h"
#include "probes/user/code.h"

static void add_call(struct user_file *file, user_place_list *callees, const struct branch *call,
                     const char *glob)
{
    struct code_place place = place_at(file->debug, call->destination);
    if (!place.function || place.function->host->entry != call->destination)
        return;
    place = place_of_entry(file->debug, call->destination,
                           place.function->host->symbol
                               ? symbol_readable_name(file->debug->arena, place.function->host->symbol->name)
                               : place.name);
    if (fnmatch(glob, place.name, 0) != 0)
        return;
    size_t at = 0;
    while (at < callees->count && callees->items[at].place.address != place.address)
        at++;
    if (at == callees->count)
        vector_push(file->debug->arena, callees, (struct user_place){.place = place});
    vector_push(file->debug->arena, &callees->items[at].callers, call->next);
}

user_place_list user_callees_of(struct user_file *file, const struct code_place *caller, const char *glob,
                                bool only_called)
{
    user_place_list callees = {0};
    struct function_outline outline = exits_outline(file->debug, file->elf, caller->function);
    vector_each(range, &outline.ranges)
        for (struct branch step = {.next = range->start};
             step.next < range->end && exits_read_branch(file->elf, step.next, &step);)
            if (step.is_call && step.destination)
                add_call(file, &callees, &step, glob);
    place_list copies =
        only_called
            ? (place_list){0}
            : places_of_functions(file->debug, &(struct place_pattern){.function = glob}, PLACES_INLINED);
    vector_each(copy, &copies)
        if (copy->function->host == caller->function)
            vector_push(file->debug->arena, &callees, (struct user_place){.place = *copy});
    return callees;
}
