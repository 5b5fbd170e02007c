/* What each of tscript's programs does first. */
#pragma once

#include <stdbool.h>

/* From here on, running out of memory ends the program with a message. False if it has nowhere to write. */
bool start_program(void);
