/* One worker's ring. Hits write RECORDS records of one word, while the controller makes PASSES passes. The ring starts
 * with one word, and when it is full one of two words may replace it. The controller must read each record as it was
 * written.
 *
 * A record holds its position plus 1. A hit that drops its record only loads, so here each finds room. */

#define HEAD 0
#define TAIL 1
#define RING 2 /* 0 for the small one, and 1 for the large */

#define ring_words(ring)          (1 + (ring))
#define ring_word(ring, position) (3 + (ring) + (position) % ring_words(ring))

#define PLACES         6
#define LARGEST(place) ((place) == RING -> 1 : RECORDS)
#define IS_SOUND       !has_misread
#include "memory.pml"

/* What only the worker writes, it has in variables: it could load no other value. */
inline replace_ring()
{
    load(TAIL_FOR_COPY, TAIL, tail);
    if
    :: tail < head -> store(PLAIN, ring_word(1, head - 1), head)
    :: else
    fi;
    store(PUBLISH_RING, RING, 1);
    ring = 1
}

active proctype target()
{
    byte head, tail, ring;

    atomic {
        begin_thread();
        do
        :: head < RECORDS ->
            load(LOOK_FOR_ROOM, TAIL, tail);
            if
            :: head - tail >= ring_words(ring) -> assume(ring == 0); replace_ring()
            :: else ->
                store(PLAIN, ring_word(ring, head), head + 1);
                head++;
                store(PUBLISH_HEAD, HEAD, head)
            fi;
            tail = 0
        :: else -> break
        od;
        end_thread()
    }
}

/* A pass may end before the head, at a record whose number is beyond its horizon. */
active proctype controller()
{
    byte pass, head, tail, ring;

    atomic {
        begin_thread();
        for (pass : 1 .. PASSES) {
            load(FIND_TAIL, TAIL, tail);
            load(FIND_HEAD, HEAD, head);
            load(FIND_RING, RING, ring);
            /* find_readers() would take this ring to be written over, and drop its records. */
            has_misread = has_misread || head < tail || head - tail > ring_words(ring);
            do
            :: tail < head ->
                check(ring_word(ring, tail), tail + 1);
                tail++;
                if
                :: store(GIVE_ROOM_EARLY, TAIL, tail)
                :: skip
                fi;
                if
                :: tail < head
                :: store(GIVE_ROOM, TAIL, tail); break
                fi
            :: else -> break
            od;
            head = 0;
            tail = 0;
            ring = 0
        }
        end_thread()
    }
}
