/* Printing a CTF trace as babeltrace2 does, with the library's own printer. */
#pragma once

#include "support/problem.h"

bool ctf_view(const char *folder, struct problem *problem);
