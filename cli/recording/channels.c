/* tscript enable-channel and disable-channel: the buffers and files of a domain, and groups of its rules. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/recording/values.h"
#include "cli/subcommands/subcommands.h"
#include "support/report.h"
#include "support/system/page.h"
#include "tools/record/output/memory.h"

/* LTTng's, for the one of the two factors that is not given. */
enum {
    KERNEL_SUBBUFFER_BYTES = 1 << 20,
    USER_SUBBUFFER_BYTES = 512 << 10,
    SUBBUFFERS = 4,
};

struct request {
    bool kernel, user;
    const char *session;
    text_list names;
    enum domain domain;
    struct store store;
    struct recording recording;
};

struct attributes {
    const char *subbuffer_size, *subbuffers, *file_size, *file_count, *timeout;
    bool overwrites, discards;
};

/* clang-format off */
#define REQUEST_ROWS(request) \
    {'k', "kernel", NULL, "for the kernel", .is_given = &(request)->kernel}, \
    {'u', "userspace", NULL, "for programs", .is_given = &(request)->user}, \
    SESSION_ROW(&(request)->session)
/* clang-format on */

/* Returns the domain's channels. */
static struct channels *read_request(struct arena *arena, struct request *request,
                                     const struct option_row *rows, int argc, char **argv)
{
    struct problem problem;
    text_list words =
        parse_subcommand(arena, argc, argv, (struct usage){"-k|-u CHANNEL,...", 1, 1, rows, NULL});
    text_list_add_split(arena, &request->names, words.items[0]);
    if (request->kernel == request->user)
        cli_fail("give one of --kernel (-k) and --userspace (-u)");
    if (!request->names.count)
        cli_fail("give the name of a channel");
    vector_each(name, &request->names)
        cli_require(output_check_name("channel", *name, &problem), &problem);
    request->domain = request->kernel ? DOMAIN_KERNEL : DOMAIN_USER;
    request->store = cli_open_store(arena);
    request->recording = cli_load_recording(&request->store, request->session);
    return &request->recording.settings.channels[request->domain];
}

static int finish(const struct request *request, const char *state)
{
    struct problem problem;
    cli_require(recordings_update(&request->store, &request->recording, &problem), &problem);
    vector_each(name, &request->names)
        printf("%s channel %s is %s.\n", request->kernel ? "Kernel" : "User", *name, state);
    return EXIT_SUCCESS;
}

/* 0 if none is given. */
static uint64_t read_buffer_size(const struct attributes *given, enum domain domain)
{
    if (!given->subbuffer_size && !given->subbuffers)
        return 0;
    uint64_t size = domain == DOMAIN_KERNEL ? KERNEL_SUBBUFFER_BYTES : USER_SUBBUFFER_BYTES;
    if (given->subbuffer_size)
        size = parse_size("--subbuf-size", given->subbuffer_size, 1, MOST_BUFFER_BYTES);
    size *= given->subbuffers ? (uint64_t)parse_number("--num-subbuf", given->subbuffers, 1, INT32_MAX)
                              : SUBBUFFERS;
    if (size > MOST_BUFFER_BYTES)
        cli_fail("--subbuf-size times --num-subbuf can be at most 4G");
    return size;
}

static void take_files(const struct attributes *given, bool is_in_flight, struct file_limits *files)
{
    if (given->file_size)
        files->size = parse_size("--tracefile-size", given->file_size, 0, MOST_FILE_BYTES);
    if (given->file_count)
        files->count = (uint64_t)parse_number("--tracefile-count", given->file_count, 0, UINT32_MAX);
    if (files->size && files->size < 2 * page_size())
        cli_fail("--tracefile-size must be at least %zuk", (size_t)(2 * page_size() >> 10));
    if (files->count && !files->size)
        cli_fail("--tracefile-count needs --tracefile-size");
    if (files->size && is_in_flight)
        cli_fail("a flight recorder has no files to limit; give --max-size to 'tscript snapshot'");
}

static void take_mode(const struct attributes *given, const struct request *request,
                      struct channels *channels)
{
    bool is_in_flight = request->recording.settings.flight.is_on;
    if (given->overwrites && given->discards)
        cli_fail("give either --overwrite or --discard");
    if (given->discards && is_in_flight)
        cli_fail("a flight recorder always overwrites its oldest events, so leave --discard out");
    if (given->timeout && request->kernel)
        cli_fail("the kernel cannot wait, so --blocking-timeout needs --userspace");
    if (given->overwrites && !is_in_flight)
        report_warning(
            "only a flight recorder overwrites old events, and %s drops the new ones at a full buffer; see "
            "'create --snapshot' and --tracefile-count",
            request->recording.name);
    if (request->kernel || (!given->timeout && !given->discards && (!given->overwrites || is_in_flight)))
        return;
    bool is_endless =
        given->timeout && (strcmp(given->timeout, "inf") == 0 || strcmp(given->timeout, "-1") == 0);
    channels->longest_wait =
        given->timeout && !is_endless ? parse_microseconds("--blocking-timeout", given->timeout, 0) : 0;
    channels->waits = is_endless || channels->longest_wait;
    channels->drops = !channels->waits;
}

static bool has_memory(const struct request *request)
{
    struct flight_ring ring;
    bool exists = flight_memory_open(&request->store, request->recording.name, request->domain, &ring);
    flight_ring_close(&ring);
    return exists;
}

/* With other channels in the domain, the buffer does not shrink. */
static void take_attributes(const struct attributes *given, const struct request *request,
                            struct channels *channels)
{
    const char *name = request->recording.name;
    struct channels old = *channels;
    bool is_shared = false;
    vector_each(other, &channels->names)
        is_shared |= !text_list_has(&request->names, *other);
    uint64_t size = read_buffer_size(given, request->domain);
    if (size && (!is_shared || size > old.buffer_size))
        channels->buffer_size = size;
    take_files(given, request->recording.settings.flight.is_on, &channels->files);
    take_mode(given, request, channels);
    if (channels->buffer_size != old.buffer_size && has_memory(request))
        cli_fail("%s has its memory already, whose size cannot change; make a new recording", name);
    if (store_recorder(&request->store, name) &&
        (channels->buffer_size != old.buffer_size || channels->files.size != old.files.size ||
         channels->files.count != old.files.count || channels->waits != old.waits ||
         channels->drops != old.drops || channels->longest_wait != old.longest_wait))
        cli_fail("buffers and files cannot change while %s is running; stop it first", name);
    if (is_shared && (size || given->file_size || given->timeout || given->discards))
        report_note(
            "a domain's channels share one buffer, the largest that is asked for, and their other settings");
}

int enable_channel_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {0};
    struct attributes given = {0};
    const struct option_row rows[] = {
        REQUEST_ROWS(&request),
        {0, "subbuf-size", "SIZE", "times --num-subbuf, the buffer for each CPU or thread",
         .text = &given.subbuffer_size},
        {0, "num-subbuf", "COUNT", "4 by default", .text = &given.subbuffers},
        {0, "discard", NULL, "at a full buffer, a program drops the event", .is_given = &given.discards},
        {0, "blocking-timeout", "TIME", "it first waits so many microseconds, or with inf for ever",
         .text = &given.timeout},
        {0, "overwrite", NULL, "drop the oldest events, as a flight recorder does anyway",
         .is_given = &given.overwrites},
        {'C', "tracefile-size", "SIZE", "begin a new file at this size", .text = &given.file_size},
        {'W', "tracefile-count", "COUNT", "keep only so many files for each CPU", .text = &given.file_count},
        /* These tune how LTTng moves events, and change none. */
        {.name = "output", .value = "TYPE"},
        {.name = "switch-timer", .value = "TIME"},
        {.name = "read-timer", .value = "TIME"},
        {.name = "monitor-timer", .value = "TIME"},
        {.name = "buffers-uid"},
        {.name = "buffers-pid"},
        {.name = "buffers-global"},
        {.name = "buffer-ownership", .value = "MODEL"},
        {.name = "buffer-allocation", .value = "POLICY"},
        {0},
    };
    struct channels *channels = read_request(arena, &request, rows, argc, argv);
    take_attributes(&given, &request, channels);
    text_list disabled = {0};
    vector_each(name, &channels->disabled)
        if (!text_list_has(&request.names, *name))
            vector_push(arena, &disabled, *name);
    channels->disabled = disabled;
    vector_each(name, &request.names)
        text_list_add(arena, &channels->names, *name);
    return finish(&request, "enabled");
}

int disable_channel_main(struct arena *arena, int argc, char **argv)
{
    struct request request = {0};
    const struct option_row rows[] = {REQUEST_ROWS(&request), {0}};
    struct channels *channels = read_request(arena, &request, rows, argc, argv);
    vector_each(name, &request.names) {
        bool exists = text_list_has(&channels->names, *name);
        vector_each(rule, &request.recording.plan.rules)
            exists |= rule->domain == request.domain &&
                      strcmp(rule->channel ? rule->channel : DEFAULT_CHANNEL, *name) == 0;
        if (!exists)
            cli_fail("%s has no %s channel '%s'; 'tscript status' shows what it has", request.recording.name,
                     request.kernel ? "kernel" : "user", *name);
        text_list_add(arena, &channels->disabled, *name);
    }
    return finish(&request, "disabled");
}
