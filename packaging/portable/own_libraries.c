/* Keeps a portable program (support/system/portable.h) to the libraries in its folder, through the loader's
 * audit interface, rtld-audit(7). Those of the machine belong to another C library, and yet libdw would load
 * one for debuginfod, glibc for a character set, and the loader for LD_PRELOAD.
 *
 * With ONLY_AT_START, nothing at all is loaded once main() runs. That is for a program that deletes its
 * folder, after which anyone could make another of that name. */
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#ifndef ONLY_AT_START
#define ONLY_AT_START false
#endif

static bool has_started;

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones */
void la_preinit(uintptr_t *cookie)
{
    (void)cookie;
    has_started = true;
}

/* The loader shows each name as it was asked for, and then each path that it is about to try. */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage)
{
    (void)cookie;
    if (ONLY_AT_START && has_started)
        return NULL;
    if (stage != LA_SER_ORIG)
        return stage == LA_SER_LIBPATH ? (char *)name : NULL;
    for (const char *next = name; *next; next++)
        if (*next == '/')
            name = next + 1;
    return (char *)name;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
