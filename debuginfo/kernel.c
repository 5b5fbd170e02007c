#include "debuginfo/kernel.h"

#include <bpf/libbpf.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "support/system/file.h"
#include "support/system/process.h"

#define LIVE_BTF "/sys/kernel/btf"

void kernel_init(struct kernel *kernel, struct arena *arena, const char *release, const char *root)
{
    struct utsname system;
    uname(&system);
    *kernel = (struct kernel){
        .arena = arena,
        .release = release ? release : arena_text(arena, system.release, strlen(system.release)),
        .root = root ? root : "",
        .is_running = !root && (!release || strcmp(release, system.release) == 0),
        .arch = arch_native(),
        .cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_CONF),
    };
    libbpf_set_print(NULL);
}

void kernel_set_host(struct kernel *kernel, struct host *host)
{
    if (!host)
        return;
    kernel->host = host;
    kernel->arch = host->arch;
    kernel->release = host->release;
    kernel->cpu_count = host->cpu_count;
    kernel->is_running = true;
}

bool kernel_set_machine(struct kernel *kernel, const struct arch *arch, bool has_release,
                        struct problem *problem)
{
    if (arch && arch != kernel->arch) {
        kernel->arch = arch;
        kernel->is_running = false;
        text_list folders =
            *kernel->root ? file_glob_in(kernel->arena, kernel->root, "/lib/modules/*") : (text_list){0};
        kernel->is_unknown = !has_release && folders.count != 1;
        if (!has_release)
            kernel->release = kernel->is_unknown ? "unknown" : file_base_name(folders.items[0]);
    }
    for (const struct arch *const *other = ARCHES; *other && !kernel->is_running; other++)
        if (*other != kernel->arch && kernel_config(kernel, (*other)->kernel.option))
            return problem_set(problem, "kernel %s is for %s, and not for %s; compile for it with -a %s",
                               kernel->release, (*other)->title, kernel->arch->title, (*other)->name);
    return true;
}

static const char *path_of(const struct kernel *kernel, const char *before, const char *after)
{
    return arena_printf(kernel->arena, "%s%s%s%s", kernel->root, before, kernel->release, after);
}

static int memory_file(const char *bytes, size_t size)
{
    int descriptor = memfd_create("kernel", MFD_CLOEXEC);
    if (descriptor >= 0 &&
        (!file_write_descriptor(descriptor, bytes, size) || lseek(descriptor, 0, SEEK_SET) != 0))
        file_close(&descriptor);
    return descriptor;
}

/* A file shows by itself which machine it boots. */
static size_t payload_offset(const struct buffer *file)
{
    size_t offset = 0;
    for (const struct arch *const *arch = ARCHES; *arch && !offset; arch++)
        offset = (*arch)->kernel.payload_offset(file->bytes, file->length);
    return offset;
}

/* A bootable image need not be ELF. Its BTF is then known by its header, where the strings follow the types.
 */
static struct btf *search_image(const struct buffer *image)
{
    const struct btf_header start = {.magic = BTF_MAGIC, .version = BTF_VERSION, .hdr_len = sizeof start};
    struct btf *btf = NULL;
    for (size_t at = 0; !btf && image->length - at > sizeof start; at++) {
        const char *found = memmem(image->bytes + at, image->length - at - sizeof start, &start,
                                   offsetof(struct btf_header, type_len));
        if (!found)
            break;
        struct btf_header header;
        memcpy(&header, found, sizeof header);
        at = (size_t)(found - image->bytes);
        uint64_t size = sizeof header + (uint64_t)header.str_off + header.str_len;
        if (header.type_len && header.str_off == header.type_len && size <= image->length - at)
            btf = btf__new(found, (uint32_t)size);
    }
    return btf;
}

static struct btf *parse_packed(struct arena *arena, const char *path, struct btf *base)
{
    static const struct {
        const char *magic, *program;
    } FORMATS[] = {{"\3757zXZ", "xz"}, {"\037\213", "gzip"}, {"\050\265\057\375", "zstd"}};
    struct buffer file = {0};
    struct buffer plain = {0};
    size_t start = file_read(path, SIZE_MAX, &file) ? payload_offset(&file) : 0;
    for (size_t i = 0; file.length && i < COUNT_OF(FORMATS); i++) {
        if (strncmp(file.bytes + start, FORMATS[i].magic, strlen(FORMATS[i].magic)) != 0)
            continue;
        /* Other bytes follow the payload, so the program ends by complaining. */
        int input = memory_file(file.bytes + start, file.length - start);
        process_run((const char *[]){FORMATS[i].program, "-dc", NULL}, input, false, &plain);
        file_close(&input);
    }
    int image = plain.length ? memory_file(plain.bytes, plain.length) : -1;
    struct btf *btf =
        image >= 0 ? btf__parse_split(arena_printf(arena, "/proc/self/fd/%d", image), base) : NULL;
    if (!btf && !base)
        btf = search_image(plain.length ? &plain : &file);
    file_close(&image);
    buffer_free(&file);
    buffer_free(&plain);
    return btf;
}

static void release_btf(void *btf)
{
    btf__free(btf);
}

static struct btf *parse(struct arena *arena, const char *path, struct btf *base)
{
    struct btf *btf = btf__parse_split(path, base);
    btf = btf ? btf : parse_packed(arena, path, base);
    if (btf)
        arena_adopt(arena, btf, release_btf);
    return btf;
}

/* "" if it cannot be read. */
static const char *running_file(const struct kernel *kernel, const char *path)
{
    struct problem ignored;
    const char *way = host_file(kernel->host, path, &ignored);
    return way ? way : "";
}

struct btf *kernel_btf(struct kernel *kernel, struct problem *problem)
{
    if (kernel->btf)
        return kernel->btf;
    const char *paths[] = {kernel->is_running ? running_file(kernel, LIVE_BTF "/vmlinux") : "",
                           path_of(kernel, "/usr/lib/debug/boot/vmlinux-", ""),
                           path_of(kernel, "/lib/modules/", "/build/vmlinux"),
                           path_of(kernel, "/boot/vmlinuz-", ""),
                           path_of(kernel, "/lib/modules/", "/vmlinuz")};
    for (size_t i = 0; i < COUNT_OF(paths) && !kernel->btf; i++)
        kernel->btf = parse(kernel->arena, paths[i], NULL);
    if (!kernel->btf && kernel->is_running)
        problem_describe(
            problem,
            "this kernel has no BTF (" LIVE_BTF "/vmlinux), which the kernel runtimes need; boot one built "
            "with CONFIG_DEBUG_INFO_BTF, or probe a command's markers with -c, which needs none");
    else if (!kernel->btf && kernel->is_unknown)
        problem_describe(problem, "this needs the kernel's types; " UNKNOWN_KERNEL_ADVICE);
    else if (!kernel->btf)
        problem_describe(problem,
                         "cannot find BTF for kernel %s in %s; install that kernel's image, or unpack it and "
                         "give the folder "
                         "to --sysroot",
                         kernel->release, paths[3]);
    return kernel->btf;
}

uint64_t kernel_checksum(const struct btf *btf)
{
    uint32_t size = 0;
    const Bytef *bytes = btf__raw_data(btf, &size);
    return crc32(0, bytes, size);
}

char *kernel_module_name(struct arena *arena, const char *file_name)
{
    char *name = arena_text(arena, file_name, strcspn(file_name, "."));
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

static void find_modules(struct kernel *kernel, const char *folder, const char *glob, text_list *paths)
{
    bool is_live = strcmp(folder, LIVE_BTF) == 0;
    char *folders[] = {(char *)folder, NULL};
    glob = kernel_module_name(kernel->arena, glob);
    FTS *tree = fts_open(folders, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F &&
            (is_live ? strcmp(entry->fts_name, "vmlinux") != 0 : strstr(entry->fts_name, ".ko") != NULL) &&
            fnmatch(glob, kernel_module_name(kernel->arena, entry->fts_name), 0) == 0)
            vector_push(kernel->arena, paths, arena_text(kernel->arena, entry->fts_path, entry->fts_pathlen));
    if (tree)
        fts_close(tree);
}

text_list kernel_module_files(struct kernel *kernel, const char *glob)
{
    if (kernel->host)
        return kernel->host->ask(kernel->host, kernel->arena, ASK_MODULE_FILES, glob);
    text_list paths = {0};
    find_modules(kernel, kernel->is_running ? LIVE_BTF : path_of(kernel, "/lib/modules/", ""), glob, &paths);
    return paths;
}

static text_list debug_paths_here(struct kernel *kernel, const char *module)
{
    text_list paths = {0};
    if (strchr(module, '/')) {
        vector_push(kernel->arena, &paths, module);
    } else if (*module) {
        find_modules(kernel, path_of(kernel, "/usr/lib/debug/lib/modules/", ""), module, &paths);
        find_modules(kernel, path_of(kernel, "/lib/modules/", ""), module, &paths);
    } else {
        vector_push(kernel->arena, &paths, path_of(kernel, "/usr/lib/debug/boot/vmlinux-", ""));
        vector_push(kernel->arena, &paths, path_of(kernel, "/usr/lib/debug/lib/modules/", "/vmlinux"));
        vector_push(kernel->arena, &paths, path_of(kernel, "/lib/modules/", "/build/vmlinux"));
    }
    return paths;
}

/* They are large, so a host's are fetched only if there are none here. */
text_list kernel_debug_paths(struct kernel *kernel, const char *module)
{
    text_list paths = debug_paths_here(kernel, module);
    bool fetches = kernel->host;
    vector_each(path, &paths)
        fetches = fetches && access(*path, R_OK) != 0;
    text_list theirs =
        fetches ? kernel->host->ask(kernel->host, kernel->arena, ASK_KERNEL_DEBUG, module) : (text_list){0};
    vector_each(path, &theirs) {
        const char *way = running_file(kernel, *path);
        if (*way)
            vector_push(kernel->arena, &paths, way);
    }
    return paths;
}

text_list kernel_modules(struct kernel *kernel, const char *glob)
{
    text_list names = kernel_module_files(kernel, glob);
    vector_each(name, &names)
        *name = kernel_module_name(kernel->arena, file_base_name(*name));
    text_list_sort(&names);
    return names;
}

struct btf *kernel_module_btf(struct kernel *kernel, const char *module, struct problem *problem)
{
    struct btf *btf = map_get(&kernel->modules, module);
    if (btf || !kernel_btf(kernel, problem))
        return btf;
    text_list files = kernel_module_files(kernel, module);
    btf = files.count ? parse(kernel->arena, running_file(kernel, files.items[0]), kernel->btf) : NULL;
    if (btf)
        map_put(kernel->arena, &kernel->modules, module, btf);
    else
        problem_describe(problem, "module '%s' is not %s, or has no BTF", module,
                         kernel->is_running ? "loaded" : "installed");
    return btf;
}

uint32_t kernel_btf_first_id(const struct btf *btf)
{
    return btf && btf__base_btf(btf) ? btf__type_cnt(btf__base_btf(btf)) : 1;
}

const char *kernel_headers(struct kernel *kernel)
{
    const char *folders[] = {path_of(kernel, "/lib/modules/", "/build"),
                             arena_printf(kernel->arena, "/lib/modules/%s/build", kernel->release)};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (access(arena_printf(kernel->arena, "%s/Makefile", folders[i]), R_OK) == 0)
            return folders[i];
    return NULL;
}

/* gzread() also reads files that are not compressed. */
const char *kernel_config_text(struct kernel *kernel)
{
    const char *theirs =
        kernel->host ? host_ask_one(kernel->host, kernel->arena, ASK_KERNEL_CONFIG, "") : NULL;
    if (theirs && *theirs)
        return theirs;
    const char *headers = kernel_headers(kernel);
    const char *paths[] = {headers ? arena_printf(kernel->arena, "%s/.config", headers) : "",
                           path_of(kernel, "/boot/config-", ""),
                           kernel->is_running && !kernel->host ? "/proc/config.gz" : ""};
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(paths) && !text.length; i++) {
        gzFile file = gzopen(paths[i], "rbe");
        char chunk[4096];
        for (int count; file && (count = gzread(file, chunk, sizeof chunk)) > 0;)
            buffer_append(&text, chunk, (size_t)count);
        if (file)
            gzclose(file);
    }
    return buffer_finish(&text, kernel->arena);
}

const char *kernel_config(struct kernel *kernel, const char *name)
{
    if (!kernel->config)
        kernel->config = kernel_config_text(kernel);
    const char *label = arena_printf(kernel->arena, "\n%s=", name);
    const char *value = strstr(kernel->config, label);
    if (!value)
        return NULL;
    value += strlen(label);
    value += *value == '"';
    return arena_text(kernel->arena, value, strcspn(value, "\"\n"));
}

/* Where tracefs is not mounted, root can have a mount that is attached nowhere and that nobody else sees. */
static const char *read_from_tracefs(struct kernel *kernel, const char *path)
{
    int file = open(arena_printf(kernel->arena, "%s/sys/kernel/tracing/%s", kernel->root, path),
                    O_RDONLY | O_CLOEXEC);
    int context = file < 0 && kernel->is_running ? fsopen("tracefs", FSOPEN_CLOEXEC) : -1;
    int root = context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                   ? fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)
                   : -1;
    if (root >= 0)
        file = openat(root, path, O_RDONLY | O_CLOEXEC);
    struct buffer text = {0};
    file_read_descriptor(file, SIZE_MAX, &text);
    file_close(&file);
    file_close(&root);
    file_close(&context);
    return buffer_finish(&text, kernel->arena);
}

static const char *ask_host(struct kernel *kernel, enum host_question question, const char *argument)
{
    const char *answer = host_ask_one(kernel->host, kernel->arena, question, argument);
    return answer ? answer : "";
}

const char *kernel_tracepoint_list(struct kernel *kernel)
{
    return kernel->host ? ask_host(kernel, ASK_TRACEPOINTS, "")
                        : read_from_tracefs(kernel, "available_events");
}

const char *kernel_tracepoint_format(struct kernel *kernel, const char *name)
{
    if (kernel->host)
        return ask_host(kernel, ASK_TRACE_FORMAT, name);
    const char *system = kernel_tracepoint_system(kernel, name);
    return system
               ? read_from_tracefs(kernel, arena_printf(kernel->arena, "events/%s/%s/format", system, name))
               : "";
}

/* The lines are in the order of the addresses, even where those are hidden. */
static void read_lasting_code(struct kernel *kernel)
{
    char *rest = file_read_text(kernel->arena, "/proc/kallsyms");
    bool is_freed = false;
    for (char *line; (line = strsep(&rest, "\n")) && strrchr(line, ' ');) {
        char *name = strrchr(line, ' ') + 1;
        name[strcspn(name, ".")] = '\0';
        is_freed = strcmp(name, "_sinittext") == 0 || (is_freed && strcmp(name, "_einittext") != 0);
        if (!is_freed)
            map_put(kernel->arena, &kernel->lasting_code, name, kernel);
    }
}

bool kernel_can_probe(struct kernel *kernel, const char *name, bool is_built_in)
{
    static const char *const OF_TRACING[] = {"__bpf_trace_", "__traceiter_", "__probestub_", "perf_trace_",
                                             "trace_event_raw_event_"};
    for (size_t i = 0; i < COUNT_OF(OF_TRACING); i++)
        if (strncmp(name, OF_TRACING[i], strlen(OF_TRACING[i])) == 0)
            return false;
    if (is_built_in && !kernel->code_is_read && kernel->is_running && !kernel->host)
        read_lasting_code(kernel);
    kernel->code_is_read |= is_built_in;
    return !is_built_in || !kernel->lasting_code.count ||
           map_get(&kernel->lasting_code, arena_text(kernel->arena, name, strcspn(name, ".")));
}

const char *kernel_tracepoint_system(struct kernel *kernel, const char *name)
{
    if (!kernel->systems_are_read && (kernel->is_running || *kernel->root)) {
        char *rest = arena_printf(kernel->arena, "%s", kernel_tracepoint_list(kernel));
        for (char *line; (line = strsep(&rest, "\n"));) {
            char *system = strsep(&line, ":");
            if (line)
                map_put(kernel->arena, &kernel->systems, line, system);
        }
    }
    kernel->systems_are_read = true;
    return map_get(&kernel->systems, name);
}
