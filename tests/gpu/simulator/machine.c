#include "machine.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NEIGHBOURS_FREE_BYTES (100 * MIB)

void machine_die(const char *reason) {
    fprintf(stderr, "simulated GPU: %s\n", reason);
    abort();
}

void *machine_allocate(uint64_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        machine_die("out of memory");
    return memory;
}

machine_state *machine(void) {
    static machine_state *state;
    if (state)
        return state;
    const char *path = getenv("SIMULATED_GPU_STATE");
    if (!path)
        return state = machine_allocate(sizeof *state);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof *state) != 0)
        machine_die("cannot open $SIMULATED_GPU_STATE");
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (state == MAP_FAILED)
        machine_die("cannot map $SIMULATED_GPU_STATE");
    close(file);
    return state;
}

int64_t machine_setting(const char *name, int64_t otherwise) {
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

int64_t machine_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t machine_card_bytes(void) {
    return machine_setting("SIMULATED_GPU_MIB", 80 * GIB / MIB) * MIB;
}

bool machine_is_alive(const card_user *user) {
    return user->pid && kill(user->pid, 0) == 0;
}

int64_t machine_used_bytes(int card) {
    int64_t bytes = card == NEIGHBOURS_CARD ? machine_card_bytes() - NEIGHBOURS_FREE_BYTES : 0;
    for (int i = 0; i < MAX_USERS; i++)
        if (machine_is_alive(&machine()->users[card][i]))
            bytes += machine()->users[card][i].used_bytes;
    return bytes;
}

/* This process's entry for the card. At first it takes a free one, or that of a process that has ended. */
static card_user *own_entry(int card) {
    int pid = getpid();
    card_user *users = machine()->users[card];
    for (int i = 0; i < MAX_USERS; i++)
        if (users[i].pid == pid)
            return &users[i];
    for (int i = 0; i < MAX_USERS; i++) {
        int owner = users[i].pid;
        if (!machine_is_alive(&users[i]) && atomic_compare_exchange_strong(&users[i].pid, &owner, pid)) {
            users[i].used_bytes = 0;
            return &users[i];
        }
    }
    machine_die("too many processes use one card");
}

void machine_add_used_bytes(int card, int64_t bytes) {
    own_entry(card)->used_bytes += bytes;
}

void machine_card_uuid(int card, unsigned char uuid[16]) {
    for (int i = 0; i < 16; i++)
        uuid[i] = (unsigned char)(0x95 + 37 * i + card);
}
