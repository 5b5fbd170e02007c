/* Firmware for QEMU's Cortex-M3 board mps2-an385. It sends the records of a Phoenix-RTOS kernel with two
 * cores through RTT rings, which are small enough to fill and wrap many times. */
#include <stdint.h>

enum {
    CORES = 2,
    CHANNELS = 2 * CORES,
    RING_BYTES = 200,
    ROUNDS = 20,
    CONTROL_BLOCK = 0x2100ff00,
    RINGS = 0x21010000,
    STACK_TOP = 0x20008000,
};

struct ring {
    uint32_t name, bytes, size, written, read, flags;
};

struct control_block {
    char id[16];
    uint32_t up_count, down_count;
    struct ring rings[CHANNELS];
};

#define BLOCK ((volatile struct control_block *)CONTROL_BLOCK)

static void put(uint32_t channel, uint32_t value, int size)
{
    volatile struct ring *ring = &BLOCK->rings[channel];
    for (; size > 0; size--, value >>= 8) {
        uint32_t next = (ring->written + 1) % RING_BYTES;
        while (next == ring->read)
            continue;
        ((volatile uint8_t *)(uintptr_t)ring->bytes)[ring->written] = (uint8_t)value;
        ring->written = next;
    }
}

static void send(uint32_t channel, uint32_t time, uint32_t id, uint32_t fields, int size)
{
    put(channel, time, 4);
    put(channel, id, 1);
    put(channel, fields, size);
}

static void create_thread(uint32_t core, uint32_t tid, const char *name)
{
    send(2 * core, 1, 0x26, (core + 1) | tid << 16, 4);
    put(2 * core, 4, 1);
    for (int i = 0, has_ended = 0; i < 128; i++) {
        put(2 * core, has_ended ? 0xa5 : (uint8_t)name[i], 1);
        has_ended = has_ended || !name[i];
    }
}

static void start(void)
{
    for (uint32_t i = 0; i < CHANNELS; i++) {
        BLOCK->rings[i].bytes = RINGS + i * RING_BYTES;
        BLOCK->rings[i].size = RING_BYTES;
    }
    BLOCK->up_count = CHANNELS;
    for (int i = 9; i >= 0; i--)
        BLOCK->id[i] = "SEGGER RTT"[i];

    for (uint32_t core = 0; core < CORES; core++) {
        create_thread(core, 10 * core + 1, core ? "sensor" : "motor");
        create_thread(core, 10 * core + 2, core ? "logger" : "shell");
    }
    /* On each core two threads take turns of 100 us, and write for 30 us of each. */
    for (uint32_t turn = 0; turn < ROUNDS * CORES; turn++) {
        uint32_t core = turn % CORES;
        uint32_t tid = 10 * core + 1 + turn / CORES % 2;
        uint32_t time = 100 * (1 + turn / CORES);
        send(2 * core + 1, time, 0x22, tid, 2);
        send(2 * core + 1, time + 10, 0x28, 52 | tid << 8, 3);
        send(2 * core + 1, time + 40, 0x29, 52 | tid << 8, 3);
    }
    for (;;)
        continue;
}

__attribute__((section(".vectors"), used)) static const struct {
    uintptr_t stack;
    void (*reset)(void);
} VECTORS = {STACK_TOP, start};
