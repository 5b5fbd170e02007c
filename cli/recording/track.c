/* tscript track and untrack: say which processes' events a recording keeps. */
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/recording/rules.h"
#include "cli/subcommands/subcommands.h"

struct request {
    struct choice choice;
    text_list lists[TRACKED_IDS]; /* the value of each option, which is NULL where it had none */
};

/* lttng takes the word after such an option as its list, unless that is another option. getopt does not. */
static int join_lists(struct arena *arena, int argc, char **argv)
{
    int count = 1;
    for (int i = 1; i < argc; i++) {
        const char *word = strcmp(argv[i], "-p") == 0 ? "--pid" : argv[i];
        bool takes_list = false;
        for (size_t id = 0; id < TRACKED_IDS; id++)
            takes_list |= strncmp(word, "--", 2) == 0 && strcmp(word + 2, TRACKED_NAMES[id]) == 0;
        bool has_list = takes_list && i + 1 < argc && *argv[i + 1] != '-';
        argv[count++] = arena_printf(arena, "%s%s%s", word, has_list ? "=" : "", has_list ? argv[i + 1] : "");
        i += has_list;
    }
    argv[count] = NULL;
    return count;
}

static void read_request(struct arena *arena, struct request *request, int argc, char **argv)
{
    text_list *lists = request->lists;
    const struct option_row rows[] = {
        DOMAIN_ROWS(&request->choice),
        {'p', "pid", "LIST", "processes", .each = &lists[TRACKED_PID], .value_is_optional = true},
        {0, "vpid", "LIST", "the same, as their own pid namespace numbers them", .each = &lists[TRACKED_VPID],
         .value_is_optional = true},
        {0, "uid", "LIST", "real users, by name or number", .each = &lists[TRACKED_UID],
         .value_is_optional = true},
        {0, "vuid", "LIST", "the same, as the process's user namespace numbers them",
         .each = &lists[TRACKED_VUID], .value_is_optional = true},
        {0, "gid", "LIST", "real groups, by name or number", .each = &lists[TRACKED_GID],
         .value_is_optional = true},
        {0, "vgid", "LIST", "the same, as the process's user namespace numbers them",
         .each = &lists[TRACKED_VGID], .value_is_optional = true},
        {'a', "all", NULL, "every id, for those options that have no list", .is_given = &request->choice.all},
        {0},
    };
    parse_subcommand(arena, join_lists(arena, argc, argv), argv,
                     (struct usage){"-k|-u --pid=LIST|--uid=LIST|--gid=LIST...", 0, 0, rows, NULL});
    size_t count = 0;
    for (size_t id = 0; id < TRACKED_IDS; id++) {
        count += lists[id].count;
        vector_each(list, &lists[id])
            if (request->choice.all ? *list != NULL : !*list || !(*list)[strspn(*list, ", ")])
                cli_fail("give --%s either a list or --all", TRACKED_NAMES[id]);
    }
    if (!count)
        cli_fail("give one of --pid, --vpid, --uid, --vuid, --gid and --vgid");
}

static uint32_t find_id(enum tracked_id which, const char *word)
{
    uint32_t id;
    if (id_parse(word, &id))
        return id;
    if (which < TRACKED_UID)
        cli_fail("'%s' is no process id", word);
    const struct passwd *user = which < TRACKED_GID ? getpwnam(word) : NULL;
    const struct group *group = which < TRACKED_GID ? NULL : getgrnam(word);
    if (!user && !group)
        cli_fail("there is no %s '%s'", which < TRACKED_GID ? "user" : "group", word);
    return user ? user->pw_uid : group->gr_gid;
}

static void change_set(struct arena *arena, struct id_set *set, enum tracked_id which, const char *list,
                       bool tracks)
{
    const char *name = TRACKED_NAMES[which];
    text_list words = {0};
    if (list)
        text_list_add_split(arena, &words, list);
    else
        *set = (struct id_set){.is_limited = !tracks};
    if (list && !tracks && !set->is_limited)
        cli_fail(
            "every %s is tracked, and one cannot be taken out; track those that you want, or give the events "
            "a filter such as '$ctx.%s != %u'",
            name, name, find_id(which, words.count ? *words.items : list));
    vector_each(word, &words) {
        uint32_t id = find_id(which, *word);
        if (tracks && !id_set_add(arena, set, id))
            cli_fail("at most %d of each id can be tracked", MAX_TRACKED);
        if (!tracks && !id_set_has(set, id))
            cli_fail("%s %s is not tracked; 'tscript status' shows what is", name, *word);
        if (!tracks)
            id_set_remove(set, id);
    }
}

static int change_tracking(struct arena *arena, int argc, char **argv, bool tracks)
{
    struct request request = {0};
    read_request(arena, &request, argc, argv);
    enum domain domain = choice_domain(&request.choice);
    struct store store = cli_open_store(arena);
    struct recording recording = cli_load_recording(&store, request.choice.session);
    struct tracking *tracking = &recording.plan.tracking[domain];
    for (enum tracked_id given = 0; given < TRACKED_IDS; given++) {
        /* Programs have only the virtual ids. Each of those follows its plain one. */
        enum tracked_id which = domain == DOMAIN_USER ? given | 1 : given;
        vector_each(list, &request.lists[given])
            change_set(arena, &tracking->sets[which], which, *list, tracks);
    }
    struct problem problem;
    cli_require(recordings_update(&store, &recording, &problem), &problem);
    const char *tracked = tracking_describe(arena, tracking);
    printf("%s events are kept for: %s\n", domain == DOMAIN_KERNEL ? "Kernel" : "User",
           tracked ? tracked : "every process");
    return EXIT_SUCCESS;
}

int track_main(struct arena *arena, int argc, char **argv)
{
    return change_tracking(arena, argc, argv, true);
}

int untrack_main(struct arena *arena, int argc, char **argv)
{
    return change_tracking(arena, argc, argv, false);
}
