#include "trace/ctf/metadata.h"

#include <ctype.h>
#include <inttypes.h>

#include "arch/arch.h"
#include "support/version.h"
#include "trace/ctf/stream.h"

enum {
    FORMAT_VERSION = 1
};

const char CTF_BEFORE_UUID[] = "/* CTF 1.8 */\n\n"
                               "typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
                               "typealias integer { size = 16; align = 8; signed = false; } := uint16_t;\n"
                               "typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
                               "typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
                               "\ntrace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n\tuuid = \"";
const char CTF_BEFORE_HOST[] =
    "\";\n\tpacket.header := struct {\n\t\tuint32_t magic;\n\t\tuint8_t uuid[16];\n"
    "\t\tuint32_t stream_id;\n\t\tuint64_t stream_instance_id;\n\t};\n};\n\n"
    "env {\n\thostname = ";
const char CTF_BEFORE_OFFSET[] = "};\n\nclock {\n\tname = \"monotonic\";\n\tfreq = 1000000000;\n\toffset = ";
const char CTF_AFTER_OFFSET[] =
    ";\n\tabsolute = true;\n};\n\n"
    "typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := "
    "uint64_clock_monotonic_t;\n\n"
    "stream {\n\tid = 0;\n"
    "\tevent.header := struct {\n\t\tuint16_t id;\n\t\tuint64_clock_monotonic_t timestamp;\n\t};\n"
    "\tpacket.context := struct {\n"
    "\t\tuint64_clock_monotonic_t timestamp_begin;\n\t\tuint64_clock_monotonic_t timestamp_end;\n"
    "\t\tuint64_t content_size;\n\t\tuint64_t packet_size;\n\t\tuint64_t packet_seq_num;\n"
    "\t\tuint64_t events_discarded;\n\t\tuint32_t cpu_id;\n\t};\n";

void ctf_add_literal(struct buffer *text, const char *value)
{
    buffer_add_text(text, "\"");
    for (const unsigned char *next = (const unsigned char *)value; *next; next++) {
        if (*next == '"' || *next == '\\')
            buffer_add_text(text, "\\");
        buffer_append(text, *next < ' ' ? (const unsigned char *)"?" : next, 1);
    }
    buffer_add_text(text, "\"");
}

static void add_quoted(struct buffer *text, const char *value)
{
    ctf_add_literal(text, value);
    buffer_add_text(text, ";\n");
}

/* Readers strip the first underscore, which keeps a name from being taken for a keyword. */
void ctf_add_name(struct buffer *text, const char *name)
{
    buffer_add_text(text, "_");
    for (const char *next = name; *next; next++)
        buffer_append(text, isalnum((unsigned char)*next) ? next : "_", 1);
}

static void add_fields(struct buffer *text, const char *scope, const struct field *fields, size_t count)
{
    buffer_printf(text, "\t%s := struct {\n", scope);
    for (const struct field *field = fields; field < fields + count; field++) {
        if (field->kind == FIELD_ENCODED) {
            buffer_add_text(text, field->declaration);
            continue;
        }
        if (field->kind == FIELD_STRING)
            buffer_add_text(text, "\t\tstring ");
        else if (field->kind == FIELD_FLOAT)
            buffer_add_text(text, "\t\t" CTF_DOUBLE " ");
        else
            buffer_printf(text, "\t\tinteger { size = %d; align = 8; signed = %d; base = %d; } ",
                          8 * field->size, field->kind == FIELD_SIGNED, field->is_hex ? 16 : 10);
        ctf_add_name(text, field->name);
        buffer_add_text(text, ";\n");
    }
    buffer_add_text(text, "\t};\n");
}

/* Trace Compass picks the names of kernel events by the tracer's name and version. */
static void add_preamble(struct buffer *text, const struct event_source *source, enum domain domain,
                         const uint8_t *uuid)
{
    buffer_add_text(text, CTF_BEFORE_UUID);
    for (int i = 0; i < UUID_BYTES; i++)
        buffer_printf(text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    buffer_add_text(text, CTF_BEFORE_HOST);
    add_quoted(text, source->host);
    buffer_add_text(text, "\tsysname = \"Linux\";\n\tkernel_release = ");
    add_quoted(text, source->release);
    buffer_printf(text,
                  "\tdomain = \"%s\";\n\ttracer_name = \"%s\";\n\ttracer_major = 2;\n\ttracer_minor = 11;\n"
                  "\ttracer_patchlevel = 0;\n\ttscript_version = \"%s\";\n\ttscript_format = %d;\n",
                  domain == DOMAIN_KERNEL ? "kernel" : "ust",
                  domain == DOMAIN_KERNEL ? "lttng-modules" : "lttng-ust", TSCRIPT_VERSION, FORMAT_VERSION);
    if (source->machine)
        buffer_printf(text, "\ttscript_machine = \"%s\";\n", source->machine->name);
    if (source->target)
        buffer_printf(text, "\ttscript_target = %" PRId64 ";\n", source->target);
    if (source->is_target_only)
        buffer_add_text(text, "\ttscript_scope = \"target\";\n");
    buffer_printf(text, "%s%" PRId64 "%s", CTF_BEFORE_OFFSET, source->clock_offset, CTF_AFTER_OFFSET);
}

void ctf_describe(struct buffer *text, const struct event_source *source, enum domain domain,
                  const uint8_t *uuid)
{
    const struct event_type *any = NULL;
    vector_each(type, &source->types)
        any = (*type)->domain == domain ? *type : any;
    if (!any && !source->expects[domain])
        return;
    add_preamble(text, source, domain, uuid);
    if (any && any->context_count)
        add_fields(text, "event.context", any->fields.items, any->context_count);
    buffer_add_text(text, "};\n");
    vector_each(item, &source->types) {
        const struct event_type *type = *item;
        if (type->domain != domain || type->number >= CTF_MAX_TYPES)
            continue;
        buffer_printf(text, "\nevent {\n\tid = %zu;\n\tstream_id = 0;\n\tname = ", type->number);
        add_quoted(text, type->name);
        buffer_add_text(text, type->attributes ? type->attributes : "");
        add_fields(text, "fields", type->fields.items + type->context_count,
                   type->fields.count - type->context_count);
        buffer_add_text(text, "};\n");
    }
}
