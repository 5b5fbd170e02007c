#include "tools/live/state_dump.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/proc/process_status.h"
#include "support/system/file.h"

#define INT(name) {name, FIELD_SIGNED, 4, false, NULL}
#define HEX(name, size) {name, FIELD_UNSIGNED, size, true, NULL}
#define TEXT(name) {name, FIELD_STRING, 0, false, NULL}

/* LTTng's numbers. */
enum {
    MODE_UNKNOWN = 5,
    STATUS_WAITS_FOR_CPU = 2,
    STATUS_ZOMBIE = 4,
    STATUS_WAITS = 5,
};

static const struct {
    const char *name;
    struct field fields[13];
} EVENTS[DUMP_EVENTS] = {
    {"lttng_statedump_start", {{0}}},
    {"lttng_statedump_process_state",
     {INT("tid"), INT("vtid"), INT("pid"), INT("vpid"), INT("ppid"), INT("vppid"), TEXT("name"), INT("type"),
      INT("mode"), INT("submode"), INT("status"), INT("ns_level")}},
    {"lttng_statedump_file_descriptor",
     {INT("pid"), INT("fd"), HEX("flags", 4), HEX("fmode", 4), TEXT("filename")}},
    {"lttng_statedump_end", {{0}}},
    {"lttng_statedump_vm_map",
     {INT("pid"),
      HEX("start", 8),
      HEX("end", 8),
      HEX("flags", 8),
      {"inode", FIELD_UNSIGNED, 8, false, NULL},
      {"pgoff", FIELD_UNSIGNED, 8, false, NULL}}},
    {"lttng_statedump_network_interface", {TEXT("name"), HEX("address_ipv4", 4)}},
    {"lttng_statedump_interrupt", {INT("irq"), TEXT("name"), TEXT("action")}},
};

const char *state_dump_name(enum dump_event event)
{
    return EVENTS[event].name;
}

const struct field *state_dump_fields(enum dump_event event)
{
    return EVENTS[event].fields;
}

static struct field_value number(int64_t value)
{
    return (struct field_value){value, NULL};
}

static struct field_value text(const char *value)
{
    return (struct field_value){(int64_t)strlen(value), value};
}

#define EMIT(writer, event, ...) (writer)->emit(writer, event, (const struct field_value[]){__VA_ARGS__})

static void dump_threads(struct dump_writer *writer, struct arena *arena, pid_t pid)
{
    pid_list threads = pid_list_of_folder(arena, arena_printf(arena, "/proc/%d/task", pid));
    struct process_status status;
    vector_each(tid, &threads) {
        if (!process_status_of(*tid, &status))
            continue;
        int64_t state = status.state == 'Z' ? STATUS_ZOMBIE : STATUS_WAITS;
        EMIT(writer, DUMP_PROCESS, number(*tid), number(*tid), number(pid), number(pid), number(status.ppid),
             number(status.ppid), text(status.name), number(!status.has_memory && status.state != 'Z'),
             number(MODE_UNKNOWN), number(0), number(status.state == 'R' ? STATUS_WAITS_FOR_CPU : state),
             number(0));
    }
}

static void dump_descriptors(struct dump_writer *writer, struct arena *arena, pid_t pid)
{
    pid_list descriptors = pid_list_of_folder(arena, arena_printf(arena, "/proc/%d/fd", pid));
    vector_each(descriptor, &descriptors) {
        char name[PATH_MAX];
        ssize_t length =
            readlink(arena_printf(arena, "/proc/%d/fd/%d", pid, *descriptor), name, sizeof name - 1);
        const char *details =
            file_read_text(arena, arena_printf(arena, "/proc/%d/fdinfo/%d", pid, *descriptor));
        const char *line = details ? strstr(details, "flags:") : NULL;
        if (length < 0 || !line)
            continue;
        name[length] = '\0';
        int64_t flags = strtol(line + strlen("flags:"), NULL, 8);
        /* The mode's lowest two bits allow reading and writing. */
        EMIT(writer, DUMP_DESCRIPTOR, number(pid), number(*descriptor), number(flags),
             number((flags + 1) & O_ACCMODE), text(name));
    }
}

static void dump_mappings(struct dump_writer *writer, struct arena *arena, pid_t pid)
{
    char *rest = file_read_text(arena, arena_printf(arena, "/proc/%d/maps", pid));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        int64_t start = (int64_t)strtoull(line, &line, 16);
        int64_t end = (int64_t)strtoull(line + 1, &line, 16);
        int64_t flags = 0;
        for (int bit = 0; bit < 4 && line[bit + 1]; bit++)
            flags |= (line[bit + 1] == "rwxs"[bit]) << bit;
        int64_t offset = (int64_t)strtoull(strchrnul(line + 1, ' '), &line, 16);
        EMIT(writer, DUMP_MAPPING, number(pid), number(start), number(end), number(flags),
             number((int64_t)strtoull(strchrnul(line + 1, ' '), NULL, 10)), number(offset));
    }
}

static void dump_interfaces(struct dump_writer *writer)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        bool has_address = one->ifa_addr && one->ifa_addr->sa_family == AF_INET;
        bool is_down = !(one->ifa_flags & IFF_UP) && one->ifa_addr && one->ifa_addr->sa_family == AF_PACKET;
        if (has_address || is_down)
            EMIT(writer, DUMP_INTERFACE, text(one->ifa_name),
                 number(has_address ? ntohl(((const struct sockaddr_in *)one->ifa_addr)->sin_addr.s_addr)
                                    : 0));
    }
    freeifaddrs(all);
}

static void dump_interrupts(struct dump_writer *writer, struct arena *arena)
{
    pid_list interrupts = pid_list_of_folder(arena, "/sys/kernel/irq");
    vector_each(interrupt, &interrupts) {
        char *chip = file_read_text(arena, arena_printf(arena, "/sys/kernel/irq/%d/chip_name", *interrupt));
        char *actions = file_read_text(arena, arena_printf(arena, "/sys/kernel/irq/%d/actions", *interrupt));
        const char *name = chip ? strsep(&chip, "\n") : "";
        for (const char *action; (action = strsep(&actions, ",\n")) && *action;)
            EMIT(writer, DUMP_INTERRUPT, number(*interrupt), text(name), text(action));
    }
}

void state_dump_write(struct dump_writer *writer)
{
    struct arena arena = {0};
    writer->author = getpid();
    EMIT(writer, DUMP_START, number(0));
    pid_list processes = pid_list_of_folder(&arena, "/proc");
    vector_each(pid, &processes) {
        bool is_wanted = !writer->roots.count;
        vector_each(root, &writer->roots)
            is_wanted = is_wanted || process_descends_from(*pid, *root);
        if (!is_wanted)
            continue;
        struct arena scratch = {0};
        dump_threads(writer, &scratch, *pid);
        dump_descriptors(writer, &scratch, *pid);
        if (writer->is_wanted[DUMP_MAPPING])
            dump_mappings(writer, &scratch, *pid);
        arena_free(&scratch);
    }
    if (writer->is_wanted[DUMP_INTERFACE])
        dump_interfaces(writer);
    if (writer->is_wanted[DUMP_INTERRUPT])
        dump_interrupts(writer, &arena);
    EMIT(writer, DUMP_END, number(0));
    arena_free(&arena);
}
