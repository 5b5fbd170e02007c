/* Keeps the terminal for the screen alone. A command of -c and tscript's own messages would write over it,
 * and the command would take its keys. So those standard streams that are terminals are pointed elsewhere. */
#pragma once

#include <stdio.h>
#include <unistd.h>

#include "support/problem.h"

struct terminal {
    FILE *input, *output;
    FILE *aside;                  /* a temporary file, with what was written meanwhile */
    int saved[STDERR_FILENO + 1]; /* what each standard stream was, or -1 if it was left alone */
    bool has_dropped;             /* some of that */
};

bool terminal_open(struct terminal *terminal, struct problem *problem);
/* Keeps the temporary file small. False if the terminal has gone. */
bool terminal_tend(struct terminal *terminal);
/* Restores the streams, and prints what was set aside. Does nothing the second time. */
void terminal_close(struct terminal *terminal);
