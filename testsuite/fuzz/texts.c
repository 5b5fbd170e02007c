/* libFuzzer's entry to the readers of small texts. An input's first byte chooses among them. */
#include <fcntl.h>
#include <math.h>
#include <netdb.h>
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#include "cli/lttng_words.h"
#include "cli/recording/values.h"
#include "cli/script_options.h"
#include "debuginfo/libraries.h"
#include "debuginfo/symbol_names.h"
#include "debuginfo/trace_format.h"
#include "runtime/core/floats/float.h"
#include "runtime/select/placement.h"
#include "runtime/select/selection.h"
#include "support/http/address.h"
#include "support/system/file.h"
#include "testsuite/fuzz/files.h"
#include "tools/live/rules/locations.h"
#include "tools/profile/sampler/jit.h"
#include "tools/record/store.h"
#include "tools/remote/hosts.h"
#include "trace/relay/address.h"

struct input {
    struct arena *arena;
    const char *text; /* up to the first NUL of `whole` */
    struct fuzz_input whole;
};

/* ---- The linker puts these in the place of the functions that they are named after. ---- */

static const char *proc_text; /* what a thread's files in /proc say, or NULL */
static jmp_buf on_failure;

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *wanted,
                       struct addrinfo **found);
char *__real_file_read_text(struct arena *arena, const char *path);
char *__wrap_file_read_text(struct arena *arena, const char *path);
_Noreturn void __wrap_cli_fail(const char *format, ...);

/* So no name is looked up, and no socket is opened. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *wanted,
                       struct addrinfo **found)
{
    (void)wanted, (void)found;
    REQUIRE(*host && strtoul(port, NULL, 10) <= UINT16_MAX);
    return EAI_NONAME;
}

char *__wrap_file_read_text(struct arena *arena, const char *path)
{
    return proc_text ? arena_text(arena, proc_text, strlen(proc_text)) : __real_file_read_text(arena, path);
}

_Noreturn void __wrap_cli_fail(const char *format, ...)
{
    (void)format;
    longjmp(on_failure, 1);
}

/* ---- The readers ---- */

/* What is saved reads back, and is then saved in the same words. */
static void read_settings(struct input *input)
{
    struct arena *arena = input->arena;
    const char *path = fuzz_take_file(arena, &input->whole, "recording");
    struct recording first = {0};
    struct recording second = {0};
    struct problem problem;
    if (path && store_read_settings(arena, path, &first, &problem) &&
        store_write_settings(arena, path, &first, &problem)) {
        const char *saved = file_read_text(arena, path);
        REQUIRE(store_read_settings(arena, path, &second, &problem));
        REQUIRE(store_write_settings(arena, path, &second, &problem));
        REQUIRE(strcmp(saved, file_read_text(arena, path)) == 0);
    }
    vector_each(rule, &second.plan.rules) {
        struct location location;
        rule_describe(arena, rule);
        if (rule->location && location_parse(arena, rule, &location, &problem))
            location_point(arena, &location);
    }
    fuzz_empty_folder();
}

static void read_addresses(struct input *input)
{
    struct problem problem;
    struct relay_address relay;
    if (relay_is_address(input->text) && relay_parse_address(input->arena, input->text, &relay, &problem))
        REQUIRE(strchr(relay.relay, ':') && (relay.target || !relay.session));
    REQUIRE(address_listen(input->text, &(struct buffer){0}, &problem) < 0);
    text_list labels = {0};
    remote_labels(input->arena, &(struct remote_options){.hosts = {&input->text, 1, 1}}, &labels, &problem);
    remote_labels(input->arena, &(struct remote_options){.shell = input->text}, &labels, &problem);
    vector_each(label, &labels)
        REQUIRE(!strchr(remote_file_label(input->arena, *label), '/'));
}

static void read_option_values(struct input *input)
{
    struct selection selection = {0};
    struct problem problem;
    selection_add_cgroup(input->arena, &selection, input->text, &problem);
    selection_add_container(input->arena, &selection, input->text, &problem);
    selection_describe(input->arena, &selection);
    if (!setjmp(on_failure))
        REQUIRE(parse_size("", input->text, 1, MOST_FILE_BYTES) - 1 < MOST_FILE_BYTES);
    if (!setjmp(on_failure))
        REQUIRE(parse_microseconds("", input->text, 1) - 1 < MOST_MICROSECONDS);
    if (!setjmp(on_failure))
        REQUIRE(*parse_folder("", input->text));
}

static text_list lines_of(struct input *input)
{
    text_list lines = {0};
    char *rest = arena_text(input->arena, input->text, strlen(input->text));
    for (const char *line; (line = strsep(&rest, "\n"));)
        vector_push(input->arena, &lines, line);
    return lines;
}

/* A command line, with a line for each word, keeps its program and its end. */
static void read_lttng_words(struct input *input)
{
    const char *verbs[] = {"create", "list", "record"};
    text_list words = lines_of(input);
    const char *program = *words.items;
    int count = (int)words.count;
    vector_push(input->arena, &words, NULL);
    char **line = (char **)words.items;
    if (setjmp(on_failure))
        return;
    lttng_words_translate(input->arena, &(text_list){verbs, COUNT_OF(verbs), 0}, &count, &line);
    REQUIRE(count > 0 && *line == program && line[count - 1] && !line[count]);
}

/* Those that a bundle's recipe may have, with a line for each word. */
static void read_options(struct input *input)
{
    struct options *options = options_new(input->arena);
    const struct option_row *rows =
        script_option_rows(options, 1U << ROLE_COMPILING | 1U << ROLE_NEEDS_TRUST);
    text_list words = lines_of(input);
    if (!setjmp(on_failure))
        parse_stored(input->arena, "input", &words, (struct usage){.rows = rows, .options = options});
    REQUIRE(!options->run.command);
}

static void read_float(struct input *input)
{
    uint64_t bits;
    if (!float_parse(input->text, strlen(input->text), &bits))
        return;
    double value = strtod(input->text, NULL);
    uint64_t expected;
    memcpy(&expected, &value, sizeof expected);
    REQUIRE(isnan(value) ? float_is_nan(bits) : bits == expected);
}

static void read_symbol(struct input *input)
{
    symbol_without_arguments(input->arena, symbol_readable_name(input->arena, input->text));
    REQUIRE(strlen(symbol_origin(input->arena, input->text)) <= strlen(input->text));
}

static void read_tracepoint_format(struct input *input)
{
    trace_field_list fields = trace_format_fields(input->arena, input->text);
    vector_each(field, &fields)
        REQUIRE(field->size && (field->form == TRACE_TEXT || field->size <= sizeof(uint64_t)));
    trace_format_id(input->text);
}

static void read_cgroups(struct input *input)
{
    struct thread_placement placement;
    placement_read(getpid(), &placement); /* which also reads the mounts, once */
    proc_text = input->text;
    placement_read(getpid(), &placement);
    proc_text = NULL;
    REQUIRE(memchr(placement.cgroup, '\0', sizeof placement.cgroup));
}

static void read_loader_cache(struct input *input)
{
    struct library_root root = {fuzz_folder(), arch_native()};
    fuzz_take_file(input->arena, &input->whole, "etc/ld.so.cache");
    library_by_name_in(input->arena, &root, "libc");
    fuzz_empty_folder();
}

/* As this process's own map of generated code. */
static void read_jit_map(struct input *input)
{
    const char *path = arena_printf(input->arena, "/tmp/perf-%d.map", getpid());
    struct profile profile = {.arena = input->arena};
    struct jit_maps maps = {0};
    text_list given = {0};
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, PRIVATE_FILE);
    if (file < 0)
        return;
    REQUIRE(file_write_descriptor(file, input->whole.bytes, input->whole.size) && close(file) == 0);
    for (const char *line = input->text; *line; line += strcspn(line, "\n"), line += *line != '\0')
        jit_place(&maps, &profile, getpid(), strtoull(line, NULL, 16));
    jit_finish(&maps, input->arena, &given);
    free((void *)given.items);
    REQUIRE(unlink(path) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const READERS[])(struct input *input) = {
        read_settings, read_addresses,         read_option_values, read_float,
        read_symbol,   read_tracepoint_format, read_cgroups,       read_loader_cache,
        read_jit_map,  read_options,           read_lttng_words};
    if (!size)
        return 0;
    struct arena arena = {0};
    struct input input = {&arena, arena_text(&arena, (const char *)data + 1, size - 1), {data + 1, size - 1}};
    READERS[*data % COUNT_OF(READERS)](&input);
    arena_free(&arena);
    return 0;
}
