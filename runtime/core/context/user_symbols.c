/* From an address in user space to its file, function and line. */
#include "runtime/core/context/symbols.h"
#include "runtime/core/format.h"
#include "runtime/core/stacks/script_frames.h"

enum {
    LONGEST_CHAIN = 1 << 16,
    MOST_MAPPINGS = 1 << 16,
    MOST_WAITS = 1 << 17, /* which keeps within the steps that BPF allows a hit */
};

static const struct user_layout *find_layout(uint64_t pid)
{
    for (uint64_t i = 0; i < MAPS_PROBES; i++) {
        uint64_t entry = LOAD_ACQUIRE(user_maps()->processes[(pid + i) % MAPS_PROCESSES]);
        if (entry >> 32 == pid)
            return platform_catch_up() ? region_at((uint32_t)entry) : NULL;
    }
    return NULL;
}

static const struct user_mapping *find_in_layout(const struct user_layout *layout, uint64_t address)
{
    for (uint64_t low = 0, high = smaller(layout->count, MOST_MAPPINGS); low < high;) {
        uint64_t middle = (low + high) / 2;
        const struct user_mapping *mapping = region_at(layout->mappings[middle]);
        if (address < mapping->low)
            high = middle;
        else if (address >= mapping->high)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

static const struct user_mapping *find_anywhere(uint64_t address, uint64_t tag)
{
    offset_t next = LOAD_ACQUIRE(user_maps()->buckets[(address >> MAPS_GRANULE_BITS) % MAPS_BUCKETS]);
    if (!platform_catch_up())
        return NULL;
    for (uint64_t i = 0; next && i < LONGEST_CHAIN; i++) {
        const struct user_link *link = region_at(next);
        const struct user_mapping *mapping = region_at(link->mapping);
        if (mapping->tag == tag && address >= mapping->low && address < mapping->high)
            return mapping;
        next = link->next;
    }
    return NULL;
}

static void request(uint64_t pid)
{
    STORE_UNORDERED(user_maps()->requests[pid % MAPS_REQUESTS], (uint32_t)pid);
}

COLD bool maps_has_process(uint64_t pid)
{
    return find_layout(pid);
}

COLD const struct user_mapping *maps_find_interpreter(uint64_t pid)
{
    const struct user_layout *layout = pid ? find_layout(pid) : NULL;
    for (uint64_t i = 0; layout && i < smaller(layout->count, MOST_MAPPINGS); i++) {
        const struct user_mapping *mapping = region_at(layout->mappings[i]);
        if (LOAD_ACQUIRE(image_of(mapping)->interpreter))
            return platform_catch_up() ? mapping : NULL;
    }
    if (pid && !layout)
        request(pid);
    return NULL;
}

/* The kernel runtimes replace this. */
__attribute__((weak)) const struct user_mapping *platform_find_mapping(struct context *context,
                                                                       uint64_t address)
{
    (void)context, (void)address;
    return NULL;
}

COLD const struct user_mapping *maps_find(struct context *context, uint64_t pid, uint64_t address)
{
    uint64_t tag = address >> MAPS_TAG_SHIFT;
    if (!pid || tag) {
        const struct user_mapping *known = find_anywhere(maps_untagged(address), tag);
        const struct user_mapping *fresh =
            known || !pid ? NULL : platform_find_mapping(context, maps_untagged(address));
        return fresh && fresh->tag == tag ? fresh : known;
    }
    const struct user_layout *layout = find_layout(pid);
    const struct user_mapping *mapping = layout ? find_in_layout(layout, address) : NULL;
    if (mapping)
        return mapping;
    request(pid);
    mapping = platform_find_mapping(context, address);
    if (mapping)
        return mapping;
    /* A new process may be the fork of a known one. Only an address that was chosen at random is proof of
     * that. */
    mapping = layout ? NULL : find_anywhere(address, 0);
    return mapping && mapping->bias ? mapping : NULL;
}

/* The kernel runtimes replace this. */
__attribute__((weak)) bool platform_wait_for_maps(struct context *context)
{
    (void)context;
    return false;
}

/* An address that is still unknown two rounds later is in no file, and its neighbours are not waited for
 * again. */
COLD void maps_await(struct context *context, uint64_t pid, uint64_t address)
{
    struct user_maps *maps = user_maps();
    uint32_t place = (uint32_t)((address >> MAPS_MISS_BITS) + pid * 0x9e3779b1);
    uint64_t round = LOAD_ACQUIRE(maps->rounds);
    int64_t end = 0;
    for (uint64_t i = 0; i < MOST_WAITS; i++) {
        const struct user_layout *layout = find_layout(pid);
        const struct user_mapping *mapping = layout ? find_in_layout(layout, address) : NULL;
        if (mapping ? !LOAD_ACQUIRE(image_of(mapping)->is_unread)
                    : LOAD_ACQUIRE(maps->misses[place % MAPS_MISSES]) == place)
            return;
        int64_t now = builtin_steady_clock(context);
        end = end ? end : now + (int64_t)maps->patience;
        if (!mapping && (now > end || LOAD_ACQUIRE(maps->rounds) - round > 2))
            STORE_UNORDERED(maps->misses[place % MAPS_MISSES], place);
        if (now > end || (mapping && now > image_of(mapping)->awaited_until) ||
            !platform_wait_for_maps(context))
            return;
    }
}

COLD const void *maps_find_row(const struct user_table *table, uint64_t row_size, uint64_t distance)
{
    uint64_t low = 0;
    for (uint64_t high = LOAD_ACQUIRE(table->count); low < high;) {
        uint64_t middle = (low + high) / 2;
        if (*(const uint32_t *)region_at(table->start + middle * row_size) <= distance)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? region_at(table->start + (low - 1) * row_size) : NULL;
}

static uint64_t current_process(struct context *context)
{
    const uint64_t *registers = user_registers(context);
    uint64_t pid = registers ? (uint64_t)builtin_pid(context) : 0;
    if (pid && user_maps()->patience)
        maps_await(context, pid, registers[SAVED_PC]);
    return pid;
}

static COLD void add_text(struct string *result, const char *text)
{
    for (uint64_t i = 0; text[i] && result->length <= core_settings.string_limit; i++)
        format_byte(result, core_settings.string_limit, text[i]);
}

static void add_number(struct string *result, const char *before, uint64_t style, uint64_t number)
{
    add_text(result, before);
    format_long(result, core_settings.string_limit, style, 0, NO_PRECISION, (int64_t)number);
}

static const struct symbol_row *find_symbol(const struct user_mapping *mapping, uint64_t distance)
{
    const struct symbol_row *symbol = maps_find_row(&image_of(mapping)->symbols, sizeof *symbol, distance);
    return symbol && distance - symbol->distance < symbol->size ? symbol : NULL;
}

static void add_stand_in(struct string *result, const struct user_mapping *mapping, uint64_t distance)
{
    const struct symbol_row *row = maps_find_row(&image_of(mapping)->symbols, sizeof *row, distance);
    add_text(result, region_at(image_of(mapping)->base_name));
    add_number(result, "+", 'p',
               mapping->low - mapping->bias + (row && !row->size ? row->distance : distance));
}

static void add_symbol(struct string *result, const struct user_mapping *mapping, uint64_t address,
                       uint64_t shown)
{
    uint64_t distance = mapping ? address - mapping->low : 0;
    const struct symbol_row *symbol =
        mapping && shown & IS_RETURN_ADDRESS ? find_symbol(mapping, distance - 1) : NULL;
    /* A signal handler returns to the very start of a function. */
    if (mapping && !symbol)
        symbol = find_symbol(mapping, distance);
    if (!symbol) {
        if (mapping && shown & SHOW_STAND_IN)
            add_stand_in(result, mapping, distance - !!(shown & IS_RETURN_ADDRESS));
        else
            add_number(result, "", 'p', address);
        return;
    }
    add_text(result, region_at(symbol->name));
    if (shown & SHOW_OFFSET)
        add_number(result, "+", 'p', distance - symbol->distance);
    if (shown & SHOW_SIZE)
        add_number(result, "/", 'p', symbol->size);
}

static void add_line(struct string *result, const struct user_mapping *mapping, uint64_t address,
                     uint64_t shown)
{
    const struct line_row *row = mapping
                                     ? maps_find_row(&image_of(mapping)->lines, sizeof *row,
                                                     address - mapping->low - !!(shown & IS_RETURN_ADDRESS))
                                     : NULL;
    if (!row || !row->line) {
        if (!(shown & SHOW_NAME))
            add_number(result, "", 'p', address);
        return;
    }
    add_text(result, shown & SHOW_NAME ? " at " : "");
    if (shown & SHOW_FILE)
        add_text(result, region_at(row->file));
    if (shown & SHOW_LINE)
        add_number(result, shown & SHOW_FILE ? ":" : "", 'u', row->line);
}

/* Its file stands for both the source and the program. Beside its name it is "NAME at FILE:LINE". */
static COLD void describe_script_frame(struct string *result, const struct script_frame *frame,
                                       uint64_t shown)
{
    const char *name = (const char *)(frame + 1);
    bool has_name = shown & SHOW_NAME;
    bool has_file = shown & (SHOW_FILE | SHOW_PATH | SHOW_BASE_NAME | SHOW_OFFSET);
    result->length = 0;
    if (has_name)
        add_text(result, frame->kind ? name : "[unknown]");
    if (has_file && frame->kind) {
        add_text(result, has_name ? " at " : "");
        add_text(result, name + smaller(frame->name_length, core_settings.string_limit) + 1);
    }
    if (frame->kind && (shown & SHOW_LINE || (has_name && has_file)))
        add_number(result, has_file ? ":" : "", 'd', (uint64_t)(int32_t)frame->line);
    string_finish(result);
}

COLD void builtin_user_symbol(struct context *context, struct string *result, int64_t address, int64_t parts)
{
    uint64_t shown = (uint64_t)parts;
    const struct script_frame *frame = frame_of((uint64_t)address);
    if (frame) {
        describe_script_frame(result, frame, shown);
        return;
    }
    const struct user_mapping *mapping = maps_find(context, current_process(context), (uint64_t)address);
    /* A key from another process, which has gone or is not the current one. */
    if (!mapping)
        mapping = maps_find(context, 0, (uint64_t)address);
    uint64_t plain = mapping ? maps_untagged((uint64_t)address) : (uint64_t)address;
    result->length = 0;
    if (shown & SHOW_NAME)
        add_symbol(result, mapping, plain, shown);
    if (shown & (SHOW_FILE | SHOW_LINE))
        add_line(result, mapping, plain, shown);
    if (mapping && shown & (SHOW_PATH | SHOW_BASE_NAME)) {
        add_text(result, shown & SHOW_NAME ? " [" : "");
        add_text(result,
                 region_at(shown & SHOW_PATH ? image_of(mapping)->path : image_of(mapping)->base_name));
        add_text(result, shown & SHOW_NAME ? "]" : "");
    }
    string_finish(result);
}

void builtin_user_line(struct context *context, struct string *result, int64_t address, int64_t parts)
{
    builtin_user_symbol(context, result, address, parts);
}

int64_t builtin_user_origin(struct context *context, int64_t address, int64_t part)
{
    const struct user_mapping *mapping = maps_find(context, 0, (uint64_t)address);
    if (!mapping)
        return 0;
    return (int64_t)(part == ORIGIN_ADDRESS ? maps_untagged((uint64_t)address) - mapping->bias
                                            : image_of(mapping)->checksum);
}

/* The controller replaces this. */
__attribute__((weak)) int64_t builtin_visit(struct context *context, int64_t question)
{
    (void)context, (void)question;
    return 0;
}

int64_t builtin_thread_pointer(struct context *context)
{
    uint64_t pointer = platform_thread_pointer(context);
    if (!pointer)
        error_raise(context, FAILURE_ERROR, "this thread has no variables of its own that tscript can find");
    return (int64_t)pointer;
}

int64_t builtin_user_address(struct context *context)
{
    const uint64_t *registers = user_registers(context);
    return registers ? (int64_t)registers[SAVED_PC] : 0;
}

/* Only the kernel runtimes have a probed address in the kernel, and they replace this. */
__attribute__((weak)) int64_t builtin_probe_address(struct context *context);

int64_t builtin_probe_address(struct context *context)
{
    (void)context;
    return 0;
}

void builtin_symbol_here(struct context *context, struct string *result)
{
    int64_t address = context->site ? builtin_user_address(context) : builtin_probe_address(context);
    if (context->site)
        builtin_user_symbol(context, result, address, SHOW_NAME);
    else
        builtin_symbol_name(context, result, address, false);
    if (!result->length && address) {
        add_number(result, "", 'p', (uint64_t)address);
        string_finish(result);
    }
}

int64_t builtin_user_file_bias(struct context *context, int64_t checksum)
{
    uint64_t pid = current_process(context);
    const struct user_layout *layout = pid ? find_layout(pid) : NULL;
    for (uint64_t i = 0; layout && i < smaller(layout->count, MOST_MAPPINGS); i++) {
        const struct user_mapping *mapping = region_at(layout->mappings[i]);
        if (image_of(mapping)->checksum == (uint64_t)checksum)
            return (int64_t)mapping->bias;
    }
    request(pid);
    error_raise(context, FAILURE_ERROR, "this process has not loaded the variable's file");
    return 0;
}
