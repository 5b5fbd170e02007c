/* The address of a live session, as LTTng spells it: net://HOST[:PORT][/host/TARGET[/SESSION]]. HOST runs the
 * relay daemon, and TARGET is the machine that is traced. */
#pragma once

#include "support/problem.h"

struct relay_address {
    const char *relay;            /* HOST:PORT */
    const char *target, *session; /* NULL where it was left out */
};

bool relay_is_address(const char *text);
bool relay_parse_address(struct arena *arena, const char *text, struct relay_address *address,
                         struct problem *problem);
