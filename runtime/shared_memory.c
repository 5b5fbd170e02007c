#include "runtime/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/system/file.h"

size_t shared_memory_size(uint64_t region_size)
{
    return MAPPING_ALIGNMENT + region_size + REGION_SLACK;
}

static bool map(struct shared_memory *memory, uint64_t region_size, void *address)
{
    char *start = mmap(address ? (char *)address - MAPPING_ALIGNMENT : NULL, shared_memory_size(region_size),
                       PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), memory->descriptor, 0);
    if (start == MAP_FAILED)
        return false;
    memory->alive = (uint32_t *)start;
    memory->region = (struct region){(struct region_header *)(start + MAPPING_ALIGNMENT), region_size,
                                     memory->alive + LOCK_BYTES};
    return true;
}

bool shared_memory_create(struct shared_memory *memory, uint64_t region_size, void *address,
                          struct problem *problem)
{
    size_t size = shared_memory_size(region_size);
    *memory = (struct shared_memory){.descriptor =
                                         memfd_create(SHARED_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    /* With the size sealed, no target can make an access here fault. */
    return (memory->descriptor >= 0 && ftruncate(memory->descriptor, (off_t)size) == 0 &&
            fcntl(memory->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
            map(memory, region_size, address)) ||
           problem_set(problem, "cannot create %zu MiB of shared memory: %s", size >> 20, strerror(errno));
}

bool shared_memory_adopt(struct shared_memory *memory, int descriptor, uint64_t region_size, void *address)
{
    *memory = (struct shared_memory){.descriptor = descriptor};
    return map(memory, region_size, address);
}

void shared_memory_unmap(const struct shared_memory *memory)
{
    munmap(memory->alive, shared_memory_size(memory->region.size));
}

void shared_memory_release(struct shared_memory *memory)
{
    if (memory->alive && !memory->is_kernels)
        fallocate(memory->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)(MAPPING_ALIGNMENT + memory->region.size));
    file_close(&memory->descriptor);
}
