/* libFuzzer's entry to the reader of a flight recorder's memory, which may be a file that a crash has left.
 *
 * An input is a limit for the snapshot's size, and then the start of that file, without its magic number. */
#include <ftw.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "testsuite/fuzz/files.h"
#include "trace/flight/snapshot.h"

enum {
    OPEN_FOLDERS = 16
};

static uint64_t bytes_found;

static int count_bytes(const char *path, const struct stat *status, int kind)
{
    (void)path;
    bytes_found += kind == FTW_F ? (uint64_t)status->st_size : 0;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint16_t limit;
    if (size < sizeof limit || size > FLIGHT_LEAST_BYTES / 2)
        return 0;
    memcpy(&limit, data, sizeof limit);
    int file = memfd_create("ring", MFD_CLOEXEC);
    struct flight_ring ring;
    REQUIRE(flight_ring_format(file, FLIGHT_LEAST_BYTES));
    REQUIRE(pwrite(file, data + sizeof limit, size - sizeof limit, sizeof(uint64_t)) >= 0);
    REQUIRE(flight_ring_open(&ring, file));

    /* A name in the ring is too short to climb out of all these. */
    char *folder =
        arena_printf(NULL, "%s/1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16/17/18/19/20/21/22", fuzz_folder());
    struct snapshot_totals totals;
    struct problem problem = {0};
    if (flight_snapshot(&ring, 1, (struct snapshot_limits){.size = limit}, folder, &totals, &problem)) {
        bytes_found = 0;
        ftw(folder, count_bytes, OPEN_FOLDERS);
        REQUIRE(bytes_found == totals.bytes && (!limit || totals.bytes <= limit));
    } else {
        REQUIRE(*problem.text);
    }
    free(folder);
    flight_ring_close(&ring);
    fuzz_empty_folder();
    return 0;
}
