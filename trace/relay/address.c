#include "trace/relay/address.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIVE_PORT = 5344
};

bool relay_is_address(const char *text)
{
    return fnmatch("net?([46])://*", text, FNM_EXTMATCH) == 0;
}

/* Takes the text up to the next slash. NULL if it is empty. */
static const char *take_part(struct arena *arena, const char **next)
{
    const char *start = *next;
    size_t length = strcspn(start, "/");
    *next += length + (start[length] == '/');
    return length ? arena_text(arena, start, length) : NULL;
}

bool relay_parse_address(struct arena *arena, const char *text, struct relay_address *address,
                         struct problem *problem)
{
    if (strncmp(text, "net6", strlen("net6")) == 0 || strstr(text, "://["))
        return problem_set(
            problem, "libbabeltrace2 reaches a relay daemon only by IPv4, so it cannot read '%s'", text);
    const char *next = strstr(text, "//") + 2;
    const char *relay = take_part(arena, &next);
    const char *word = take_part(arena, &next);
    address->target = take_part(arena, &next);
    address->session = take_part(arena, &next);
    const char *colon = relay ? strchr(relay, ':') : NULL;
    unsigned long port = colon ? strtoul(colon + 1, NULL, 10) : LIVE_PORT;
    bool has_good_path =
        word ? strcmp(word, "host") == 0 && address->target : !address->target && !address->session;
    if (!relay || fnmatch("+([!:])?(:+([0-9]))", relay, FNM_EXTMATCH) != 0 || !port || port > UINT16_MAX ||
        !has_good_path || *next)
        return problem_set(
            problem,
            "'%s' is not the address of a live session, which is net://HOST[:PORT]/host/TARGET/SESSION, "
            "or only net://HOST[:PORT]",
            text);
    address->relay = arena_printf(arena, "%.*s:%lu", (int)strcspn(relay, ":"), relay, port);
    return true;
}
