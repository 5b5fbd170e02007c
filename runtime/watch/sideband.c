#include "runtime/watch/sideband.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/region.h"
#include "support/system/clock.h"
#include "support/system/page.h"

#define PERIOD (200 * MILLISECOND)

enum {
    BUFFER_PAGES = 64,
    MOST_PASSES = 16,
    FLOOD = 100, /* of mappings without a file, in a period */
};

struct sideband {
    VECTOR(int) sources;          /* one for each CPU */
    VECTOR(struct pollfd) events; /* of the buffers: for each CPU a prompt one, and perhaps a calm one */
    VECTOR(struct perf_event_mmap_page *) buffers;
    bool may_calm, is_calm;
    int64_t period_start;
    uint64_t fileless; /* mappings in this period */
};

/* The records of perf_event_open(2), after their header. Each ends with its time. */
struct task_record {
    uint32_t pid, parent, tid, parent_tid;
};

struct mapping_record {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

static size_t mapped_size(void)
{
    return (1 + BUFFER_PAGES) * page_size();
}

static int open_event(int cpu, struct perf_event_attr attributes)
{
    attributes.size = sizeof attributes;
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.sample_type = PERF_SAMPLE_TIME;
    attributes.sample_id_all = attributes.use_clockid = attributes.watermark = true;
    attributes.clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* It wakes its reader whenever so many bytes have come. */
static bool add_buffer(struct sideband *sideband, int cpu, size_t bytes)
{
    int event = open_event(cpu, (struct perf_event_attr){.wakeup_watermark = (uint32_t)bytes});
    if (event < 0)
        return false;
    vector_push(NULL, &sideband->events, (struct pollfd){event, POLLIN, 0});
    void *buffer = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (buffer != MAP_FAILED)
        vector_push(NULL, &sideband->buffers, buffer);
    return buffer != MAP_FAILED;
}

static bool direct(const struct sideband *sideband, size_t source)
{
    size_t buffer = source * (1 + sideband->may_calm) + sideband->is_calm;
    return ioctl(sideband->sources.items[source], PERF_EVENT_IOC_SET_OUTPUT,
                 sideband->events.items[buffer].fd) == 0;
}

static bool add_cpu(struct sideband *sideband, int cpu)
{
    int source = open_event(
        cpu,
        (struct perf_event_attr){.task = true, .comm = true, .comm_exec = true, .mmap = true, .mmap2 = true});
    /* ENODEV is a CPU that is offline. */
    if (source < 0)
        return errno == ENODEV;
    vector_push(NULL, &sideband->sources, source);
    return add_buffer(sideband, cpu, 1) &&
           (!sideband->may_calm || add_buffer(sideband, cpu, mapped_size() / 4)) &&
           direct(sideband, sideband->sources.count - 1);
}

struct sideband *sideband_open(bool may_calm)
{
    struct sideband *sideband = arena_new(NULL, struct sideband);
    sideband->may_calm = may_calm;
    bool ok = true;
    for (int cpu = 0, cpus = (int)sysconf(_SC_NPROCESSORS_CONF); ok && cpu < cpus; cpu++)
        ok = add_cpu(sideband, cpu);
    if (ok && sideband->events.count)
        return sideband;
    vector_each(buffer, &sideband->buffers)
        munmap(*buffer, mapped_size());
    vector_each(event, &sideband->events)
        close(event->fd);
    vector_each(source, &sideband->sources)
        close(*source);
    free(sideband->sources.items);
    free((void *)sideband->buffers.items);
    free(sideband->events.items);
    free(sideband);
    return NULL;
}

void sideband_wait(struct sideband *sideband, int milliseconds)
{
    poll(sideband->events.items, sideband->events.count, milliseconds);
}

/* False for a record of no interest. */
static bool decode(const struct perf_event_header *header, struct sideband_report *report)
{
    const struct task_record *task = (const void *)(header + 1);
    const struct mapping_record *mapping = (const void *)(header + 1);
    memcpy(&report->time, (const char *)header + header->size - sizeof report->time, sizeof report->time);
    switch (header->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        report->kind = header->type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
        report->pid = (pid_t)task->pid;
        report->tid = (pid_t)task->tid;
        report->parent = (pid_t)task->parent;
        return true;
    case PERF_RECORD_COMM:
        report->kind = SIDEBAND_EXEC;
        report->pid = report->tid = (pid_t)task->pid;
        return header->misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_MMAP2:
        report->kind = SIDEBAND_MAPPING;
        report->pid = (pid_t)mapping->pid;
        report->tid = (pid_t)mapping->tid;
        report->mapping = (struct mapping){.start = mapping->start,
                                           .end = mapping->start + mapping->size,
                                           .offset = mapping->offset,
                                           .inode = mapping->inode,
                                           .is_executable = true,
                                           .path = mapping->path};
        return true;
    default:
        report->kind = SIDEBAND_LOST;
        return header->type == PERF_RECORD_LOST;
    }
}

/* Returns whether it had any record. */
static bool read_buffer(struct perf_event_mmap_page *buffer, struct arena *arena,
                        sideband_report_list *reports)
{
    uint64_t size = LOAD_ACQUIRE(buffer->data_head) - buffer->data_tail;
    if (!size)
        return false;
    const char *data = (const char *)buffer + buffer->data_offset;
    uint64_t start = buffer->data_tail % buffer->data_size;
    uint64_t first = size < buffer->data_size - start ? size : buffer->data_size - start;
    char *records = arena_alloc(arena, size);
    memcpy(records, data + start, first);
    memcpy(records + first, data, size - first);
    STORE_RELEASE(buffer->data_tail, buffer->data_tail + size);
    for (uint64_t at = 0; at < size;) {
        const struct perf_event_header *header = (const void *)(records + at);
        struct sideband_report report = {.order = reports->count};
        if (decode(header, &report))
            vector_push(arena, reports, report);
        at += header->size;
    }
    return true;
}

static int compare_times(const void *left, const void *right)
{
    const struct sideband_report *a = left;
    const struct sideband_report *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* A compiler of code at run time may call mprotect() thousands of times a second, and pays for each wake-up.
 */
static void regulate(struct sideband *sideband, const sideband_report_list *reports)
{
    vector_each(report, reports)
        sideband->fileless += report->kind == SIDEBAND_MAPPING && !report->mapping.inode;
    bool is_over = clock_now() - sideband->period_start > PERIOD;
    bool is_calm = sideband->fileless >= FLOOD || (sideband->is_calm && !is_over);
    if (is_over) {
        sideband->period_start = clock_now();
        sideband->fileless = 0;
    }
    if (!sideband->may_calm || is_calm == sideband->is_calm)
        return;
    sideband->is_calm = is_calm;
    for (size_t i = 0; i < sideband->sources.count; i++)
        direct(sideband, i);
}

/* A child's first report may be in one CPU's buffer, and its fork in one that was read just before. So this
 * goes on until a pass finds nothing. */
sideband_report_list sideband_read(struct sideband *sideband, struct arena *arena)
{
    sideband_report_list reports = {0};
    bool any = true;
    for (int pass = 0; any && pass < MOST_PASSES; pass++) {
        any = false;
        vector_each(buffer, &sideband->buffers)
            any |= read_buffer(*buffer, arena, &reports);
    }
    if (reports.count)
        qsort(reports.items, reports.count, sizeof *reports.items, compare_times);
    regulate(sideband, &reports);
    return reports;
}
