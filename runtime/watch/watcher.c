#include "runtime/watch/watcher.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "runtime/watch/sideband.h"
#include "support/map.h"
#include "support/system/thread.h"

enum {
    ROUND_MILLISECONDS = 5, /* where handlers may be waiting for a round to end */
    IDLE_MILLISECONDS = 1000,
};

enum standing {
    STRANGER,
    MEMBER,
    LEAVING, /* a member whose first thread has reported its exit */
};

struct watcher {
    struct sideband *sideband;
    struct maps_keeper *maps;
    int event;

    pthread_mutex_t lock; /* of the rest */
    struct arena arena;
    struct map inodes;
    text_list new_paths;
    pid_list stripped;
    uint8_t standings[PID_LIMIT];
};

struct inode_key {
    char text[sizeof "0123456789abcdef"];
};

/* Devices are left out, as an overlay has other ones in stat() than in a mapping. */
static struct inode_key inode_key(uint64_t inode)
{
    struct inode_key key;
    snprintf(key.text, sizeof key.text, "%" PRIx64, inode);
    return key;
}

static void note_file(struct watcher *watcher, const struct mapping *mapping)
{
    struct inode_key key = inode_key(mapping->inode);
    if (!mapping->is_executable || map_get(&watcher->inodes, key.text))
        return;
    map_put(&watcher->arena, &watcher->inodes, arena_printf(&watcher->arena, "%s", key.text), watcher);
    vector_push(&watcher->arena, &watcher->new_paths, arena_printf(&watcher->arena, "%s", mapping->path));
    eventfd_write(watcher->event, 1);
}

static void add_process(struct watcher *watcher, pid_t pid)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, process_live_thread(pid));
    vector_each(mapping, &mappings)
        note_file(watcher, mapping);
    arena_free(&arena);
    watcher->standings[pid % PID_LIMIT] = MEMBER;
    if (watcher->maps)
        user_maps_look_at(watcher->maps, pid);
}

static pid_list living_members(const struct watcher *watcher, struct arena *arena)
{
    pid_list all = pid_list_of_folder(arena, "/proc");
    pid_list members = {0};
    vector_each(pid, &all)
        if (watcher->standings[*pid % PID_LIMIT] != STRANGER &&
            (!tracee_is_zombie(*pid) || tracee_threads(arena, *pid).count > 1))
            vector_push(arena, &members, *pid);
    return members;
}

static void take_report(struct watcher *watcher, const struct sideband_report *report)
{
    uint8_t *standing = &watcher->standings[report->pid % PID_LIMIT];
    /* A process outside our pid namespace is number 0. */
    if (report->kind == SIDEBAND_FORK && report->pid && report->pid == report->tid) {
        *standing = watcher->standings[report->parent % PID_LIMIT] == STRANGER ? STRANGER : MEMBER;
        if (*standing == MEMBER && watcher->maps)
            user_maps_note_fork(watcher->maps, report->parent, report->pid);
    }
    if (*standing == STRANGER)
        return;
    if (report->kind == SIDEBAND_EXIT && report->pid == report->tid) {
        *standing = LEAVING;
    } else if (report->kind == SIDEBAND_EXEC) {
        if (*standing == LEAVING) {
            vector_push(NULL, &watcher->stripped, report->pid);
            eventfd_write(watcher->event, 1);
        }
        *standing = MEMBER;
        if (watcher->maps)
            user_maps_note_exec(watcher->maps, report->pid);
    } else if (report->kind == SIDEBAND_MAPPING) {
        note_file(watcher, &report->mapping);
        if (watcher->maps)
            user_maps_note_mapping(watcher->maps, report->pid, &report->mapping);
    }
}

void watcher_catch_up(struct watcher *watcher)
{
    struct arena arena = {0};
    bool has_lost = false;
    pthread_mutex_lock(&watcher->lock);
    sideband_report_list reports = sideband_read(watcher->sideband, &arena);
    vector_each(report, &reports) {
        has_lost |= report->kind == SIDEBAND_LOST;
        take_report(watcher, report);
    }
    if (has_lost) {
        pid_list members = living_members(watcher, &arena);
        pid_list family = tracee_family(&arena, &members, 0);
        vector_each(pid, &family)
            add_process(watcher, *pid);
    }
    pthread_mutex_unlock(&watcher->lock);
    if (watcher->maps)
        user_maps_end_round(watcher->maps);
    arena_free(&arena);
}

/* It races the process to its first hit in the new code. */
static void *keep_watching(void *argument)
{
    struct watcher *watcher = argument;
    thread_ask_priority(PRIORITY_AT_ONCE);
    for (;;) {
        sideband_wait(watcher->sideband, watcher->maps ? ROUND_MILLISECONDS : IDLE_MILLISECONDS);
        watcher_catch_up(watcher);
    }
    return NULL;
}

struct watcher *watcher_start(struct maps_keeper *maps, bool has_sites)
{
    struct sideband *sideband = sideband_open(maps && !has_sites);
    if (!sideband)
        return NULL;
    struct watcher *watcher = arena_new(NULL, struct watcher);
    watcher->sideband = sideband;
    watcher->maps = maps;
    watcher->event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    pthread_mutex_init(&watcher->lock, NULL);
    pthread_t thread;
    if (thread_start(&thread, keep_watching, watcher))
        return watcher;
    free(watcher);
    return NULL;
}

void watcher_add(struct watcher *watcher, pid_t pid)
{
    /* Its own fork, by a stranger, must not come later. */
    watcher_catch_up(watcher);
    pthread_mutex_lock(&watcher->lock);
    if (watcher->standings[pid % PID_LIMIT] == STRANGER)
        add_process(watcher, pid);
    pthread_mutex_unlock(&watcher->lock);
}

void watcher_add_command(struct watcher *watcher, pid_t pid)
{
    watcher_catch_up(watcher);
    pthread_mutex_lock(&watcher->lock);
    watcher->standings[pid % PID_LIMIT] = MEMBER;
    if (watcher->maps)
        user_maps_note_launcher(watcher->maps, pid);
    pthread_mutex_unlock(&watcher->lock);
}

bool watcher_has_process(struct watcher *watcher, pid_t pid)
{
    watcher_catch_up(watcher);
    pthread_mutex_lock(&watcher->lock);
    bool has = watcher->standings[pid % PID_LIMIT] != STRANGER;
    pthread_mutex_unlock(&watcher->lock);
    return has;
}

pid_list watcher_processes(struct watcher *watcher, struct arena *arena)
{
    watcher_catch_up(watcher);
    pthread_mutex_lock(&watcher->lock);
    pid_list members = living_members(watcher, arena);
    pthread_mutex_unlock(&watcher->lock);
    return members;
}

bool watcher_has_seen(struct watcher *watcher, const struct stat *file)
{
    pthread_mutex_lock(&watcher->lock);
    bool has_seen = map_get(&watcher->inodes, inode_key(file->st_ino).text);
    pthread_mutex_unlock(&watcher->lock);
    return has_seen;
}

text_list watcher_take_new_paths(struct watcher *watcher, struct arena *arena)
{
    text_list paths = {0};
    pthread_mutex_lock(&watcher->lock);
    vector_each(path, &watcher->new_paths)
        vector_push(arena, &paths, *path);
    watcher->new_paths.count = 0;
    pthread_mutex_unlock(&watcher->lock);
    return paths;
}

int watcher_descriptor(const struct watcher *watcher)
{
    return watcher->event;
}

pid_list watcher_take_stripped(struct watcher *watcher, struct arena *arena)
{
    pid_list stripped = {0};
    eventfd_t ignored;
    pthread_mutex_lock(&watcher->lock);
    eventfd_read(watcher->event, &ignored);
    vector_each(pid, &watcher->stripped)
        vector_push(arena, &stripped, *pid);
    watcher->stripped.count = 0;
    pthread_mutex_unlock(&watcher->lock);
    return stripped;
}
