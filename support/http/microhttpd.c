#include "support/http/microhttpd.h"

#include <dlfcn.h>
#include <string.h>

#include "support/memory.h"

struct microhttpd mhd;

bool microhttpd_load(struct problem *problem)
{
#define NAME_OF(name) "MHD_" #name,
    static const char *const NAMES[] = {MICROHTTPD_FUNCTIONS(NAME_OF)};
    void *addresses[COUNT_OF(NAMES)];
    _Static_assert(sizeof addresses == sizeof mhd, "one pointer for each name");
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!library || !(addresses[i] = dlsym(library, NAMES[i])))
            return problem_set(
                problem, "--listen needs libmicrohttpd: %s; install the package libmicrohttpd12", dlerror());
    memcpy(&mhd, (const void *)addresses, sizeof mhd);
    return true;
}
