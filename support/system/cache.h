/* Results that are slow to compute, kept between runs in a folder that only its user can touch.
 *
 * The folder is $TSCRIPT_CACHE, or else `tscript` in $XDG_CACHE_HOME or ~/.cache. An empty $TSCRIPT_CACHE
 * turns it off. A cache never causes a failure: an entry that is damaged, or cannot be stored, is a miss. */
#pragma once

#include <stdbool.h>

#include "support/buffer.h"

bool cache_is_on(void);
void cache_turn_off(void);
/* `key` must spell out everything that the content depends on. Appends to `content`. */
bool cache_read(const char *key, struct buffer *content);
/* Makes room by dropping the entries that were used longest ago. */
void cache_write(const char *key, const void *bytes, size_t size);
/* The same two, for a key that is not text. */
bool cache_read_bytes(const void *key, size_t key_size, struct buffer *content);
void cache_write_bytes(const void *key, size_t key_size, const void *bytes, size_t size);
