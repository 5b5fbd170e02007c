/* providers COUNT [wait]: passes the tracepoints of three providers for COUNT requests. With `wait`, it then
 * says "ready", and makes COUNT more for each line of its input. Built with -DPLUGIN it is only the
 * providers, and with -DHOST only the rest, which loads and unloads the library that a line names. */
#ifndef HOST
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#else
#define LTTNG_UST_TRACEPOINT_PROBE_DYNAMIC_LINKAGE
#endif
#ifndef PLUGIN
#define LTTNG_UST_TRACEPOINT_DEFINE
#endif
#include "store_provider.h"
#include "web_provider.h"
#include "wire_provider.h"

#ifndef PLUGIN
#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void serve(int id)
{
    static const char *const PATHS[] = {"/", "/index.html", "/img/logo.png", "/a*b", "/caf\xc3\xa9 \"x\""};
    static const char *const USERS[] = {"ann", "/", NULL};
    static const char *const TEXTS[] = {"ping pong", "ack", "x"};
    const int32_t words[] = {id, -id, id * id, 1 << id % 31, 7};
    lttng_ust_tracepoint(web, request, id, PATHS[id % 5], USERS[id % 3], 1000L * id - 5000);
    if (id % 2)
        lttng_ust_tracepoint(store, read, id, id % 6 - 1, id * 0.125);
    else
        lttng_ust_tracepoint(store, write, id, id % 6 - 1, id * 0.125);
    lttng_ust_tracepoint(wire, packet, id, htons((uint16_t)(8000 + id)), words, TEXTS[id % 3],
                         (size_t)id % 6);
    if (id % 7 == 0)
        lttng_ust_tracepoint(web, failure, id, 500 + id % 4);
    if (id % 10 == 9)
        lttng_ust_tracepoint(web, idle);
}

int main(int argc, char **argv)
{
    int count = atoi(argv[1]);
    int id = 0;
    void *plugin = NULL;
    char line[4096] = "";
    for (const char *answer = "ready";; answer = "done") {
        line[strcspn(line, "\n")] = '\0';
        if (*line == '/')
            plugin = dlopen(line, RTLD_NOW);
        else if (plugin && strcmp(line, "unload") == 0)
            dlclose(plugin);
        for (int end = id + count; id < end; id++)
            serve(id);
        if (argc < 3)
            return 0;
        puts(answer);
        fflush(stdout);
        if (!fgets(line, sizeof line, stdin))
            break;
    }
    puts("unharmed");
    return 0;
}
#endif
