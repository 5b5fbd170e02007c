#include "runtime/control/channels.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "abi/control/channel.h"
#include "runtime/control/json.h"
#include "runtime/control/metrics/exposition.h"
#include "support/report.h"
#include "support/system/file.h"

enum {
    READER_PATIENCE_MS = 1000,
    CHUNK_BYTES = 4096
};

struct channel {
    struct answer answer;
    const struct bundle_probe *first; /* of its probes */
    const char *path;                 /* of its pipe, or NULL, as for the standard input */
    int descriptor;                   /* that text comes from, or -1 */
    struct buffer text;               /* the answer, or the line so far */
};

struct channels {
    struct session *session;
    VECTOR(struct channel) all;
    const char *folder, *spare; /* the second is a path in the first */
    int64_t next_look;
    bool changed_terminal;
    struct termios terminal;
};

static bool has_way(const struct bundle_probe *probe, enum channel_way way)
{
    return probe->attachment.kind == PROBE_CHANNEL && probe->attachment.channel.way == way;
}

static struct channel *channel_of(const struct channels *channels, const struct bundle_probe *probe)
{
    vector_each(channel, &channels->all)
        if (strcmp(channel->first->attachment.channel.file, probe->attachment.channel.file) == 0)
            return channel;
    return NULL;
}

static void add_to_answer(struct answer *answer, const struct string *text, bool appends)
{
    struct channel *channel = (struct channel *)answer;
    if (!appends)
        channel->text.length = 0;
    buffer_append(&channel->text, text->bytes, text->length);
}

static void add_json(struct answer *answer, const struct string *text)
{
    json_string(&((struct channel *)answer)->text, text->bytes, text->length);
}

static void add_label(struct answer *answer, const struct string *text)
{
    exposition_add_label(&((struct channel *)answer)->text, text->bytes, text->length);
}

static bool gives_metrics(const struct bundle_probe *probe)
{
    return has_way(probe, CHANNEL_READ) && strcmp(probe->attachment.channel.file, "__prometheus") == 0;
}

static bool make_folder(struct channels *channels, struct problem *problem)
{
    struct session *session = channels->session;
    const char *parent = secure_getenv("XDG_RUNTIME_DIR");
    char *folder =
        arena_printf(&session->arena, "%s/tscript-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    if (!mkdtemp(folder))
        return problem_set(problem, "cannot create %s for the script's procfs files: %s", folder,
                           strerror(errno));
    channels->folder = folder;
    channels->spare = arena_printf(&session->arena, "%s/.new", folder);
    return true;
}

static bool add_channel(struct channels *channels, const struct bundle_probe *probe, struct problem *problem)
{
    struct session *session = channels->session;
    struct channel channel = {
        .answer = {add_to_answer, add_label, add_json}, .first = probe, .descriptor = -1};
    bool is_file = has_way(probe, CHANNEL_READ) || has_way(probe, CHANNEL_WRITE);
    if (is_file && !channels->folder && !make_folder(channels, problem)) {
        /* A service may have nowhere to write, and its metrics need no pipe. */
        if (!gives_metrics(probe) || !session->metrics)
            return false;
    } else if (is_file) {
        channel.path = arena_printf(&session->arena, "%s/%s", channels->folder,
                                    file_base_name(probe->attachment.channel.file));
        /* Open for writing too, a pipe never reads as ended. */
        if (mkfifo(channel.path, S_IRUSR | S_IWUSR) != 0 ||
            (has_way(probe, CHANNEL_WRITE) &&
             (channel.descriptor = open(channel.path, O_RDWR | O_CLOEXEC)) < 0))
            return problem_set(problem, "cannot create %s: %s", channel.path, strerror(errno));
    } else {
        channel.descriptor = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    }
    vector_push(&session->arena, &channels->all, channel);
    return true;
}

static bool owns_terminal(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void take_single_keys(struct channels *channels)
{
    if (channels->changed_terminal || !owns_terminal() || tcgetattr(STDIN_FILENO, &channels->terminal) != 0)
        return;
    struct termios keys = channels->terminal;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    channels->changed_terminal = tcsetattr(STDIN_FILENO, TCSANOW, &keys) == 0;
}

bool channels_open(struct session *session, struct channels **opened, struct problem *problem)
{
    struct channels *channels = *opened = arena_new(&session->arena, struct channels);
    channels->session = session;
    vector_each(probe, &session->bundle->probes) {
        if (probe->attachment.kind != PROBE_CHANNEL)
            continue;
        const struct channel *known = channel_of(channels, probe);
        if (known && has_way(known->first, CHANNEL_READ) != has_way(probe, CHANNEL_READ))
            return problem_set(
                problem, "%s: a procfs file is a pipe, so \"%s\" cannot be both read and written",
                session->bundle->locations.items[probe->location], probe->attachment.channel.file);
        if (!known && !add_channel(channels, probe, problem))
            return false;
        if (has_way(probe, CHANNEL_CHAR))
            take_single_keys(channels);
    }
    if (channels->folder)
        report_note("the script's procfs files are in %s", channels->folder);
    return true;
}

/* `text` is what the handlers receive. */
static void run_handlers(struct channels *channels, struct channel *channel, enum channel_way way,
                         const char *text, size_t length)
{
    struct session *session = channels->session;
    struct context *context = &session->context->context;
    struct buffer string = {0};
    buffer_extend(&string, sizeof(uint64_t)); /* a signature */
    uint64_t size = length;
    buffer_append(&string, &size, sizeof size);
    buffer_append(&string, text, length);
    /* Its padding, and the two empty strings that follow a site's name. */
    buffer_extend(&string, 5 * sizeof size);
    vector_each(probe, &session->bundle->probes) {
        if (!has_way(probe, way) || channel_of(channels, probe) != channel ||
            LOAD_ACQUIRE(session->region.header->stop))
            continue;
        shards_merge(session);
        drain_rings(session);
        context->site = (const struct string *)(string.bytes + sizeof(uint64_t));
        context->operands[0] = (uint64_t)&channel->answer;
        handlers_run(session, probe);
        context->site = NULL;
        context->operands[0] = 0;
    }
    buffer_free(&string);
}

/* A reader that stalls loses the rest, so that it cannot hold up the script. */
static void send_answer(int pipe, const struct buffer *answer)
{
    struct pollfd room = {.fd = pipe, .events = POLLOUT};
    for (size_t sent = 0; sent < answer->length && poll(&room, 1, READER_PATIENCE_MS) == 1;) {
        ssize_t count = write(pipe, answer->bytes + sent, answer->length - sent);
        if (count < 0 && errno != EAGAIN)
            return;
        sent += count > 0 ? (size_t)count : 0;
    }
}

static void finish_line(struct channels *channels, struct channel *channel)
{
    if (channel->text.length)
        run_handlers(channels, channel, channel->path ? CHANNEL_WRITE : CHANNEL_LINE, channel->text.bytes,
                     channel->text.length);
    channel->text.length = 0;
}

static void serve_writer(struct channels *channels, struct channel *channel)
{
    struct session *session = channels->session;
    struct pollfd input = {.fd = channel->descriptor, .events = POLLIN};
    if (poll(&input, 1, 0) != 1 || (isatty(channel->descriptor) && !owns_terminal()))
        return;
    char bytes[CHUNK_BYTES];
    ssize_t count = read(channel->descriptor, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (!channel->path)
            run_handlers(channels, channel, CHANNEL_CHAR, &bytes[i], 1);
        if (channel->text.length < session->bundle->string_limit)
            buffer_append(&channel->text, &bytes[i], 1);
        if (bytes[i] == '\n')
            finish_line(channels, channel);
    }
    /* A write to a file needs no newline, and nor does the input's last line. */
    if (count == 0 || (channel->path && count < CHUNK_BYTES))
        finish_line(channels, channel);
    if (count == 0)
        file_close(&channel->descriptor);
}

/* What was written before a reader came is handled before it is answered. */
static void take_writes(struct channels *channels)
{
    vector_each(channel, &channels->all) {
        int waiting = 0;
        if (has_way(channel->first, CHANNEL_WRITE) && ioctl(channel->descriptor, FIONREAD, &waiting) == 0)
            for (; waiting > 0; waiting -= CHUNK_BYTES)
                serve_writer(channels, channel);
    }
}

static void make_answer(struct channels *channels, struct channel *channel)
{
    take_writes(channels);
    channel->text.length = 0;
    run_handlers(channels, channel, CHANNEL_READ, "", 0);
}

static void serve_reader(struct channels *channels, struct channel *channel)
{
    /* This fails unless a reader is waiting. */
    int pipe = channel->path ? open(channel->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (pipe < 0)
        return;
    /* The next reader gets a new pipe, so that this one sees one answer and then the end. */
    const char *fresh = channels->spare;
    if (mkfifo(fresh, S_IRUSR | S_IWUSR) == 0)
        rename(fresh, channel->path);
    make_answer(channels, channel);
    send_answer(pipe, &channel->text);
    close(pipe);
}

void channels_serve(struct channels *channels)
{
    if (clock_now() < channels->next_look)
        return;
    channels->next_look = clock_now() + CHANNEL_POLL;
    vector_each(channel, &channels->all)
        (has_way(channel->first, CHANNEL_READ) ? serve_reader : serve_writer)(channels, channel);
}

bool channels_have_metrics(const struct bundle *bundle)
{
    vector_each(probe, &bundle->probes)
        if (gives_metrics(probe))
            return true;
    return false;
}

void channels_add_metrics(struct channels *channels, struct buffer *out)
{
    vector_each(channel, &channels->all) {
        if (!gives_metrics(channel->first))
            continue;
        make_answer(channels, channel);
        buffer_append(out, channel->text.bytes, channel->text.length);
    }
}

void channels_close(struct channels *channels)
{
    if (!channels)
        return;
    vector_each(channel, &channels->all) {
        /* Opening a pipe releases whoever is waiting at it. */
        if (channel->path && channel->descriptor < 0)
            channel->descriptor = open(channel->path, O_RDWR | O_CLOEXEC);
        if (channel->path)
            unlink(channel->path);
        file_close(&channel->descriptor);
        buffer_free(&channel->text);
    }
    if (channels->folder)
        rmdir(channels->folder);
    if (channels->changed_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &channels->terminal);
}
