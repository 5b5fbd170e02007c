#include "support/problem.h"

#include <stdio.h>

void problem_describe(struct problem *problem, const char *format, ...)
{
    /* The arguments may quote the old text. */
    struct problem fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    *problem = fresh;
}
