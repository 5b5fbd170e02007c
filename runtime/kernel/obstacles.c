#include "runtime/kernel/obstacles.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runtime/tracee.h"
#include "support/system/file.h"

static bool setting_has(struct arena *arena, const char *path, const char *text)
{
    const char *setting = file_read_text(arena, path);
    return setting && strstr(setting, text);
}

const char *bpf_obstacle(struct arena *arena)
{
    struct utsname system;
    uname(&system);
    if (strverscmp(system.release, "6.1") < 0)
        return arena_printf(arena, "it needs Linux 6.1 or later, and this is %s", system.release);
    if (!process_has_capability(CAP_SYS_ADMIN) &&
        !(process_has_capability(CAP_BPF) && process_has_capability(CAP_PERFMON)))
        return geteuid() == 0 ? "it needs the capabilities CAP_BPF and CAP_PERFMON, which root lacks here; "
                                "start a container with --cap-add BPF --cap-add PERFMON"
                              : "it needs root, or the capabilities CAP_BPF and CAP_PERFMON; run tscript "
                                "with sudo, or see docs/kernel.md";
    if (setting_has(arena, "/sys/kernel/security/lockdown", "[confidentiality]"))
        return "the kernel is locked down for confidentiality, which forbids reading its memory";
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0)
        return "this kernel has no BTF; boot one built with CONFIG_DEBUG_INFO_BTF";
    int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t), sizeof(uint64_t), 1, NULL);
    if (map < 0)
        return arena_printf(arena, "the kernel or a sandbox refuses BPF (%s)", strerror(errno));
    close(map);
    return NULL;
}

const char *kmod_obstacle(struct arena *arena)
{
    if (access("/proc/modules", F_OK) != 0)
        return "this kernel was built without module support";
    if (!process_has_capability(CAP_SYS_MODULE))
        return geteuid() == 0 ? "loading a module needs the capability CAP_SYS_MODULE, which root lacks here"
                              : "loading a module needs root; run tscript with sudo";
    if (setting_has(arena, "/proc/sys/kernel/modules_disabled", "1"))
        return "kernel.modules_disabled forbids loading modules";
    /* The kernel checks the right first, and only then finds that an empty file is no module. */
    if (syscall(SYS_init_module, "", 0, "") != 0 && errno != ENOEXEC)
        return arena_printf(arena, "the kernel or a sandbox refuses modules (%s)", strerror(errno));
    return NULL;
}

int event_source(const char *name)
{
    struct arena arena = {0};
    const char *text =
        file_read_text(&arena, arena_printf(&arena, "/sys/bus/event_source/devices/%s/type", name));
    int source = text ? (int)strtol(text, NULL, 10) : -1;
    arena_free(&arena);
    return source;
}

bool kernel_is_at_least(const char *release)
{
    struct utsname system;
    uname(&system);
    return strverscmp(system.release, release) >= 0;
}
