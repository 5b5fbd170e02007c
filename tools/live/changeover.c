#include "tools/live/changeover.h"

#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "arch/order.h"
#include "support/system/clock.h"

/* An event this long before a pass of the old source is taken to be in that pass. */
#define MARGIN (10 * MILLISECOND)
/* No event has its two handlers further apart. */
#define LONGEST_GAP SECOND
#define PATIENCE (10 * SECOND)

enum {
    SLOTS = 1 << 18
};

struct slot {
    uint64_t key; /* 0 in a free one */
    int64_t time;
};

struct changeover {
    int64_t start; /* both sources see every event from then on; 0 until the new one asks */
    int64_t end;   /* when the old one's last pass began; 0 until that is over */
    size_t count;
    struct slot slots[SLOTS];
};

struct changeover *changeover_create(void)
{
    void *pages =
        mmap(NULL, sizeof(struct changeover), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void changeover_free(struct changeover *changeover)
{
    if (changeover)
        munmap(changeover, sizeof *changeover);
}

bool changeover_is_done(const struct changeover *changeover)
{
    return LOAD_ACQUIRE(changeover->end);
}

bool changeover_await(const struct changeover *changeover)
{
    for (int64_t deadline = clock_now() + PATIENCE;
         !changeover_is_done(changeover) && clock_now() < deadline;)
        clock_sleep(200 * MICROSECOND);
    return changeover_is_done(changeover);
}

/* The sources number their types differently, so the name counts. */
static uint64_t key_of(const struct sighting *sighting)
{
    const char *name = sighting->type->name;
    uint64_t key =
        sighting->task * UINT64_C(0x9e3779b97f4a7c15) + crc32_z(0, (const Bytef *)name, strlen(name));
    return key ? key : 1;
}

/* The key's, or a free one. */
static struct slot *find_slot(struct changeover *changeover, uint64_t key)
{
    size_t at = (key ^ key >> 32) % SLOTS;
    while (changeover->slots[at].key && changeover->slots[at].key != key)
        at = (at + 1) % SLOTS;
    return &changeover->slots[at];
}

bool changeover_old_takes(struct changeover *changeover, const struct sighting *sighting)
{
    int64_t start = LOAD_ACQUIRE(changeover->start);
    if (!start || sighting->time < start || changeover->end)
        return !changeover->end;
    uint64_t key = key_of(sighting);
    struct slot *slot = find_slot(changeover, key);
    if (slot->key || changeover->count < SLOTS / 2) {
        changeover->count += !slot->key;
        *slot = (struct slot){key, sighting->time > slot->time ? sighting->time : slot->time};
    }
    return true;
}

void changeover_old_has_passed(struct changeover *changeover, int64_t start)
{
    int64_t asked = LOAD_ACQUIRE(changeover->start);
    if (asked && !changeover->end && start >= asked + 2 * MARGIN)
        STORE_RELEASE(changeover->end, start);
}

void newcomer_ask(struct newcomer *newcomer)
{
    if (newcomer->changeover && !newcomer->changeover->start)
        STORE_RELEASE(newcomer->changeover->start, clock_steady());
}

bool newcomer_takes(struct newcomer *newcomer, const struct sighting *sighting, bool runs_second)
{
    struct changeover *changeover = newcomer->changeover;
    if (!changeover || !changeover->start)
        return !changeover;
    uint64_t key = key_of(sighting);
    int64_t *latest = number_map_obtain(&newcomer->arena, &newcomer->latest, key, sizeof *latest);
    int64_t previous = *latest;
    *latest = sighting->time;
    if (sighting->time < changeover->start + MARGIN)
        return false;
    if (!changeover_await(changeover) || sighting->time > changeover->end + LONGEST_GAP) {
        arena_free(&newcomer->arena);
        *newcomer = (struct newcomer){0};
        return true;
    }
    /* Where the old handler runs first, this source's copy of its last event is the first one after that
     * time. */
    int64_t last_of_old = find_slot(changeover, key)->time;
    return sighting->time >= changeover->end - MARGIN &&
           (runs_second ? previous : sighting->time) >= last_of_old;
}
