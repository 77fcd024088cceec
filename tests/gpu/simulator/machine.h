/* machine.h: the simulated machine's three cards, and what its processes share: who uses each card, and how
 * far each rank has come in its collectives. Card 0 is a neighbour's, and is full and hot.
 *
 * The shared state is the file that $SIMULATED_GPU_STATE names. Without it, each process has its own. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define US ((int64_t)1000)
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CARD_NAME "Simulated H100"

enum { CARDS = 3, NEIGHBOURS_CARD = 0, MAX_USERS = 64, MAX_COMMUNICATORS = 16, MAX_RANKS = 8 };

/* One process on one card. */
typedef struct {
    _Atomic int pid; /* 0 for a free entry. */
    _Atomic int64_t used_bytes;
} card_user;

typedef struct {
    _Atomic int64_t calls;       /* How many collectives the rank has called. */
    _Atomic int64_t start_ns[2]; /* When its latest two kernels start, by the parity of their number. */
} rank_progress;

typedef struct {
    card_user users[CARDS][MAX_USERS];
    _Atomic int64_t busy_ns[CARDS]; /* The length of all kernels so far. */
    _Atomic int communicators;
    rank_progress ranks[MAX_COMMUNICATORS][MAX_RANKS];
} machine_state;

machine_state *machine(void);
/* The value of a numeric environment variable. */
int64_t machine_setting(const char *name, int64_t otherwise);
int64_t machine_now_ns(void);

/* $SIMULATED_GPU_MIB, or 80 GiB. */
int64_t machine_card_bytes(void);
/* What the neighbour and all living processes hold. */
int64_t machine_used_bytes(int card);
/* Changes what this process holds. */
void machine_add_used_bytes(int card, int64_t bytes);
bool machine_is_alive(const card_user *user);
void machine_card_uuid(int card, unsigned char uuid[16]);

/* Ends the process. The simulator does not go on without memory, or past one of its limits. */
_Noreturn void machine_die(const char *reason);
/* Returns zeroed memory. */
void *machine_allocate(uint64_t bytes);
