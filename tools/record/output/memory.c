#include "tools/record/output/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "support/report.h"
#include "support/system/file.h"

#define DEFAULT_BYTES (16 * MEBIBYTE)

static const char *link_path(const struct store *store, const char *name, enum domain domain)
{
    return store_path(store, name, domain == DOMAIN_KERNEL ? ".kernel-memory" : ".user-memory");
}

/* As in LTTng, a channel's size is for each CPU. Here they pool it. */
uint64_t flight_memory_size(const struct recording *recording, enum domain domain)
{
    uint64_t size =
        recording->settings.channels[domain].buffer_size * (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
    return !size ? DEFAULT_BYTES : size > FLIGHT_LEAST_BYTES ? size : FLIGHT_LEAST_BYTES;
}

/* Leads to the recorder's descriptor. */
static const char *held_path(const struct store *store, const char *name, enum domain domain)
{
    return store_path(store, name, domain == DOMAIN_KERNEL ? ".kernel-held" : ".user-held");
}

/* -1 unless the recorder has that very file open: its pid may be another's by now. */
static int open_held(const struct store *store, const char *name, enum domain domain, const char *path)
{
    const char *held = file_read_link(store->arena, held_path(store, name, domain));
    const char *former = held ? file_former_path(store->arena, held) : NULL;
    return former && strcmp(file_base_name(former), file_base_name(path)) == 0
               ? open(held, O_RDWR | O_CLOEXEC)
               : -1;
}

/* Once the file has gone, somebody else could take its name. */
static int open_ring(const struct store *store, const char *name, enum domain domain)
{
    const char *path = file_read_link(store->arena, link_path(store, name, domain));
    if (!path)
        return -1;
    int descriptor = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (descriptor >= 0 &&
        (fstat(descriptor, &status) != 0 || status.st_uid != geteuid() || status.st_nlink != 1))
        file_close(&descriptor);
    return descriptor >= 0 ? descriptor : open_held(store, name, domain, path);
}

bool flight_memory_open(const struct store *store, const char *name, enum domain domain,
                        struct flight_ring *ring)
{
    return flight_ring_open(ring, open_ring(store, name, domain));
}

void flight_memory_hold(const struct store *store, const char *name, enum domain domain, int *descriptor)
{
    if (*descriptor >= 0 || (*descriptor = open_ring(store, name, domain)) < 0)
        return;
    const char *held = held_path(store, name, domain);
    unlink(held);
    if (symlink(arena_printf(store->arena, "/proc/%d/fd/%d", getpid(), *descriptor), held) != 0)
        report_warning("cannot write '%s': %s", held, strerror(errno));
}

void flight_memory_let_go(const struct store *store, const char *name, enum domain domain, int *descriptor)
{
    struct stat status;
    const char *path = file_read_link(store->arena, link_path(store, name, domain));
    if (path && *descriptor >= 0 && fstat(*descriptor, &status) == 0 && !status.st_nlink) {
        int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
        off_t done = 0;
        while (copy >= 0 && done < status.st_size &&
               sendfile(copy, *descriptor, &done, (size_t)(status.st_size - done)) > 0)
            continue;
        if (done < status.st_size)
            report_warning("the events in memory are lost, as '%s' was removed and cannot be put back: %s",
                           path, strerror(errno));
        if (done < status.st_size && copy >= 0)
            unlink(path);
        file_close(&copy);
    }
    unlink(held_path(store, name, domain));
    file_close(descriptor);
}

static void remove_ring(const struct store *store, const char *name, enum domain domain)
{
    const char *link = link_path(store, name, domain);
    const char *path = file_read_link(store->arena, link);
    struct stat status;
    if (path && lstat(path, &status) == 0 && status.st_uid == geteuid())
        unlink(path);
    unlink(link);
    unlink(held_path(store, name, domain));
}

static bool make_ring(const struct store *store, const struct recording *recording, enum domain domain,
                      struct problem *problem)
{
    const char *folder =
        recording->settings.flight.memory_folder ? recording->settings.flight.memory_folder : "/dev/shm";
    uint64_t size = flight_memory_size(recording, domain);
    if (size > (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2)
        return problem_set(problem,
                           "the flight recorder would take %" PRIu64
                           " MiB, which is over half of this machine's "
                           "memory; give 'enable-channel' a smaller --subbuf-size",
                           size / MEBIBYTE);
    remove_ring(store, recording->name, domain);
    char *path = arena_printf(store->arena, "%s/tscript-%u-XXXXXX", folder, geteuid());
    int descriptor = mkostemp(path, O_CLOEXEC);
    bool ok = descriptor >= 0 && symlink(path, link_path(store, recording->name, domain)) == 0 &&
              flight_ring_format(descriptor, size);
    if (!ok)
        problem_describe(problem,
                         "cannot keep the flight recorder's %" PRIu64
                         " KiB in '%s': %s; 'enable-channel' sets its "
                         "size, and 'create --shm-path' its place",
                         size >> 10, folder, strerror(errno));
    if (!ok && descriptor >= 0)
        unlink(path);
    file_close(&descriptor);
    return ok;
}

bool flight_memory_prepare(const struct store *store, const struct recording *recording,
                           struct problem *problem)
{
    bool ok = true;
    for (enum domain domain = DOMAIN_KERNEL; ok && domain <= DOMAIN_USER; domain++) {
        if (!recording->settings.flight.is_on || !plan_has_domain(&recording->plan, domain))
            continue;
        struct flight_ring ring;
        ok = flight_memory_open(store, recording->name, domain, &ring) ||
             make_ring(store, recording, domain, problem);
        flight_ring_close(&ring);
    }
    return ok;
}

void flight_memory_remove(const struct store *store, const char *name)
{
    remove_ring(store, name, DOMAIN_KERNEL);
    remove_ring(store, name, DOMAIN_USER);
}
