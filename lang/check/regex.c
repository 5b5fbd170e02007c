/* A recursive-descent parser that emits steps as it goes. Until the end, jumps are relative, so that a run of
 * steps can be copied for a repetition or moved to make room for a split. */
#include "lang/check/regex.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/vector.h"

enum {
    UNBOUNDED = -1
};

struct byte_set {
    uint8_t bits[REGEX_SET_BYTES];
};

struct step {
    enum regex_opcode opcode;
    int a, b;
};

struct compiler {
    struct arena *arena;
    const char *next;
    const char *complaint;
    VECTOR(struct step) steps;
    VECTOR(struct byte_set) sets;
    int group_count;
};

static void complain(struct compiler *compiler, const char *complaint)
{
    if (!compiler->complaint)
        compiler->complaint = complaint;
    compiler->next = "";
}

static bool accept(struct compiler *compiler, char wanted)
{
    bool found = *compiler->next == wanted;
    compiler->next += found;
    return found;
}

static int here(const struct compiler *compiler)
{
    return (int)compiler->steps.count;
}

static void emit(struct compiler *compiler, enum regex_opcode opcode, int a, int b)
{
    if (here(compiler) >= REGEX_MAX_STEPS)
        complain(compiler, "it is too large: the limit is 4,000 steps, with repetitions written out");
    vector_push(compiler->arena, &compiler->steps, (struct step){opcode, a, b});
}

static void emit_set(struct compiler *compiler, struct byte_set set, bool negated)
{
    for (size_t i = 0; negated && i < sizeof set.bits; i++)
        set.bits[i] ^= UINT8_MAX;
    emit(compiler, REGEX_SET, (int)compiler->sets.count, 0);
    vector_push(compiler->arena, &compiler->sets, set);
}

static void set_add(struct byte_set *set, int byte)
{
    set->bits[byte / 8] |= (uint8_t)(1 << byte % 8);
}

static void named_class(struct compiler *compiler, struct byte_set *set)
{
    static const struct {
        const char *name;
        int (*test)(int byte);
    } CLASSES[] = {{"[:alpha:]", isalpha}, {"[:digit:]", isdigit}, {"[:alnum:]", isalnum},
                   {"[:upper:]", isupper}, {"[:lower:]", islower}, {"[:space:]", isspace},
                   {"[:blank:]", isblank}, {"[:punct:]", ispunct}, {"[:print:]", isprint},
                   {"[:graph:]", isgraph}, {"[:cntrl:]", iscntrl}, {"[:xdigit:]", isxdigit}};
    for (size_t i = 0; i < COUNT_OF(CLASSES); i++) {
        if (strncmp(compiler->next, CLASSES[i].name, strlen(CLASSES[i].name)) != 0)
            continue;
        compiler->next += strlen(CLASSES[i].name);
        for (int byte = 0; byte < 128; byte++)
            if (CLASSES[i].test(byte))
                set_add(set, byte);
        return;
    }
    complain(compiler, "it names an unknown character class");
}

static int literal_byte(struct compiler *compiler)
{
    static const char LETTERS[] = "afnrtv";
    bool escaped = accept(compiler, '\\');
    char byte = *compiler->next;
    if (!byte) {
        complain(compiler, escaped ? "it ends in a backslash" : "a '[' is not closed");
        return 0;
    }
    compiler->next++;
    const char *letter = escaped ? strchr(LETTERS, byte) : NULL;
    return (unsigned char)(letter ? "\a\f\n\r\t\v"[letter - LETTERS] : byte);
}

static void bracket(struct compiler *compiler)
{
    struct byte_set set = {0};
    bool negated = accept(compiler, '^');
    do {
        if (strncmp(compiler->next, "[:", 2) == 0) {
            named_class(compiler, &set);
            continue;
        }
        int low = literal_byte(compiler);
        int high = low;
        if (compiler->next[0] == '-' && compiler->next[1] != ']' && accept(compiler, '-'))
            high = literal_byte(compiler);
        if (high < low)
            complain(compiler, "a range runs backwards");
        for (; low <= high; low++)
            set_add(&set, low);
    } while (!compiler->complaint && !accept(compiler, ']'));
    emit_set(compiler, set, negated);
}

static void alternatives(struct compiler *compiler);

static void group(struct compiler *compiler)
{
    int number = compiler->group_count++;
    if (number >= REGEX_MAX_GROUPS)
        complain(compiler, "it has more than 31 groups");
    emit(compiler, REGEX_SAVE, 2 * number, 0);
    alternatives(compiler);
    emit(compiler, REGEX_SAVE, 2 * number + 1, 0);
}

static void atom(struct compiler *compiler)
{
    if (accept(compiler, '(')) {
        group(compiler);
        if (!accept(compiler, ')'))
            complain(compiler, "a '(' is not closed");
    } else if (accept(compiler, '[')) {
        bracket(compiler);
    } else if (accept(compiler, '.')) {
        emit_set(compiler, (struct byte_set){0}, true);
    } else if (accept(compiler, '^')) {
        emit(compiler, REGEX_START, 0, 0);
    } else if (accept(compiler, '$')) {
        emit(compiler, REGEX_END, 0, 0);
    } else if (strchr("*+?{", *compiler->next)) {
        complain(compiler, "a repetition has nothing before it");
    } else {
        emit(compiler, REGEX_BYTE, literal_byte(compiler), 0);
    }
}

/* Removes the steps from `start` on, and returns them. */
static struct step *cut(struct compiler *compiler, int start, int *length)
{
    *length = here(compiler) - start;
    compiler->steps.count = (size_t)start;
    return arena_copy(compiler->arena, compiler->steps.items + start, (size_t)*length * sizeof(struct step));
}

static void paste(struct compiler *compiler, const struct step *steps, int length)
{
    for (int i = 0; i < length && !compiler->complaint; i++)
        emit(compiler, steps[i].opcode, steps[i].a, steps[i].b);
}

static void repeat(struct compiler *compiler, int start, int least, int most)
{
    int length;
    const struct step *body = cut(compiler, start, &length);
    for (int i = 0; i < least && !compiler->complaint; i++)
        paste(compiler, body, length);
    for (int i = least; i < (most == UNBOUNDED ? 1 : most) && !compiler->complaint; i++) {
        emit(compiler, REGEX_SPLIT, 1, length + 1 + (most == UNBOUNDED));
        paste(compiler, body, length);
    }
    if (most == UNBOUNDED)
        emit(compiler, REGEX_SPLIT, -length, 1);
}

static int count(struct compiler *compiler, int otherwise)
{
    if (!isdigit((unsigned char)*compiler->next))
        return otherwise;
    char *end;
    long value = strtol(compiler->next, &end, 10);
    compiler->next = end;
    return value > REGEX_MAX_STEPS ? REGEX_MAX_STEPS : (int)value;
}

static void piece(struct compiler *compiler)
{
    int start = here(compiler);
    atom(compiler);
    for (;;) {
        if (accept(compiler, '*')) {
            repeat(compiler, start, 0, UNBOUNDED);
        } else if (accept(compiler, '+')) {
            repeat(compiler, start, 1, UNBOUNDED);
        } else if (accept(compiler, '?')) {
            repeat(compiler, start, 0, 1);
        } else if (accept(compiler, '{')) {
            int least = count(compiler, 0);
            int most = accept(compiler, ',') ? count(compiler, UNBOUNDED) : least;
            if (!accept(compiler, '}') || (most != UNBOUNDED && most < least))
                complain(compiler, "a count must look like {2}, {2,} or {2,5}");
            repeat(compiler, start, least, most);
        } else {
            return;
        }
    }
}

static void branch(struct compiler *compiler)
{
    while (*compiler->next && *compiler->next != '|' && *compiler->next != ')')
        piece(compiler);
}

static void alternatives(struct compiler *compiler)
{
    int start = here(compiler);
    branch(compiler);
    while (accept(compiler, '|')) {
        int length;
        const struct step *earlier = cut(compiler, start, &length);
        emit(compiler, REGEX_SPLIT, 1, length + 2);
        paste(compiler, earlier, length);
        int jump = here(compiler);
        emit(compiler, REGEX_JUMP, 0, 0);
        branch(compiler);
        compiler->steps.items[jump].a = here(compiler) - jump;
    }
}

const struct regex *regex_compile(struct arena *arena, const char *pattern, const char **complaint)
{
    struct compiler compiler = {.arena = arena, .next = pattern};
    group(&compiler);
    if (*compiler.next)
        complain(&compiler, "a ')' has no '(' before it");
    emit(&compiler, REGEX_MATCH, 0, 0);
    if (compiler.sets.count > REGEX_MAX_STEPS)
        complain(&compiler, "it has too many bracket expressions");
    *complaint = compiler.complaint;
    if (compiler.complaint)
        return NULL;

    struct regex head = {(uint16_t)here(&compiler), (uint16_t)compiler.sets.count,
                         (uint16_t)compiler.group_count, 0};
    struct regex *regex = arena_alloc(arena, regex_size(&head));
    *regex = head;
    for (int i = 0; i < head.step_count; i++) {
        struct step step = compiler.steps.items[i];
        int base = step.opcode == REGEX_SPLIT || step.opcode == REGEX_JUMP ? i : 0;
        regex->steps[i] = (struct regex_step){(uint16_t)step.opcode, (uint16_t)(base + step.a),
                                              (uint16_t)(base + step.b), 0};
    }
    if (compiler.sets.count)
        memcpy(&regex->steps[head.step_count], compiler.sets.items,
               compiler.sets.count * sizeof(struct byte_set));
    return regex;
}
