#include "tools/top/history.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Beyond so many in one interval, the actors that come and go within it are added up as one. */
    MOST_PASSERS = 32768
};

void figures_add(struct figures *sum, const struct figures *more)
{
    for (size_t i = 0; i < FIGURES; i++)
        sum->of[i] += more->of[i];
}

bool figures_are_zero(const struct figures *figures)
{
    static const struct figures NONE;
    return memcmp(figures, &NONE, sizeof NONE) == 0;
}

static void free_actor(struct actor *actor)
{
    free((char *)actor->is.name);
    free(actor);
}

static size_t size_of(const struct actor *actor)
{
    return sizeof *actor + strlen(actor->is.name);
}

struct actor *history_add(struct history *history, struct identity identity, bool is_born)
{
    struct actor *actor = arena_new(NULL, struct actor);
    identity.name = arena_text(NULL, identity.name, strlen(identity.name));
    *actor = (struct actor){.is = identity,
                            .first = history->count,
                            .last = SIZE_MAX,
                            .is_born = is_born,
                            .place = history->present.count};
    vector_push(NULL, &history->present, actor);
    history->open.census[identity.kind].present++;
    history->open.census[identity.kind].born += is_born;
    return actor;
}

static void take_out(struct history *history, const struct actor *actor)
{
    struct actor *moved = history->present.items[--history->present.count];
    history->present.items[moved->place = actor->place] = moved;
}

struct actor *history_change(struct history *history, struct actor *actor, struct identity identity)
{
    identity.name = arena_text(NULL, identity.name, strlen(identity.name));
    if (actor->first == history->count) {
        free((char *)actor->is.name);
    } else {
        actor->last = history->count - 1;
        vector_push(NULL, &vector_last(&history->intervals).departed, actor);
        history->open.bytes_before += size_of(actor);
        actor = history->present.items[actor->place] = arena_copy(NULL, actor, sizeof *actor);
        actor->first = history->count;
        actor->last = SIZE_MAX;
        actor->is_born = false;
    }
    actor->is = identity;
    return actor;
}

struct actor *history_others(struct history *history, enum actor_kind kind)
{
    if (!history->others[kind]) {
        history->others[kind] =
            history_add(history, (struct identity){kind, NO_ID, NO_ID, NO_ID, "(others)"}, false);
        history->others[kind]->last = history->count;
        history->open.census[kind].present--;
    }
    return history->others[kind];
}

static uint64_t hash_of(const struct identity *is)
{
    uint64_t hash = ((uint64_t)is->pid << 32 ^ (uint64_t)is->number) * ACTOR_KINDS + is->kind;
    for (const char *next = is->name; *next; next++)
        hash = hash * 1000003 + (unsigned char)*next;
    return hash;
}

/* For an actor that came and went within the open interval: the one that keeps its figures, which may be
 * itself. A file that is opened again and again is kept once. */
static struct actor *heir_of(struct history *history, struct actor *actor)
{
    const struct identity *is = &actor->is;
    uint64_t hash = hash_of(is);
    struct actor *known = number_map_find(&history->passers, hash);
    if (known && known->is.kind == is->kind && known->is.pid == is->pid && known->is.number == is->number &&
        strcmp(known->is.name, is->name) == 0)
        return known;
    if (history->passers.count >= MOST_PASSERS) {
        /* Files are listed under their process. */
        history_others(history, ACTOR_THREAD);
        return history_others(history, is->kind);
    }
    if (!known)
        number_map_add(NULL, &history->passers, hash, actor);
    return actor;
}

void history_end(struct history *history, struct actor *actor)
{
    history->open.census[actor->is.kind].present--;
    history->open.census[actor->is.kind].ended++;
    actor->last = history->count;
    actor->has_ended = true;
    if (actor->first < history->count)
        return;
    struct actor *heir = figures_are_zero(&actor->figures) ? NULL : heir_of(history, actor);
    if (heir == actor)
        return;
    if (heir)
        figures_add(&heir->figures, &actor->figures);
    take_out(history, actor);
    free_actor(actor);
}

void history_drop(struct history *history, struct actor *actor)
{
    history->open.census[actor->is.kind].present--;
    actor->last = history->count;
}

/* Moves the figures, and the actors that have ended, into the open interval, and returns that. */
static struct interval take_interval(struct history *history, int64_t end)
{
    struct interval interval = history->open;
    size_t bytes = sizeof interval;
    for (size_t i = history->present.count; i-- > 0;) {
        struct actor *actor = history->present.items[i];
        if (!figures_are_zero(&actor->figures))
            vector_push(NULL, &interval.deeds, (struct deed){actor, actor->figures});
        actor->figures = (struct figures){0};
        if (actor->last == history->count) {
            take_out(history, actor);
            vector_push(NULL, &interval.departed, actor);
            bytes += size_of(actor);
        }
    }
    interval.end = end;
    bytes += interval.deeds.capacity * sizeof(struct deed);
    history->open =
        (struct interval){.start = end, .cpus = interval.cpus, .bytes_before = interval.bytes_before + bytes};
    for (enum actor_kind kind = 0; kind < ACTOR_KINDS; kind++) {
        history->open.census[kind].present = interval.census[kind].present;
        history->others[kind] = NULL;
    }
    free(history->passers.slots);
    history->passers = (struct number_map){0};
    return interval;
}

void history_close_interval(struct history *history, int64_t end)
{
    vector_push(NULL, &history->intervals, take_interval(history, end));
    history->count++;
}

static void free_interval(struct interval *interval)
{
    vector_each(actor, &interval->departed)
        free_actor(*actor);
    free((void *)interval->departed.items);
    free(interval->deeds.items);
}

void history_restart(struct history *history, int64_t start)
{
    struct interval dropped = take_interval(history, start);
    free_interval(&dropped);
    vector_each(actor, &history->present)
        (*actor)->is_born = false;
}

const struct interval *history_interval(const struct history *history, size_t number)
{
    return &history->intervals.items[number - history->oldest];
}

deed_list history_deeds(struct history *history, struct arena *arena, size_t number, int64_t pid)
{
    deed_list deeds = {0};
    history->mark++;
    vector_each(deed, &history_interval(history, number)->deeds) {
        deed->actor->mark = history->mark;
        vector_push(arena, &deeds, *deed);
    }
    for (size_t later = number; later <= history->count; later++) {
        const actor_list *actors =
            later < history->count ? &history_interval(history, later)->departed : &history->present;
        vector_each(item, actors) {
            struct actor *actor = *item;
            if (actor->first <= number && actor->mark != history->mark &&
                (actor->is.kind == ACTOR_THREAD || actor->is.pid == pid))
                vector_push(arena, &deeds, (struct deed){.actor = actor});
        }
    }
    return deeds;
}

size_t history_bytes_from(const struct history *history, size_t number)
{
    number = number > history->oldest ? number : history->oldest;
    return number < history->count
               ? history->open.bytes_before - history_interval(history, number)->bytes_before
               : 0;
}

/* An eighth goes at a time, as the rest has to move up. */
void history_trim(struct history *history, size_t bytes)
{
    if (history_bytes_from(history, history->oldest) <= bytes)
        return;
    size_t gone = 0;
    while (gone + 1 < history->intervals.count &&
           history_bytes_from(history, history->oldest + gone) > bytes - bytes / 8)
        free_interval(&history->intervals.items[gone++]);
    history->oldest += gone;
    history->intervals.count -= gone;
    memmove(history->intervals.items, history->intervals.items + gone,
            history->intervals.count * sizeof(struct interval));
}

void history_free(struct history *history)
{
    vector_each(interval, &history->intervals)
        free_interval(interval);
    free_interval(&(struct interval){.departed = history->present});
    free(history->intervals.items);
    free(history->passers.slots);
    vector_each(name, &history->counters)
        free((char *)*name);
    free((void *)history->counters.items);
}
