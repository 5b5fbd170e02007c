#include "cli/script.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/remote.h"
#include "compiler/compile.h"
#include "runtime/control/exchange.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/remote/fan_out.h"
#include "tools/remote/wire.h"

/* False if an earlier stage was all that was asked. */
static bool prepare(struct options *options, struct bundle_bytes input, struct bundle *bundle)
{
    bool is_compiled = bundle_has_magic(input.bytes, input.size);
    if (is_compiled)
        cli_decode_bundle(options, input, bundle);
    if (is_compiled && options->remote.merges && !exchange_is_possible(bundle))
        cli_fail("'%s' was compiled without --merge", options->script_path);
    remote_enter(options);
    return is_compiled || compile_script(options, NULL, input, bundle);
}

/* The result is the size of the bundle, which was compiled here, the bundle, and the host's globals. */
static void leave_result(const struct member *member, const struct bundle *bundle, const struct buffer *state)
{
    struct buffer file = {0};
    bundle_encode(bundle, &file);
    if (!file_write_descriptor(member->result, &(int64_t){(int64_t)file.length}, sizeof(int64_t)) ||
        !file_write_descriptor(member->result, file.bytes, file.length) ||
        !file_write_descriptor(member->result, state->bytes, state->length))
        cli_fail("cannot keep the results: %s", strerror(errno));
    buffer_free(&file);
}

static int run_member(struct options *options, const struct member *member, struct bundle_bytes input)
{
    struct bundle bundle;
    struct buffer state = {0};
    /* A listing goes where a script's output would. */
    options->output_path = NULL;
    if (options->last_stage != STAGE_RUN || options->listing)
        dup2(options->run.output, STDOUT_FILENO);
    if (!prepare(options, input, &bundle))
        return EXIT_SUCCESS;
    options->run.state = options->remote.merges ? &state : NULL;
    struct problem problem;
    int status = cli_status(runtime_run(&bundle, &options->run, &problem), &problem);
    if (state.length)
        leave_result(member, &bundle, &state);
    buffer_free(&state);
    return status;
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

static bool merge(struct options *options, struct fan *fan)
{
    struct arena *arena = options->arena;
    struct bundle bundle;
    host_state_list states = {0};
    text_list missing = {0};
    vector_each(member, &fan->members)
        if (!take_result(arena, member, &bundle, &states))
            vector_push(arena, &missing, member->label);
    if (!states.count && !fan_has_failed(fan))
        report_error("no host has sent its results");
    if (!states.count)
        return false;
    if (missing.count)
        report_warning("the totals leave out %s", text_list_join(arena, &missing, ", "));
    if (!bundle_has_probe(&bundle, PROBE_END) && !options->run.quiet)
        report_warning("--merge has nothing to show, because the script has no end probe");
    struct problem problem;
    options->run.output = fan_output(fan);
    int status = cli_status(exchange_run_ends(arena, &bundle, &options->run, &states, &problem), &problem);
    vector_each(state, &states)
        buffer_free(&state->words);
    return status == EXIT_SUCCESS && !missing.count;
}

int remote_script_main(struct options *options, struct bundle_bytes input)
{
    if (options->replay_path || options->metadata_path || options->syscalls_path)
        cli_fail("a replay runs in tscript itself, so it takes no --remote");
    bool has_several = remote_labels(options).count > 1;
    if (has_several && options->last_stage == STAGE_BUNDLE)
        cli_fail("-p4 writes one bundle, so it takes one --remote");
    if (has_several && !bundle_has_magic(input.bytes, input.size))
        compile_check_syntax(options, input);
    bool merges = options->remote.merges && options->last_stage == STAGE_RUN && !options->listing;
    if (!has_several && !merges) {
        struct bundle bundle;
        return prepare(options, input, &bundle) ? cli_run(options, &bundle) : EXIT_SUCCESS;
    }
    struct fan fan = {.output = cli_open_output_as_is(options)};
    const struct member *member = fan_out(&fan, options);
    if (member)
        return run_member(options, member, input);
    bool ok = !merges || merge(options, &fan);
    return ok && !fan_has_failed(&fan) ? EXIT_SUCCESS : EXIT_FAILURE;
}
