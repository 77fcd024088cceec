/* fuzz_text.c: the libFuzzer target for the parsers of /proc and cgroup files, and of the patcher's reply. */
#include "check.h"
#include "prove/patcher_client.h"
#include "render/dashboard/dashboard.h"
#include "render/system.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
FILE *open_next_piece(const char *path, const char *mode) __asm__("__wrap_fopen");
FILE *real_fopen(const char *path, const char *mode) __asm__("__real_fopen");

static hs_slice input;
static size_t offset;

/* Replaces fopen. Form feeds cut the input into pieces, and each file that is opened holds the next piece,
 * starting over after the last. An empty piece is a missing file. */
FILE *open_next_piece(const char *path, const char *mode) {
    if (!input.at) /* Between inputs, the caller is libFuzzer itself. */
        return real_fopen(path, mode);
    const char *start = input.at + offset, *end = memchr(start, '\f', input.len - offset);
    size_t len = end ? (size_t)(end - start) : input.len - offset;
    offset = end ? offset + len + 1 : 0;
    return len ? fmemopen((void *)start, len, mode) : NULL;
}

static void read_machine(hs_machine *machine, hs_processes *processes) {
    CHECK(hs_machine_read(machine));
    CHECK(machine->cgroup.quota_millicores > 0 || machine->cgroup.quota_millicores == HS_UNKNOWN);
    CHECK(machine->cgroup.memory_limit_bytes > 0 || machine->cgroup.memory_limit_bytes == HS_UNKNOWN);
    hs_process process;
    for (int pid = 1; pid <= 3; pid++)
        CHECK(!hs_process_read(pid, &process) || hs_vec_push(processes, process));
}

static void parse_proc_files(void) {
    hs_system system = {0};
    hs_snapshot *s = &system.snapshot;
    hs_text out = {0};
    hs_identity_read(&s->identity);
    read_machine(&s->earlier_machine, &s->earlier_processes);
    read_machine(&s->machine, &s->processes);
    hs_system_json(&system, &out);
    hs_terminal terminal = {.out = &out, .width = 60};
    hs_system_text(&system, &terminal);
    hs_dashboard_render(&(hs_dashboard){.snapshot = s, .job_pid = 1, .rows = 40}, &terminal);
    CHECK(!out.failed && !memchr(out.at, '\033', out.len));
    hs_text_free(&out);
    hs_snapshot_close(s);
}

static void parse_patcher_reply(void) {
    hs_strings strings = {0};
    hs_text reply = {0};
    hs_proposal proposals[2] = {0};
    hs_error err;
    hs_text_append(&reply, input);
    CHECK(hs_patcher_parse_proposals(&(hs_patcher){.strings = &strings}, &reply, proposals,
                                     HS_COUNT(proposals), &err) != HS_ERR_MEMORY);
    for (const hs_proposal *proposal = proposals; proposal < proposals + HS_COUNT(proposals); proposal++)
        for (size_t i = 0; i < proposal->primary.len; i++)
            CHECK(proposal->primary.at[i].patches && strlen(proposal->primary.at[i].title) <= input.len);
    hs_change change;
    hs_status status = hs_patcher_parse_change(&(hs_patcher){.strings = &strings}, &reply, &change, &err);
    CHECK(status != HS_ERR_MEMORY);
    if (status == HS_OK) {
        CHECK(strlen(change.diff) <= input.len && !change.arguments.at[change.arguments.len]);
        for (size_t i = 0; i < change.environment.len; i++)
            CHECK(strlen(change.environment.at[i]) <= input.len);
    }
    hs_text_free(&reply);
    hs_strings_free(&strings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = (hs_slice){(const char *)data, size};
    offset = 0;
    parse_proc_files();
    parse_patcher_reply();
    input.at = NULL;
    return 0;
}
