#include "tools/remote/merge.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/control/exchange.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/remote/wire.h"

/* The result is the size of the bundle, which was compiled here, the bundle, and the host's globals. */
static bool leave_result(const struct member *member, const struct bundle *bundle, const struct buffer *state,
                         struct problem *problem)
{
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    bool ok = file_write_descriptor(member->result, &(int64_t){(int64_t)file.length}, sizeof(int64_t)) &&
              file_write_descriptor(member->result, file.bytes, file.length) &&
              file_write_descriptor(member->result, state->bytes, state->length);
    if (!ok)
        problem_describe(problem, "cannot keep the results: %s", strerror(errno));
    buffer_free(&file);
    return ok;
}

bool merge_run_member(const struct member *member, const struct bundle *bundle, const struct run_options *run,
                      struct problem *problem)
{
    struct buffer state = {0};
    struct run_options keeping = *run;
    keeping.state = &state;
    bool ok = runtime_run(bundle, &keeping, problem);
    if (state.length)
        ok &= leave_result(member, bundle, &state, problem);
    buffer_free(&state);
    return ok;
}

/* The bundle is that of the first host with a result. */
static bool take_result(struct arena *arena, const struct member *member, struct bundle *bundle,
                        host_state_list *states)
{
    struct buffer file = {0};
    struct problem problem;
    bool ok = lseek(member->result, 0, SEEK_SET) == 0 &&
              file_read_descriptor(member->result, SIZE_MAX, &file) && file.length;
    struct frame result = {.next = file.bytes, .end = ok ? file.bytes + file.length : file.bytes};
    size_t size = ok ? (size_t)frame_number(&result) : 0;
    ok =
        size < frame_left(&result) &&
        (states->count || bundle_decode(arena, arena_copy(arena, result.next, size), size, bundle, &problem));
    if (ok) {
        vector_push(arena, states, (struct host_state){.label = member->label});
        buffer_append(&vector_last(states).words, result.next + size, frame_left(&result) - size);
    }
    buffer_free(&file);
    return ok;
}

bool merge_run_ends(struct arena *arena, struct fan *fan, const struct run_options *run,
                    struct problem *problem)
{
    struct bundle bundle;
    host_state_list states = {0};
    text_list missing = {0};
    vector_each(member, &fan->members)
        if (!take_result(arena, member, &bundle, &states))
            vector_push(arena, &missing, member->label);
    if (!states.count)
        return problem_set(problem, "%s", fan_has_failed(fan) ? "" : "no host has sent its results");
    if (missing.count)
        report_warning("the totals leave out %s", text_list_join(arena, &missing, ", "));
    if (!bundle_has_probe(&bundle, PROBE_END) && !run->quiet)
        report_warning("--merge has nothing to show, because the script has no end probe");
    struct run_options ending = *run;
    ending.output = fan_output(fan);
    bool ok = exchange_run_ends(arena, &bundle, &ending, &states, problem);
    vector_each(state, &states)
        buffer_free(&state->words);
    if (ok)
        problem->text[0] = '\0';
    return ok && !missing.count;
}
