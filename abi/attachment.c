#include "abi/attachment.h"

#include "abi/provided.h"

#include "abi/bundle.h"
#include "abi/kernel.h"

static bool code_order(struct codec *codec, struct attachment *attachment)
{
    code_signed(codec, &attachment->order);
    return true;
}

/* The controller adds a period and its jitter to the time. */
static bool code_timer(struct codec *codec, struct attachment *attachment)
{
    struct timer_payload *timer = &attachment->timer;
    code_signed(codec, &timer->period);
    code_signed(codec, &timer->jitter);
    return timer->period > 0 && timer->period < INT64_MAX / 4 && timer->jitter >= 0 &&
           timer->jitter <= timer->period;
}

static bool code_channel(struct codec *codec, struct attachment *attachment)
{
    code_number(codec, &attachment->channel.way);
    code_text(codec, &attachment->channel.file);
    return attachment->channel.way < CHANNEL_WAYS;
}

static bool code_process(struct codec *codec, struct attachment *attachment)
{
    code_number(codec, &attachment->process.event);
    code_text(codec, &attachment->process.program);
    return true;
}

static bool code_visit(struct codec *codec, struct attachment *attachment)
{
    struct visit_payload *visit = &attachment->visit;
    code_number(codec, &visit->threads);
    code_signed(codec, &visit->period);
    return visit->threads < VISIT_CHOICES && visit->period > 0 && visit->period < INT64_MAX / 4;
}

static bool code_recorded(struct codec *codec, struct attachment *attachment)
{
    code_number(codec, &attachment->recorded.events);
    code_number(codec, &attachment->recorded.type);
    return true;
}

static void code_pattern(struct codec *codec, struct marker_pattern *pattern)
{
    code_text(codec, &pattern->provider);
    code_text(codec, &pattern->name);
}

static void code_named_field(struct codec *codec, struct named_field *field)
{
    code_text(codec, &field->name);
    code_number(codec, &field->place);
    codec->damaged |= field->place >= PROVIDED_MOST_FIELDS;
}

static void code_provided_rule(struct codec *codec, struct provided_rule *rule)
{
    code_text(codec, &rule->pattern);
    code_list(codec, &rule->excluded, code_text);
    code_number(codec, &rule->least_level);
    code_number(codec, &rule->most_level);
    code_number(codec, &rule->kept);
    code_number(codec, &rule->added);
}

static bool code_marker(struct codec *codec, struct attachment *attachment)
{
    struct marker_payload *marker = &attachment->marker;
    code_pattern(codec, &marker->pattern);
    code_text(codec, &marker->file);
    code_text(codec, &marker->library);
    code_list(codec, &marker->preferred, code_pattern);
    code_number(codec, &marker->sorts);
    code_list(codec, &marker->fields, code_named_field);
    code_list(codec, &marker->rules, code_provided_rule);
    return marker->sorts <= MARKERS_PROVIDED;
}

static void code_site(struct codec *codec, struct code_site *site)
{
    code_number(codec, &site->address);
    code_number(codec, &site->turn);
    code_text(codec, &site->name);
    code_text(codec, &site->point);
    code_text(codec, &site->operands);
}

static bool code_user_code(struct codec *codec, struct attachment *attachment)
{
    struct user_code_payload *code = &attachment->code;
    code_text(codec, &code->file);
    code_text(codec, &code->library);
    code_number(codec, &code->checksum);
    code_number(codec, &code->wants_point);
    code_list(codec, &code->sites, code_site);
    code_list(codec, &code->callees, code_text);
    return true;
}

static bool code_tracepoint(struct codec *codec, struct attachment *attachment)
{
    code_text(codec, &attachment->tracepoint);
    return true;
}

static bool code_function(struct codec *codec, struct attachment *attachment)
{
    struct function_payload *function = &attachment->function;
    code_text(codec, &function->module);
    code_text(codec, &function->name);
    code_number(codec, &function->btf_id);
    code_number(codec, &function->most_calls);
    code_number(codec, &function->is_placed);
    code_number(codec, &function->offset);
    code_bytes(codec, &function->build_id);
    return true;
}

static bool code_perf(struct codec *codec, struct attachment *attachment)
{
    struct perf_payload *perf = &attachment->perf;
    code_number(codec, &perf->type);
    code_number(codec, &perf->config);
    code_number(codec, &perf->period);
    code_number(codec, &perf->is_frequency);
    code_number(codec, &perf->breakpoint_type);
    code_number(codec, &perf->breakpoint_address);
    code_number(codec, &perf->breakpoint_length);
    code_text(codec, &perf->breakpoint_symbol);
    code_number(codec, &perf->of_target);
    code_number(codec, &perf->counter);
    return perf->counter <= MAX_COUNTERS;
}

static bool code_netfilter(struct codec *codec, struct attachment *attachment)
{
    code_number(codec, &attachment->netfilter.family);
    code_number(codec, &attachment->netfilter.hook);
    code_number(codec, &attachment->netfilter.priority);
    return true;
}

static const struct probe_traits TRAITS[PROBE_KINDS] = {
    [PROBE_NEVER] = {RUNS_ALONE},
    [PROBE_BEGIN] = {RUNS_ALONE, .code = code_order},
    [PROBE_END] = {RUNS_ALONE, .code = code_order},
    [PROBE_ERROR] = {RUNS_ALONE, .code = code_order},
    [PROBE_TIMER] = {RUNS_BESIDE, .code = code_timer},
    [PROBE_CHANNEL] = {RUNS_BESIDE, .code = code_channel},
    [PROBE_PROCESS] = {RUNS_BESIDE, .follows_processes = true, .code = code_process},
    [PROBE_VISIT] = {RUNS_ALONE, .code = code_visit},
    [PROBE_RECORDED] = {RUNS_ALONE, .code = code_recorded},
    [PROBE_MARKER] = {RUNS_IN_PROGRAM, .follows_processes = true, .needed_to_name_site = NEEDS_USER_SYMBOLS,
                      .bpf_ways = {"uprobe"}, .code = code_marker},
    [PROBE_USER_CODE] = {RUNS_IN_PROGRAM, .follows_processes = true, .bpf_ways = {"uprobe"},
                         .code = code_user_code},
    [PROBE_TRACEPOINT] = {RUNS_IN_KERNEL, .bpf_ways = {"tracepoint"}, .code = code_tracepoint},
    [PROBE_FUNCTION] = {RUNS_IN_KERNEL, .bpf_ways = {"fentry", "kprobe"}, .code = code_function},
    [PROBE_RETURN] = {RUNS_IN_KERNEL, .bpf_ways = {"fentry", "kprobe"}, .code = code_function},
    [PROBE_PERF] = {RUNS_IN_KERNEL, .needed_to_name_site = NEEDS_KERNEL_SYMBOLS, .bpf_ways = {"sample"},
                    .code = code_perf},
    [PROBE_TRACE_RECORD] = {RUNS_IN_KERNEL, .bpf_ways = {"record"}, .code = code_tracepoint},
    [PROBE_NETFILTER] = {RUNS_IN_KERNEL, .code = code_netfilter},
};

const struct probe_traits *probe_traits(enum probe_kind kind)
{
    return &TRAITS[kind];
}

bool probe_kind_is_event(enum probe_kind kind)
{
    return TRAITS[kind].place == RUNS_IN_PROGRAM || TRAITS[kind].place == RUNS_IN_KERNEL;
}

bool probe_kind_is_in_process(enum probe_kind kind)
{
    return TRAITS[kind].follows_processes;
}

bool probe_kind_is_in_program(enum probe_kind kind)
{
    return TRAITS[kind].place == RUNS_IN_PROGRAM;
}

const char *attachment_program_file(const struct attachment *attachment)
{
    if (attachment->kind == PROBE_MARKER)
        return attachment->marker.file;
    return attachment->kind == PROBE_USER_CODE ? attachment->code.file : NULL;
}

void attachment_code(struct codec *codec, struct attachment *attachment)
{
    code_number(codec, &attachment->kind);
    code_number(codec, &attachment->operands);
    if (attachment->kind >= PROBE_KINDS ||
        (TRAITS[attachment->kind].code && !TRAITS[attachment->kind].code(codec, attachment)))
        codec->damaged = true;
}
