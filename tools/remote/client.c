#include "tools/remote/client.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/arch.h"
#include "support/printable.h"
#include "support/progress.h"
#include "support/system/cache.h"
#include "support/system/clock.h"
#include "support/system/file.h"

enum {
    MOST_CPUS = 8192,
    LONGEST_NAME = 64,
};

bool client_is_confused(const struct client *client, struct problem *problem)
{
    return problem_set(problem, "%s has sent something that tscript does not understand", client->host.label);
}

bool client_send(struct client *client, enum frame_kind kind, struct buffer *content, struct problem *problem)
{
    struct buffer frame = {0};
    wire_put_buffer(&frame, kind, content ? content : &(struct buffer){0});
    pthread_mutex_lock(&client->sending);
    bool ok = transport_send(client->transport, frame.bytes, frame.length, problem);
    pthread_mutex_unlock(&client->sending);
    buffer_free(&frame);
    return ok;
}

bool client_receive(struct client *client, struct frame *frame, struct pollfd *other, struct problem *problem)
{
    struct transport *transport = client->transport;
    while (!inbox_take(&transport->inbox, frame)) {
        struct pollfd sources[] = {{transport->input, POLLIN, 0}, {other ? other->fd : -1, POLLIN, 0}};
        int count = transport_poll(sources, COUNT_OF(sources), transport->patience);
        if (!count)
            return transport_is_silent(transport, problem);
        if (sources[0].revents && !inbox_fill(&transport->inbox, transport->input))
            return transport_lost(transport, problem);
        if (other && (count < 0 || sources[1].revents)) {
            other->revents = sources[1].revents;
            *frame = (struct frame){.kind = FRAME_BEAT};
            break;
        }
    }
    return true;
}

bool client_relay(const struct frame *frame)
{
    return file_write_descriptor(frame->kind == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO, frame->next,
                                 frame_left(frame));
}

static bool await_frame(struct client *client, enum frame_kind kind, struct frame *frame,
                        struct problem *problem)
{
    while (client_receive(client, frame, NULL, problem)) {
        if (frame->kind == kind)
            return true;
        if (frame->kind == FRAME_STDOUT || frame->kind == FRAME_STDERR)
            client_relay(frame);
        else if (frame->kind != FRAME_BEAT)
            return client_is_confused(client, problem);
    }
    return false;
}

static struct frame request(struct client *client, enum frame_kind kind, struct buffer *content,
                            enum frame_kind answer_kind)
{
    struct problem problem;
    struct frame answer = {0};
    if (!client_send(client, kind, content, &problem) || !await_frame(client, answer_kind, &answer, &problem))
        client->on_failure(&problem);
    return answer;
}

static text_list ask(struct host *host, struct arena *arena, enum host_question question, const char *subject)
{
    struct buffer content = {0};
    wire_add_number(&content, question);
    wire_add_text(&content, subject);
    struct frame frame = request((struct client *)host, FRAME_ASK, &content, FRAME_ANSWER);
    bool is_reason = question >= ASK_OBSTACLE && question <= ASK_COUNTER;
    text_list answers = {0};
    while (frame_left(&frame)) {
        const char *text = frame_text(&frame);
        vector_push(arena, &answers,
                    is_reason ? printable_text(arena, text) : arena_text(arena, text, strlen(text)));
    }
    return answers;
}

/* The cache holds a file's stamp and then its content, just as the frame does. */
static const char *fetch(struct host *host, const char *path, struct problem *problem)
{
    struct client *client = (struct client *)host;
    struct arena *arena = client->transport->arena;
    const char *known = map_get(&client->files, path);
    if (known)
        return known;
    const char *key = arena_printf(arena, "a file of %s: %s", host->label, path);
    struct buffer cached = {0};
    struct buffer content = {0};
    const char *stamp = cache_read(key, &cached) && cached.length ? cached.bytes : "";
    wire_add_text(&content, path);
    wire_add_text(&content, stamp);
    progress_begin("fetching a file of the host");
    struct frame frame = request(client, FRAME_FETCH, &content, FRAME_FILE);
    progress_end();
    const char *refusal = frame_text(&frame);
    if (*stamp && frame_left(&frame) == strlen(stamp) + 1 &&
        memcmp(frame.next, stamp, frame_left(&frame)) == 0)
        frame = (struct frame){.next = cached.bytes, .end = cached.bytes + cached.length};
    else if (!*refusal)
        cache_write(key, frame.next, frame_left(&frame));
    frame_text(&frame);
    int copy = *refusal ? -1 : memfd_create("remote", MFD_CLOEXEC);
    if (copy >= 0 && file_write_descriptor(copy, frame.next, frame_left(&frame))) {
        known = arena_printf(arena, "/proc/self/fd/%d", copy);
        map_put(arena, &client->files, arena_text(arena, path, strlen(path)), (void *)known);
    } else {
        problem_describe(problem, "cannot read %s on %s: %s", printable_text(arena, path), host->label,
                         *refusal ? printable_text(arena, refusal) : strerror(errno));
        file_close(&copy);
    }
    buffer_free(&cached);
    return known;
}

/* It becomes part of paths here, and of kbuild's command line. */
static bool is_release(const char *text)
{
    static const char ALLOWED[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_+~";
    return *text >= '0' && *text <= '9' && !text[strspn(text, ALLOWED)] && strlen(text) <= LONGEST_NAME;
}

bool client_open(struct client *client, struct problem *problem)
{
    struct arena *arena = client->transport->arena;
    struct host *host = &client->host;
    struct frame hello;
    *host = (struct host){.label = client->transport->label,
                          .arch = arch_by_name(client->transport->machine),
                          .ask = ask,
                          .fetch = fetch,
                          .run = client_run};
    pthread_mutex_init(&client->sending, NULL);
    if (!await_frame(client, FRAME_HELLO, &hello, problem))
        return false;
    host->name = printable_text(arena, frame_text(&hello));
    host->release = printable_text(arena, frame_text(&hello));
    int64_t cpu_count = frame_number(&hello);
    host->cpu_count = (uint32_t)cpu_count;
    host->clock_offset = frame_number(&hello);
    return (strlen(host->name) <= LONGEST_NAME && is_release(host->release) && cpu_count >= 1 &&
            cpu_count <= MOST_CPUS && host->clock_offset > INT64_MIN / 2 &&
            host->clock_offset < INT64_MAX / 2) ||
           client_is_confused(client, problem);
}

void client_add_processes(struct buffer *content, const struct run_options *run)
{
    wire_add_number(content, (int64_t)run->processes.count);
    vector_each(pid, &run->processes)
        wire_add_number(content, *pid);
    const text_list *lists[] = {&run->selection.names, &run->selection.cgroups, &run->selection.containers};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        wire_add_number(content, (int64_t)lists[i]->count);
        vector_each(text, lists[i])
            wire_add_text(content, *text);
    }
}

bool client_set_target(struct client *client, const char *command, const char *user, struct run_options *run,
                       const char **program, struct problem *problem)
{
    struct arena *arena = client->transport->arena;
    struct buffer content = {0};
    wire_add_number(&content, client->transport->patience);
    client_add_processes(&content, run);
    if (command)
        wire_add_text(&content, command);
    if (command && user)
        wire_add_text(&content, user);
    struct frame answer = request(client, FRAME_TARGET, &content, FRAME_ANSWER);
    const char *refusal = frame_text(&answer);
    if (*refusal)
        return problem_set(problem, "on %s: %s", client->host.label, printable_text(arena, refusal));
    const char *found = frame_text(&answer);
    *program = command ? arena_printf(arena, "%s", found) : NULL;
    while (frame_left(&answer))
        vector_push(arena, &run->processes, (pid_t)frame_number(&answer));
    return true;
}
