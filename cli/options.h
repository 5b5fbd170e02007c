/* What a command line asks for, and the options that scripts and subcommands share. These functions exit on a
 * mistake. */
#pragma once

#include "cli/parser.h"
#include "compiler/options.h"
#include "tools/remote/hosts.h"
#include "trace/location.h"

/* It points into itself, so it is not copied. */
struct options {
    struct arena *arena;
    struct compile_options compile;
    struct run_options run;
    struct remote_options remote;
    const char *command_text, *command_user;
    struct command command; /* those two, once they are looked up */
    const char *output_path;
    bool runs_in_background;
    struct trace_location trace;

    /* Only for a script or a bundle: */
    const char *script_path, *script_text, *listed_point, *bundle_name;
    text_list extra_scripts;
    bool lists_variables, is_example;
    enum colouring colouring;
    struct command_line given;
};

struct options *options_new(struct arena *arena);

/* For `apply`. */
void option_add_hosts(struct options *options, const char *value);
void option_add_processes(struct options *options, const char *value);
void option_add_cgroup(struct options *options, const char *value);
void option_add_container(struct options *options, const char *value);
void option_set_duration(struct options *options, const char *value);
void option_set_compatible(struct options *options, const char *value);
void option_set_runtime(struct options *options, const char *value);
void option_set_memory(struct options *options, const char *value);
void option_set_on_full(struct options *options, const char *value);

/* Rows that several subcommands have. */
/* clang-format off */
#define SELECTION_ROWS(options, verb) \
    {0, "name", "GLOB", verb " the processes of this name, now and later", .each = &(options)->run.selection.names, \
     .names_target = true}, \
    {0, "cgroup", "PATH", "the same for those in this cgroup, or below it", .apply = option_add_cgroup, \
     .names_target = true}, \
    {0, "container", "ID", "the same for those in this container", .apply = option_add_container, \
     .names_target = true}
#define TARGET_ROWS(options, verb) \
    {'c', "command", "COMMAND", "start the command, and " verb " it and its children", \
     .text = &(options)->command_text}, \
    {'x', "pid", "PID", verb " this running process and its children", .apply = option_add_processes, \
     .names_target = true}, \
    SELECTION_ROWS(options, verb), \
    {0, "user", "NAME", "run the command as this user", .text = &(options)->command_user}
#define REMOTE_ROWS(options, letter) \
    {letter, "remote", "[USER@]HOST", "probe that machine, through ssh", .apply = option_add_hosts, \
     .names_target = true}, \
    {0, "remote-shell", "COMMAND", "reach it with this command instead", .text = &(options)->remote.shell}, \
    {0, "remote-sudo", NULL, "become root there, with sudo", .is_given = &(options)->remote.uses_sudo}
#define CAPTURE_ROWS(location) \
    {0, "metadata", "TSDL", "the events of an RTT capture's kernel", .text = &(location)->metadata}, \
    {0, "syscalls", "FILE", "that kernel's syscalls.h", .text = &(location)->syscalls}
#define VERBOSE_ROW(options) \
    {'v', "verbose", NULL, "say what is being done, and show the script that does it", \
     .is_given = &(options)->run.verbose}
/* clang-format on */

/* Once all are read: checks those that name a target, and looks it up if it is on this machine. */
void options_find_target(struct options *options);
