/* Keeps libbabeltrace2 2.0.4, which Debian 12 has, from writing past the end of an array.
 *
 * For each stream it has an array with a word for each sequence and variant that the session had declared
 * when the stream began. A live session declares more as programs start and rules are added, and the array
 * does not grow. tscript exports its own g_array_new(), which gives such arrays room to spare. */
#pragma once

/* From now on, in this process. */
void array_room_reserve(void);
