// Helper threads. The caller does whatever they do not, so a busy machine only slows it down.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "kernel.h"

#define MOST_THREADS 8
// Longer than the pause between two operations, which a wake-up is not.
#define SPIN_NANOSECONDS 50000
// A caller that left this recently is taken to be on its core still, and about to come back.
#define RETURN_NANOSECONDS 350000

// Each thread starts on a run of tasks of its own, so that it reads its weights in order.
typedef struct {
    _Alignas(64) _Atomic uint64_t range;  // The end in the upper half, the next task in the lower.
    atomic_uint round;
    atomic_int asleep;
    sem_t wake;
    Threads *threads;
    pthread_t helper;
} Share;

struct Threads {
    Share shares[MOST_THREADS];
    _Alignas(64) atomic_int unfinished;
    _Alignas(64) atomic_int closed;
    int count;
    const Call *call;
    Task *task;
};

// The backbone waits on memory and the decoder on arithmetic, so they do best side by side.
// Programs that run at the same time divide the cores between them.
static atomic_int callers;
static _Atomic uint64_t last_left_at;
static _Atomic pthread_t last_to_leave;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

void enter(void) {
    if (pthread_equal(last_to_leave, pthread_self())) last_left_at = 0;
    callers++;
}

void leave(void) {
    last_to_leave = pthread_self();
    last_left_at = now();
    callers--;
}

static void work(Threads *threads, int own) {
    int done = 0;
    for (int i = 0; i < threads->count; i++) {
        _Atomic uint64_t *range = &threads->shares[(own + i) % threads->count].range;
        uint64_t seen = atomic_load(range);
        while ((uint32_t)seen < seen >> 32)
            if (atomic_compare_exchange_weak(range, &seen, seen + 1)) {
                threads->task(threads->call, (uint32_t)seen++);
                done++;
            }
    }
    if (done) atomic_fetch_sub(&threads->unfinished, done);
}

static void *help(void *argument) {
    Share *share = argument;
    for (unsigned seen = 0;;) {
        uint64_t idle_since = now();
        while (share->round == seen && now() - idle_since < SPIN_NANOSECONDS) relax();
        if (share->round == seen) {
            share->asleep = 1;
            // Whoever clears `asleep` owes the wake-up, or else needs none.
            if (share->round == seen || !atomic_exchange(&share->asleep, 0))
                while (sem_wait(&share->wake)) continue;
        }
        seen = share->round;
        if (share->threads->closed) return NULL;
        work(share->threads, share - share->threads->shares);
    }
}

static void call_on(Share *share) {
    share->round++;
    if (share->asleep && atomic_exchange(&share->asleep, 0)) sem_post(&share->wake);
}

void spread(const Call *call, Task *task, int count) {
    Threads *threads = call->threads;
    int rivals = callers + (now() - last_left_at < RETURN_NANOSECONDS);
    int used = least(count, threads->count / rivals);
    if (used < 2) {
        for (int index = 0; index < count; index++) task(call, index);
        return;
    }
    threads->call = call;
    threads->task = task;
    threads->unfinished = count;
    for (int i = 0; i < used; i++) {
        uint64_t first = count * i / used, end = count * (i + 1) / used;
        threads->shares[i].range = end << 32 | first;
        if (i) call_on(&threads->shares[i]);
    }
    work(threads, 0);
    for (uint64_t since = now(); threads->unfinished; relax())
        if (now() - since > 4 * SPIN_NANOSECONDS) sched_yield();  // A helper has lost its core.
}

// NULL if there is no memory. A helper that cannot be started is done without.
EXPORT Threads *open_threads(int count) {
    Threads *threads = aligned_alloc(64, sizeof(Threads));
    if (!threads) return NULL;
    memset(threads, 0, sizeof(Threads));
    sigset_t every_signal, before;
    sigfillset(&every_signal);
    pthread_sigmask(SIG_BLOCK, &every_signal, &before);
    for (threads->count = 1; threads->count < least(count, MOST_THREADS); threads->count++) {
        Share *share = &threads->shares[threads->count];
        share->threads = threads;
        sem_init(&share->wake, 0, 0);
        if (pthread_create(&share->helper, NULL, help, share)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return threads;
}

EXPORT void close_threads(Threads *threads) {
    threads->closed = 1;
    for (int i = 1; i < threads->count; i++) {
        call_on(&threads->shares[i]);
        pthread_join(threads->shares[i].helper, NULL);
    }
    free(threads);
}
