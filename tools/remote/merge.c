#include "tools/remote/merge.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "arch/arch.h"
#include "runtime/control/exchange.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/remote/wire.h"

/* The result is the host's kind of machine, the size of the bundle, which was compiled here, the bundle, and
 * the host's globals. */
static bool leave_result(const struct member *member, const struct arch *machine, const struct bundle *bundle,
                         const struct buffer *state, struct problem *problem)
{
    struct buffer head = {0};
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    wire_add_text(&head, machine->name);
    wire_add_number(&head, (int64_t)file.length);
    bool ok = file_write_descriptor(member->result, head.bytes, head.length) &&
              file_write_descriptor(member->result, file.bytes, file.length) &&
              file_write_descriptor(member->result, state->bytes, state->length);
    if (!ok)
        problem_describe(problem, "cannot keep the results: %s", strerror(errno));
    buffer_free(&head);
    buffer_free(&file);
    return ok;
}

bool merge_run_member(const struct member *member, const struct bundle *bundle, const struct bundle *ends,
                      const struct run_options *run, struct problem *problem)
{
    struct buffer state = {0};
    struct run_options keeping = *run;
    keeping.state = &state;
    bool ok = runtime_run(bundle, &keeping, problem);
    if (state.length)
        ok &= leave_result(member, run->host->arch, ends, &state, problem);
    buffer_free(&state);
    return ok;
}

/* The bundle and the machine are those of the first host with a result. */
struct results {
    struct bundle bundle;
    const struct arch *machine;
    host_state_list states;
};

static bool can_add(const struct results *results, const struct member *member, const struct arch *machine)
{
    if (machine == results->machine || !(results->bundle.needs & NEEDS_ONE_MACHINE))
        return true;
    report_error("%s is %s and %s is %s, so they number system calls differently; store a call's name in the "
                 "handler, and do not look it up in an end probe",
                 results->states.items[0].label, results->machine->title, member->label, machine->title);
    return false;
}

static bool take_result(struct arena *arena, const struct member *member, struct results *results)
{
    struct buffer file = {0};
    struct problem problem;
    bool ok = lseek(member->result, 0, SEEK_SET) == 0 &&
              file_read_descriptor(member->result, SIZE_MAX, &file) && file.length;
    struct frame result = {.next = file.bytes, .end = ok ? file.bytes + file.length : file.bytes};
    const struct arch *machine = ok ? arch_by_name(frame_text(&result)) : NULL;
    size_t size = machine ? (size_t)frame_number(&result) : 0;
    ok = machine && size < frame_left(&result) &&
         (results->states.count
              ? can_add(results, member, machine)
              : bundle_decode(arena, arena_copy(arena, result.next, size), size, &results->bundle, &problem));
    if (ok) {
        results->machine = results->states.count ? results->machine : machine;
        vector_push(arena, &results->states, (struct host_state){.label = member->label});
        buffer_append(&vector_last(&results->states).words, result.next + size, frame_left(&result) - size);
    }
    buffer_free(&file);
    return ok;
}

bool merge_run_ends(struct arena *arena, struct fan *fan, const struct run_options *run,
                    struct problem *problem)
{
    struct results results = {0};
    text_list missing = {0};
    vector_each(member, &fan->members)
        if (!take_result(arena, member, &results))
            vector_push(arena, &missing, member->label);
    if (!results.states.count)
        return problem_set(problem, "%s", fan_has_failed(fan) ? "" : "no host has sent its results");
    if (missing.count)
        report_warning("the totals leave out %s", text_list_join(arena, &missing, ", "));
    if (!bundle_has_probe(&results.bundle, PROBE_END) && !run->quiet)
        report_warning("--merge has nothing to show, because the script has no end probe");
    struct run_options ending = *run;
    ending.output = fan_output(fan);
    bool ok = exchange_run_ends(arena, &results.bundle, &ending, &results.states, problem);
    vector_each(state, &results.states)
        buffer_free(&state->words);
    if (ok)
        problem->text[0] = '\0';
    return ok && !missing.count;
}
