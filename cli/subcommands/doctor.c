/* tscript doctor: what works on this machine. */
#include <stdlib.h>

#include "cli/common.h"
#include "cli/subcommands/subcommands.h"
#include "tools/doctor/doctor.h"
#include "tools/doctor/trial.h"

int doctor_main(struct arena *arena, int argc, char **argv)
{
    bool is_target = false;
    const struct option_row rows[] = {{0, TRIAL_TARGET_OPTION, .is_given = &is_target}, {0}};
    if (parse_subcommand(arena, argc, argv, (struct usage){"", 0, SIZE_MAX, rows, NULL}).count)
        cli_fail("doctor takes no arguments; run a script of that name as ./doctor");
    if (is_target)
        trial_be_target();
    return is_target || doctor_report(arena) ? EXIT_SUCCESS : EXIT_FAILURE;
}
