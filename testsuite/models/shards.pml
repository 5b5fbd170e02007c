/* The switch of epochs, for one worker. Each of HITS hits adds 1 to its shard, while the controller merges MERGES times
 * and then stops. No addition may be lost or counted twice. IN_KERNEL chooses the runtime.
 *
 * It takes two merges for a hit to come back to a shard that the controller has emptied. */

#define EPOCH       0
#define BUSY        1
#define CLAIMED     2
#define CALL_SLOT   3
#define SHARD(side) (4 + ((side) & 1))

#define EPOCH_IDLE     0
#define EPOCH_ENTERING 1
#define EPOCH_FIRST    2

byte added, merged;

#define PLACES         6
#define LARGEST(place) ((place) <= BUSY -> EPOCH_FIRST + MERGES : ((place) <= CALL_SLOT -> 1 : HITS))
#define IS_SOUND       (added == merged)
#include "memory.pml"

/* ---- A hit ---- */

/* Leaves EPOCH_IDLE in `epoch` if the hit is not let in. */
inline hit_enter()
{
    store(ANNOUNCE, BUSY, EPOCH_ENTERING);
    barrier(AFTER_ANNOUNCING);
    load(FIND_EPOCH, EPOCH, epoch);
    if
    :: epoch == EPOCH_IDLE -> store(TURN_BACK, BUSY, EPOCH_IDLE)
    :: else -> store(NAME_EPOCH, BUSY, epoch)
    fi
}

/* What comes before hit_enter() in a process. Leaves the epoch in `epoch` if the bet is won. */
inline place_bet()
{
    store(PLACE_BET, BUSY, bet);
    barrier(AFTER_BETTING);
    load(CHECK_BET, EPOCH, epoch);
    epoch = (epoch == bet -> epoch : EPOCH_IDLE)
}

/* What comes before it in the kernel. A hit that ends several tail calls enters again under the same claim. */
inline claim()
{
    if
    :: hits > 1 && was_let_in ->
        compare_and_swap(TAKE_SLOT, CALL_SLOT, count);
        store(RELEASE_SLOT, CALL_SLOT, 0)
    :: if
        :: hits > 1 -> store(RELEASE_WORKER, CLAIMED, 0)
        :: else
        fi;
        compare_and_swap(CLAIM_WORKER, CLAIMED, count)
    fi
}

active proctype target()
{
    byte hits, bet = EPOCH_ENTERING, epoch, count;
    bit was_let_in;

    atomic {
        begin_thread();
        for (hits : 1 .. HITS) {
            if
            :: IN_KERNEL -> claim()
            :: else -> place_bet()
            fi;
            if
            :: epoch == EPOCH_IDLE -> hit_enter()
            :: else
            fi;
            was_let_in = epoch != EPOCH_IDLE;
            if
            :: was_let_in ->
                bet = (IN_KERNEL -> 0 : epoch);
                load(PLAIN, SHARD(epoch), count);
                store(PLAIN, SHARD(epoch), count + 1);
                added++;
                if
                :: IN_KERNEL -> store(LEAVE, BUSY, EPOCH_IDLE)
                :: else -> store(AGENT_LEAVE, BUSY, EPOCH_IDLE)
                fi
            :: else
            fi;
            epoch = 0;
            count = 0
        }
        if
        :: IN_KERNEL -> store(RELEASE_WORKER, CLAIMED, 0)
        :: else
        fi;
        bet = 0;
        end_thread()
    }
}

/* ---- The controller ---- */

inline publish(new_epoch)
{
    store(PUBLISH_EPOCH, EPOCH, new_epoch);
    barrier(AFTER_PUBLISHING);
    if
    :: IN_KERNEL ->
        load(LOOK_AT_CLAIM, CLAIMED, busy);
        if
        :: busy -> load(AWAIT_ANNOUNCEMENT, BUSY, busy); assume(busy != EPOCH_IDLE)
        :: else
        fi;
        busy = 0
    :: else -> barrier(INTERRUPT_TARGETS)
    fi
}

inline handlers_merge(side)
{
    load(PLAIN, SHARD(side), count);
    store(PLAIN, SHARD(side), 0);
    merged = merged + count;
    count = 0
}

#define is_in_flight (busy == old || busy == EPOCH_ENTERING)

/* Only the last look of wait_for_hit() counts, and a merge's patience may end at any. shards_stop() merges even a hit
 * that has outlasted its own patience or that of a merge, so those runs are left out. */
active proctype controller()
{
    byte old = EPOCH_FIRST, busy, count;
    bit has_lost_patience, stops;

    atomic {
        begin_thread();
        cell[EPOCH] = EPOCH_FIRST;
        do
        :: stops = old == EPOCH_FIRST + MERGES;
            publish((stops -> EPOCH_IDLE : old + 1));
            load(LOOK_AT_BUSY, BUSY, busy);
            if
            :: stops -> break
            :: !stops && (busy == EPOCH_IDLE || (busy != EPOCH_ENTERING && (busy ^ old) & 1)) -> handlers_merge(old)
            :: else
            fi;
            has_lost_patience = has_lost_patience || is_in_flight;
            busy = 0;
            old++
        od;
        assume(busy == EPOCH_IDLE || (!is_in_flight && !has_lost_patience));
        busy = 0;
        has_lost_patience = false;
        handlers_merge(0);
        handlers_merge(1);
        end_thread()
    }
}
