#include "tools/remote/fan_out.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/bundle.h"
#include "support/report.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "support/system/process.h"

enum {
    OWN_STREAM = 2,
    LONGEST_LINE = 1 << 20,
    LOOK_MILLISECONDS = 100,
};

static void close_member(struct member *member)
{
    for (size_t i = 0; i < MEMBER_STREAMS; i++)
        file_close(&member->streams[i]);
    file_close(&member->result);
}

static bool start_member(struct fan *fan, struct member *member, struct problem *problem)
{
    int ends[MEMBER_STREAMS][2];
    bool ok = (member->result = memfd_create("result", MFD_CLOEXEC)) >= 0;
    for (size_t i = 0; i < MEMBER_STREAMS; i++)
        ok = ok && pipe2(ends[i], O_CLOEXEC) == 0;
    if (!ok || (member->pid = fork()) < 0)
        return problem_set(problem, "cannot start a process for %s: %s", member->label, strerror(errno));
    for (size_t i = 0; i < MEMBER_STREAMS; i++) {
        member->streams[i] = ends[i][!member->pid];
        close(ends[i][member->pid != 0]);
    }
    if (member->pid)
        return true;

    fan->own = member;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (struct member *other = fan->members.items; other < member; other++)
        close_member(other);
    int null = fan->prefixes ? open("/dev/null", O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    dup2(null, STDIN_FILENO);
    dup2(member->streams[0], STDOUT_FILENO);
    dup2(member->streams[1], STDERR_FILENO);
    /* One stream keeps the order of the script's lines and the command's. */
    bool is_apart = fan->output != STDOUT_FILENO || fan->writes_json;
    member->output = is_apart ? member->streams[OWN_STREAM] : STDOUT_FILENO;
    return true;
}

/* A host's name has nothing that JSON would have to escape. */
static void add_line(const struct fan *fan, const struct member *member, size_t stream,
                     struct bundle_bytes line, struct buffer *out)
{
    bool is_object = fan->writes_json && stream == OWN_STREAM && *line.bytes == '{';
    buffer_printf(out, is_object ? "{\"host\":\"%s\"," : "%s: ", member->label);
    size_t skipped = is_object;
    buffer_append(out, line.bytes + skipped, line.size - skipped);
    buffer_add_text(out, "\n");
}

int fan_output(struct fan *fan)
{
    /* Only a regular file can be emptied. */
    if (!fan->has_output && fan->output != STDOUT_FILENO && ftruncate(fan->output, 0) != 0 && errno != EINVAL)
        fan->write_error = errno;
    fan->has_output = true;
    return fan->output;
}

static void pass_lines(struct fan *fan, struct member *member, size_t stream)
{
    char chunk[1 << 16];
    struct buffer *text = &member->lines[stream];
    ssize_t count = TEMP_FAILURE_RETRY(read(member->streams[stream], chunk, sizeof chunk));
    if (count > 0)
        buffer_append(text, chunk, (size_t)count);
    else
        file_close(&member->streams[stream]);
    struct buffer out = {0};
    size_t done = fan->prefixes ? 0 : text->length;
    if (done)
        buffer_append(&out, text->bytes, done);
    while (done < text->length) {
        const char *start = text->bytes + done;
        const char *end = memchr(start, '\n', text->length - done);
        size_t length = end ? (size_t)(end - start) : text->length - done;
        if (!end && count > 0 && length < LONGEST_LINE)
            break;
        add_line(fan, member, stream, (struct bundle_bytes){start, length}, &out);
        done += length + (end != NULL);
    }
    if (!done)
        return;
    text->length -= done;
    memmove(text->bytes, text->bytes + done, text->length);
    int destination = stream == OWN_STREAM ? fan_output(fan) : STDOUT_FILENO + (int)stream;
    if (destination != fan->output)
        file_write_descriptor(destination, out.bytes, out.length);
    else if (!rotation_write(&fan->file, out.bytes, out.length, file_write_descriptor))
        fan->write_error = errno;
    buffer_free(&out);
}

/* Its first two streams may stay open in an ssh that shares its connection, and so outlives it. */
static void end_member(struct fan *fan, struct member *member)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(member->pid, &status, 0));
    member->pid = 0;
    /* One that is stopped for want of a reader may not have got as far as catching the signal. */
    bool is_cut_off = fan->write_error && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM;
    member->has_failed = status != 0 && !is_cut_off;
    for (size_t i = 0; i < OWN_STREAM; i++) {
        fcntl(member->streams[i], F_SETFL, O_NONBLOCK);
        while (member->streams[i] >= 0)
            pass_lines(fan, member, i);
    }
}

/* Returns whether any member is left. */
static bool pump(struct fan *fan, struct pollfd *sources)
{
    size_t count = fan->members.count * MEMBER_STREAMS;
    for (size_t i = 0; i < count; i++)
        sources[i] =
            (struct pollfd){fan->members.items[i / MEMBER_STREAMS].streams[i % MEMBER_STREAMS], POLLIN, 0};
    poll(sources, count, LOOK_MILLISECONDS);
    for (size_t i = 0; i < count; i++)
        if (sources[i].revents)
            pass_lines(fan, &fan->members.items[i / MEMBER_STREAMS], i % MEMBER_STREAMS);
    if (fan->has_output && rotation_is_due(&fan->file))
        rotation_serve(&fan->file);
    bool is_any_left = false;
    vector_each(member, &fan->members) {
        if (member->pid && member->streams[OWN_STREAM] < 0)
            end_member(fan, member);
        is_any_left |= member->pid != 0;
    }
    return is_any_left;
}

static void follow(struct fan *fan, struct arena *arena)
{
    struct pollfd *sources = arena_array(arena, struct pollfd, fan->members.count * MEMBER_STREAMS);
    interrupt_watch(NULL);
    for (bool is_stopping = false; pump(fan, sources);) {
        if (is_stopping || !(is_stopping = interrupt_has_come() || fan->write_error))
            continue;
        /* Ctrl-C has reached them already, and a second SIGINT would kill them. */
        vector_each(member, &fan->members)
            if (member->pid)
                kill(member->pid, SIGTERM);
    }
    text_list failed = {0};
    vector_each(member, &fan->members)
        if (member->has_failed)
            vector_push(arena, &failed, member->label);
    if (failed.count < fan->members.count)
        fan_output(fan);
    if (failed.count && fan->prefixes)
        report_error("%zu of %zu hosts failed: %s", failed.count, fan->members.count,
                     text_list_join(arena, &failed, ", "));
    if (fan->write_error && fan->write_error != EPIPE)
        report_error("cannot write the output: %s", strerror(fan->write_error));
}

bool fan_out(struct fan *fan, struct arena *arena, const text_list *labels, struct problem *problem)
{
    process_raise_file_limit();
    vector_each(label, labels)
        vector_push(arena, &fan->members, (struct member){.label = *label});
    fan->prefixes = labels->count > 1;
    vector_each(member, &fan->members) {
        if (!start_member(fan, member, problem))
            return false;
        if (fan->own)
            return true;
    }
    rotation_start(&fan->file, fan->output, fan->output_path, fan->limits);
    follow(fan, arena);
    rotation_end(&fan->file);
    return true;
}

bool fan_has_failed(const struct fan *fan)
{
    bool has_failed = fan->write_error && fan->write_error != EPIPE;
    vector_each(member, &fan->members)
        has_failed |= member->has_failed;
    return has_failed;
}
