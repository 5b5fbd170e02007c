#include "tools/rtt/collector.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/interrupt.h"
#include "trace/folders.h"
#include "trace/rtt/reader.h"

#define PORT_PATIENCE (30 * SECOND)
#define NEXT_PORT_PATIENCE SECOND /* OpenOCD opens its ports one by one */
#define DATA_PATIENCE (5 * SECOND)
#define EXIT_PATIENCE (3 * SECOND)

enum {
    MAX_CHANNELS = 64,
    POLL_MILLISECONDS = 20,
};

struct collector {
    const struct collection *collection;
    struct arena arena;
    pid_t openocd; /* 0 if it is not ours, or has ended */
    struct pollfd sockets[MAX_CHANNELS];
    struct saved {
        const char *path;
        int descriptor;
        uint64_t size;
    } files[MAX_CHANNELS];
    size_t count, open_count;
    uint64_t total, shown_total;
    int64_t connected_time, shown_time;
    bool has_hinted;
};

static int connect_to(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int descriptor = port <= UINT16_MAX ? socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (descriptor >= 0 && connect(descriptor, (const struct sockaddr *)&address, sizeof address) != 0)
        file_close(&descriptor);
    return descriptor;
}

static bool add_channels(struct collector *collector, struct problem *problem)
{
    const struct collection *collection = collector->collection;
    for (int descriptor; collector->count < MAX_CHANNELS &&
                         (descriptor = connect_to(collection->first_port + (int)collector->count)) >= 0;) {
        size_t number = collector->count++;
        struct saved *file = &collector->files[number];
        collector->sockets[number] = (struct pollfd){.fd = descriptor, .events = POLLIN};
        collector->open_count++;
        collector->connected_time = clock_now();
        file->path = arena_printf(&collector->arena, "%s/channel_%s%zu", collection->folder,
                                  number % 2 ? "event" : "meta", number / 2);
        file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
        if (file->descriptor < 0)
            return problem_set(problem, "cannot write '%s': %s", file->path, strerror(errno));
    }
    return true;
}

/* In a process group of its own, it outlives Ctrl-C until its last bytes have been saved. */
static bool start_openocd(struct collector *collector, struct problem *problem)
{
    const char *config = collector->collection->config;
    const char *text = file_read_text(&collector->arena, config);
    if (!text)
        return problem_set(problem, "cannot read '%s': %s", config, strerror(errno));
    const char *program = file_find_program(&collector->arena, "openocd");
    if (!program)
        return problem_set(problem, "there is no openocd on PATH; install the package openocd");
    /* Its default of 100 ms gives about 10 KB/s. */
    bool keeps_polling = strstr(text, "polling_interval") || !strstr(text, "rtt start");
    const char *arguments[] = {program, "-f", config, keeps_polling ? NULL : "-c", "rtt polling_interval 5",
                               NULL};
    collector->openocd = fork();
    if (collector->openocd == 0) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGPIPE, SIG_DFL);
        execv(program, (char *const *)arguments);
        report_error("cannot run %s: %s", program, strerror(errno));
        _exit(1);
    }
    return collector->openocd > 0 || problem_set(problem, "cannot start OpenOCD: %s", strerror(errno));
}

static bool has_openocd_ended(struct collector *collector)
{
    if (collector->openocd <= 0 || waitpid(collector->openocd, NULL, WNOHANG) == 0)
        return false;
    collector->openocd = 0;
    return true;
}

static bool connect_first(struct collector *collector, struct problem *problem)
{
    const struct collection *collection = collector->collection;
    if (!add_channels(collector, problem))
        return false;
    if (collector->count) {
        report_note("joined the OpenOCD that serves port %d", collection->first_port);
        return true;
    }
    if (!collection->only_joins && !start_openocd(collector, problem))
        return false;
    for (int64_t end = clock_now() + (collection->only_joins ? NEXT_PORT_PATIENCE : PORT_PATIENCE);
         !collector->count;) {
        if (has_openocd_ended(collector))
            return problem_set(problem, "OpenOCD ended before it served port %d; its own messages say why",
                               collection->first_port);
        if (clock_now() > end || interrupt_has_come())
            return problem_set(
                problem,
                "nothing serves port %d; OpenOCD's configuration needs 'rtt server start %d CHANNEL'",
                collection->first_port, collection->first_port);
        interrupt_wait(-1, POLL_MILLISECONDS * MILLISECOND);
        if (!add_channels(collector, problem))
            return false;
    }
    return true;
}

/* `found` says whether any socket had something. */
static bool save_some(struct collector *collector, int milliseconds, bool *found, struct problem *problem)
{
    *found = poll(collector->sockets, collector->count, milliseconds) > 0;
    for (size_t i = 0; *found && i < collector->count; i++) {
        char bytes[1 << 16];
        struct saved *file = &collector->files[i];
        if (!collector->sockets[i].revents)
            continue;
        ssize_t count = TEMP_FAILURE_RETRY(read(collector->sockets[i].fd, bytes, sizeof bytes));
        if (count <= 0) {
            file_close(&collector->sockets[i].fd);
            collector->open_count--;
            continue;
        }
        if (!file_write_descriptor(file->descriptor, bytes, (size_t)count))
            return problem_set(problem, "cannot write '%s': %s", file->path, strerror(errno));
        file->size += (uint64_t)count;
        collector->total += (uint64_t)count;
    }
    return true;
}

/* A terminal gets one line that changes, and a log a line a second. */
static void show_progress(struct collector *collector)
{
    bool is_terminal = isatty(STDERR_FILENO);
    int64_t now = clock_now();
    if (now - collector->shown_time < (is_terminal ? SECOND / 4 : SECOND))
        return;
    if (!collector->total && !collector->has_hinted && now - collector->connected_time > DATA_PATIENCE) {
        report_warning("nothing has come yet: start a trace on the board, and check that OpenOCD found the "
                       "control block");
        collector->has_hinted = true;
    }
    double rate = (double)(collector->total - collector->shown_total) /
                  (double)(now - collector->shown_time) * (double)SECOND;
    fprintf(stderr, "%.1f KiB/s, %.1f KiB from %zu channels%s", rate / 1024, (double)collector->total / 1024,
            collector->count, is_terminal ? "\033[K\r" : "\n");
    collector->shown_time = now;
    collector->shown_total = collector->total;
}

static bool collect(struct collector *collector, struct problem *problem)
{
    bool found;
    report_note("saving to %s; press Ctrl-C to stop", collector->collection->folder);
    collector->shown_time = clock_now();
    while (!interrupt_has_come()) {
        if (!save_some(collector, POLL_MILLISECONDS, &found, problem) ||
            (clock_now() - collector->connected_time < NEXT_PORT_PATIENCE &&
             !add_channels(collector, problem)))
            return false;
        if (!collector->open_count)
            return problem_set(problem, "OpenOCD has closed its ports; what came before is saved");
        show_progress(collector);
    }
    if (collector->openocd > 0)
        kill(collector->openocd, SIGTERM);
    int64_t end = clock_now() + (collector->openocd > 0 ? EXIT_PATIENCE : POLL_MILLISECONDS * MILLISECOND);
    do {
        if (!save_some(collector, POLL_MILLISECONDS, &found, problem))
            return false;
    } while (collector->open_count && clock_now() < end);
    return true;
}

static void stop_openocd(struct collector *collector)
{
    for (int64_t start = clock_now(); collector->openocd > 0 && !has_openocd_ended(collector);
         clock_sleep(10 * MILLISECOND))
        if (!interrupt_has_come() || clock_now() - start > EXIT_PATIENCE)
            kill(collector->openocd, clock_now() - start > EXIT_PATIENCE ? SIGKILL : SIGTERM);
}

bool rtt_collect(const struct collection *collection, struct problem *problem)
{
    if (rtt_is_capture(collection->folder))
        return problem_set(problem, "'%s' holds a capture already; remove it, or name another folder",
                           collection->folder);
    if (!make_folders(collection->folder))
        return problem_set(problem, "cannot make the folder '%s': %s", collection->folder, strerror(errno));
    struct collector collector = {.collection = collection};
    interrupt_watch(NULL);
    bool ok = connect_first(&collector, problem) && collect(&collector, problem);
    stop_openocd(&collector);
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    for (size_t i = 0; i < collector.count; i++) {
        printf("%s: %" PRIu64 " bytes\n", collector.files[i].path, collector.files[i].size);
        file_close(&collector.sockets[i].fd);
        file_close(&collector.files[i].descriptor);
    }
    arena_free(&collector.arena);
    return ok;
}
