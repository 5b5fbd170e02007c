/* A hash map from text to pointers, in an arena. A zeroed map is empty. Keys are not copied. */
#pragma once

#include "support/memory.h"

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

void *map_get(const struct map *map, const char *key);
void map_put(struct arena *arena, struct map *map, const char *key, void *value);
