#include "runtime/watch/sideband.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/region.h"
#include "support/system/page.h"

enum {
    BUFFER_PAGES = 64,
    MOST_PASSES = 16,
};

struct sideband {
    VECTOR(struct pollfd) events;
    VECTOR(struct perf_event_mmap_page *) buffers;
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

static bool add_cpu(struct sideband *sideband, int cpu)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .sample_type = PERF_SAMPLE_TIME,
                                         .sample_id_all = true,
                                         .use_clockid = true,
                                         .clockid = CLOCK_MONOTONIC,
                                         .task = true,
                                         .comm = true,
                                         .comm_exec = true,
                                         .mmap = true,
                                         .mmap2 = true,
                                         .watermark = true,
                                         .wakeup_watermark = 1};
    int event = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    /* ENODEV is a CPU that is offline. */
    if (event < 0)
        return errno == ENODEV;
    vector_push(NULL, &sideband->events, (struct pollfd){event, POLLIN, 0});
    void *buffer = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (buffer != MAP_FAILED)
        vector_push(NULL, &sideband->buffers, buffer);
    return buffer != MAP_FAILED;
}

struct sideband *sideband_open(void)
{
    struct sideband *sideband = arena_new(NULL, struct sideband);
    bool ok = true;
    for (int cpu = 0, cpus = (int)sysconf(_SC_NPROCESSORS_CONF); ok && cpu < cpus; cpu++)
        ok = add_cpu(sideband, cpu);
    if (ok && sideband->events.count)
        return sideband;
    vector_each(buffer, &sideband->buffers)
        munmap(*buffer, mapped_size());
    vector_each(event, &sideband->events)
        close(event->fd);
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
    return reports;
}
