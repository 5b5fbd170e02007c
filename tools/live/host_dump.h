/* The state dump of a host. The question's subject is a bit for each event that is wanted, and then the
 * roots. The answers are the author, and for each event its number and then its fields. All are in decimal.
 */
#pragma once

#include "tools/live/state_dump.h"

/* As state_dump_write(), for a host or for this machine. */
void state_dump_write_of(struct host *host, struct dump_writer *writer);
text_list state_dump_answer(struct arena *arena, const char *subject);
