#include "trace/relay/array_room.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    /* All the events of Linux have a few hundred. Pages that are not used cost nothing. */
    RESERVED_WORDS = 1 << 15
};

static bool reserves;

void array_room_reserve(void)
{
    reserves = true;
}

void *g_array_new(int is_terminated, int is_cleared, unsigned element_size);

/* Whoever calls this has loaded GLib, whose own function does the same with no room. */
void *g_array_new(int is_terminated, int is_cleared, unsigned element_size)
{
    void *(*make)(int, int, unsigned, unsigned);
    void *glib = dlopen("libglib-2.0.so.0", RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(glib, "g_array_sized_new");
    memcpy((void *)&make, (const void *)&function, sizeof make);
    bool has_words = !is_terminated && is_cleared && element_size == sizeof(uint64_t);
    void *array = make(is_terminated, is_cleared, element_size, reserves && has_words ? RESERVED_WORDS : 0);
    dlclose(glib);
    return array;
}
