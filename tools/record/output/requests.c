#include "tools/record/output/requests.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "runtime/control/values.h"
#include "support/report.h"
#include "support/system/file.h"
#include "tools/tracef/announce.h"

/* How the format in tapsets/snapshot.tp starts. Its values are a time, a name and a recording. */
static const char FORMAT_START[] = "tscript: no flight recorder can be asked from here for the events since ";

static void merge(struct snapshot_request *into, const struct snapshot_request *other)
{
    if (!into->count) {
        *into = *other;
    } else if (other->count) {
        into->count += other->count;
        into->since = other->since < into->since ? other->since : into->since;
    }
    into->name[sizeof into->name - 1] = '\0';
}

/* Leaves `request`, merged with what was there, in the file; or if `takes`, in `request` alone. */
static bool exchange(int descriptor, struct snapshot_request *request, bool takes)
{
    struct snapshot_request waiting;
    TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX));
    bool ok = pread(descriptor, &waiting, sizeof waiting, 0) == sizeof waiting;
    if (ok && takes) {
        merge(request, &waiting);
        waiting.count = 0;
    } else if (ok) {
        merge(&waiting, request);
    }
    ok = ok && pwrite(descriptor, &waiting, sizeof waiting, 0) == sizeof waiting;
    flock(descriptor, LOCK_UN);
    return ok;
}

int requests_open(const struct store *store, const char *name)
{
    const char *path = store_path(store, name, REQUESTS_SUFFIX);
    return file_replace_privately(path, &(struct snapshot_request){0}, sizeof(struct snapshot_request))
               ? open(path, O_RDWR | O_CLOEXEC)
               : -1;
}

void requests_take(int descriptor, struct snapshot_request *request)
{
    exchange(descriptor, request, true);
}

const char *requests_describe(struct arena *arena, const struct tally *tally)
{
    uint64_t unmet = tally->requests - tally->granted - tally->merged;
    return arena_printf(arena,
                        "Requests by scripts: %" PRIu64 "; snapshots for them: %" PRIu64
                        "; merged into those: %" PRIu64 "%s",
                        tally->requests, tally->granted, tally->merged,
                        unmet ? "; the rest found no event, or could not be written" : "");
}

/* The store is not locked: a command that holds it may be waiting for this very process. */
static void send_pending(struct requester *requester)
{
    if (!requester->pending.count)
        return;
    struct arena arena = {0};
    struct store store = {&arena, requester->store_folder, -1};
    const char *name = *requester->pending_recording ? requester->pending_recording : requester->recording;
    pid_t recorder = name && store_check_name(name, &(struct problem){0}) ? store_recorder(&store, name) : 0;
    int descriptor = recorder > 0 ? open(store_path(&store, name, REQUESTS_SUFFIX), O_RDWR | O_CLOEXEC) : -1;
    bool ok = descriptor >= 0 && exchange(descriptor, &requester->pending, false) &&
              kill(recorder, REQUEST_SIGNAL) == 0;
    if (!ok && !requester->has_warned)
        report_warning("the script gets no snapshot, as %s; see 'tscript create --snapshot'",
                       name ? arena_printf(&arena, "no flight recorder '%s' is running", name)
                            : "there is no current recording");
    requester->has_warned |= !ok;
    requester->pending.count = 0;
    file_close(&descriptor);
    arena_free(&arena);
}

/* The name may come from a target, and becomes that of a folder. */
static void copy_name(char *name, size_t size, const struct string *text)
{
    snprintf(name, size, "%.*s", (int)text->length, text->bytes);
    if (output_check_name("snapshot", name, &(struct problem){0}))
        return;
    for (char *next = name; *next; next++)
        if (*next <= ' ' || *next > '~' || *next == '/' || *next == '.')
            *next = '_';
}

static bool on_record(struct tap *tap, uint32_t format, const uint64_t *words, uint64_t count)
{
    struct requester *requester = (struct requester *)tap;
    if (format != requester->format)
        return false;
    struct values values = {words, words + count};
    struct snapshot_request request = {.count = 1, .since = take_long(&values)};
    copy_name(request.name, sizeof request.name, take_string(&values));
    const struct string *text = take_string(&values);
    char recording[sizeof requester->pending_recording];
    snprintf(recording, sizeof recording, "%.*s", (int)text->length, text->bytes);
    if (strcmp(recording, requester->pending_recording) != 0)
        send_pending(requester);
    memcpy(requester->pending_recording, recording, sizeof recording);
    merge(&requester->pending, &request);
    return true;
}

static void on_armed(struct tap *tap, pid_t target)
{
    (void)tap, (void)target;
}

static bool on_drained(struct tap *tap, uint64_t missed)
{
    (void)missed;
    send_pending((struct requester *)tap);
    return true;
}

bool requester_init(struct requester *requester, struct arena *arena, const struct bundle *bundle,
                    const char *recording)
{
    *requester = (struct requester){.tap = {on_armed, on_record, on_drained}, .format = UINT32_MAX};
    for (uint32_t i = 0; i < bundle->formats.count; i++) {
        const struct bundle_format *format = &bundle->formats.items[i];
        if (format->directives.count && strcmp(format->directives.items[0].prefix, FORMAT_START) == 0)
            requester->format = i;
    }
    if (requester->format == UINT32_MAX)
        return false;
    char *folder = arena_alloc(arena, PATH_MAX);
    requester->store_folder = folder;
    if (tscript_state_folder(folder, PATH_MAX))
        requester->recording = recording ? recording : store_current(&(struct store){arena, folder, -1});
    return true;
}

void requester_finish(struct requester *requester)
{
    send_pending(requester);
}
