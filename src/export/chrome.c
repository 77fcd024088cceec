/* Turns timeline tracks into Chrome trace events. The CPU and each GPU of a rank become one process each, and
 * each track becomes a thread. */
#include "export/chrome.h"

#include "analyze/attribution.h"
#include "base/units.h"
#include "export/frame_label.h"
#include "format/json_writer.h"
#include "query/timeline.h"

#include <inttypes.h>

/* Perfetto drops events with negative times, and a later rank may have started before the first one. So with
 * several ranks, time 0 is put this long before the first rank's start. */
#define HEADROOM_NS (3600 * HS_SECOND)
enum { PIDS_PER_RANK = 2000 };

typedef struct {
    hs_chrome *chrome;
    const hs_analysis *a;
    int64_t base_ns;
    hs_text text; /* The event being written. */
    hs_text name; /* Scratch space for a label. */
    hs_json_writer w;
    bool *flow_pending; /* For each host event: it launched GPU work, and its flow arrow has no end yet. */
} rank_writer;

static int64_t pid_of(const rank_writer *r, int device) {
    return r->chrome->ranks * PIDS_PER_RANK + device + 2;
}

static hs_json_writer *begin_event(rank_writer *r, const char *phase, const char *name, int device,
                                   int64_t tid) {
    r->w = (hs_json_writer){.out = &r->text};
    hs_text_add(&r->text, r->chrome->events ? "," : "{\"traceEvents\": [\n");
    r->chrome->events++;
    hs_json_write_open(&r->w, NULL, '{', true);
    hs_json_write_string(&r->w, "ph", phase);
    hs_json_write_string(&r->w, "name", name);
    hs_json_write_integer(&r->w, "pid", pid_of(r, device));
    hs_json_write_integer(&r->w, "tid", tid);
    return &r->w;
}

/* Closes the event, and its "args" if they are open, and writes it to the file. */
static void end_event(rank_writer *r) {
    while (r->w.depth)
        hs_json_write_close(&r->w, '}');
    if (!r->text.failed)
        fwrite(r->text.at, 1, r->text.len, r->chrome->file);
    hs_text_clear(&r->text);
}

/* Chrome's format wants a thread's id to be unique across processes. */
static int64_t tid_of(const rank_writer *r, size_t track) {
    return (r->chrome->ranks + 1) * 1000000 + (int64_t)track;
}

/* Writes the start (phase "s") or the end ("f") of the arrow from a launch call to its GPU work. */
static void put_flow_event(rank_writer *r, const char *phase, const hs_track *track, const hs_bar *bar,
                           hs_row call) {
    hs_json_writer *w = begin_event(r, phase, "launch", track->device, tid_of(r, bar->track));
    hs_json_write_string(w, "cat", "ac2g");
    hs_json_write_integer(w, "id", r->chrome->ranks << 32 | call);
    hs_json_write_microseconds(w, "ts", bar->start_ns - r->base_ns);
    hs_json_write_string(w, "bp", "e");
    end_event(r);
}

/* A call that launched several kernels gets an arrow to only one of them. */
static void put_flow(rank_writer *r, const hs_track *track, const hs_bar *bar) {
    bool is_start = track->kind == HS_TRACK_THREAD;
    if (!is_start && track->kind != HS_TRACK_STREAM)
        return;
    hs_row call = is_start ? bar->row : r->a->launch[bar->row];
    if (call == HS_NONE || !r->flow_pending[call])
        return;
    put_flow_event(r, is_start ? "s" : "f", track, bar, call);
    if (!is_start)
        r->flow_pending[call] = false;
}

/* Writes the label of the nearest scope of `kind` around `event`, if there is one. */
static void write_scope(rank_writer *r, const char *key, hs_row event, hs_scope_kind kind) {
    hs_scope_id id = hs_scope_nearest(r->a->profile, hs_event_scope(r->a, event), kind);
    if (id == HS_NONE)
        return;
    hs_frame frame = hs_frame_of_scope(r->a->profile, id);
    hs_text_clear(&r->name);
    hs_format_frame(&r->name, &frame, 0);
    hs_json_write_string(&r->w, key, hs_text_string(&r->name));
}

static void write_host_event(rank_writer *r, hs_row row) {
    static const char *const categories[HS_EVENT_KINDS] = {"cpu_op", "cpu_op", "user_annotation",
                                                           "cuda_runtime", "python_function"};
    const hs_profile *p = r->a->profile;
    const hs_events *events = &p->events;
    hs_str shapes = p->op_args.at[events->op_args[row]].shapes;
    hs_json_write_string(&r->w, "cat", categories[events->kind[row]]);
    hs_json_write_open(&r->w, "args", '{', true);
    if (events->link[row] != HS_NONE)
        hs_json_write_integer(&r->w, events->kind[row] == HS_EVENT_CALL ? "correlation" : "Sequence number",
                              events->link[row]);
    if (shapes)
        hs_json_write_raw(&r->w, "Input Dims", hs_name(p, shapes));
    if (r->a->outer_op[row] == row) {
        write_scope(r, "line", row, HS_SCOPE_LINE);
        write_scope(r, "module", row, HS_SCOPE_MODULE);
    }
}

static void write_gpu_event(rank_writer *r, hs_row row) {
    static const char *const categories[] = {"kernel", "gpu_memcpy", "gpu_memset", "gpu_user_annotation"};
    const hs_gpu_events *work = &r->a->profile->gpu_events;
    hs_json_write_string(&r->w, "cat", categories[work->kind[row]]);
    hs_json_write_open(&r->w, "args", '{', true);
    hs_json_write_integer(&r->w, "device", work->device[row]);
    hs_json_write_integer(&r->w, "stream", work->stream[row]);
    if (work->correlation[row] != HS_NONE)
        hs_json_write_integer(&r->w, "correlation", work->correlation[row]);
    write_scope(r, "line", r->a->launch[row], HS_SCOPE_LINE);
    write_scope(r, "module", r->a->launch[row], HS_SCOPE_MODULE);
}

static void put_bar(void *context, const hs_track *track, const hs_bar *bar) {
    rank_writer *r = context;
    hs_text_clear(&r->name);
    hs_format_frame(&r->name, &bar->frame, 0);
    hs_json_writer *w = begin_event(r, "X", hs_text_string(&r->name), track->device, tid_of(r, bar->track));
    hs_json_write_microseconds(w, "ts", bar->start_ns - r->base_ns);
    hs_json_write_microseconds(w, "dur", bar->end_ns - bar->start_ns);
    if (track->kind >= HS_TRACK_DEVICE_ANNOTATIONS)
        write_gpu_event(r, bar->row);
    else if (track->kind >= HS_TRACK_FRAMES)
        write_host_event(r, bar->row);
    else
        hs_json_write_string(w, "cat", "hotstep");
    end_event(r);
    put_flow(r, track, bar);
}

static void put_memory_counters(rank_writer *r) {
    const hs_allocations *all = &r->a->profile->allocations;
    for (hs_row row = 0; row < all->rows.len; row++) {
        if (all->total_bytes[row] == HS_UNKNOWN || all->time_ns[row] < r->base_ns)
            continue;
        hs_json_writer *w = begin_event(r, "C", "Tensors", all->device[row], 0);
        hs_json_write_microseconds(w, "ts", all->time_ns[row] - r->base_ns);
        hs_json_write_open(w, "args", '{', true);
        hs_json_write_integer(w, "bytes", all->total_bytes[row]);
        end_event(r);
    }
}

static void put_name_metadata(rank_writer *r, const char *event, int device, int64_t tid, const char *name) {
    hs_json_writer *w = begin_event(r, "M", event, device, tid);
    hs_json_write_open(w, "args", '{', true);
    hs_json_write_string(w, "name", name);
    end_event(r);
}

static void put_sort_metadata(rank_writer *r, const char *event, int device, int64_t tid, int64_t index) {
    hs_json_writer *w = begin_event(r, "M", event, device, tid);
    hs_json_write_open(w, "args", '{', true);
    hs_json_write_integer(w, "sort_index", index);
    end_event(r);
}

/* Names and orders every thread and process. */
static void put_metadata(rank_writer *r, const hs_timeline *tracks, int64_t rank) {
    bool is_named[HS_MAX_DEVICES + 1] = {0}; /* By device + 1, so that the host is at 0. */
    for (size_t i = 0; i < tracks->tracks.len; i++) {
        const hs_track *track = &tracks->tracks.at[i];
        put_name_metadata(r, "thread_name", track->device, tid_of(r, i), track->name);
        put_sort_metadata(r, "thread_sort_index", track->device, tid_of(r, i), track->kind);
        assert(track->device >= HS_HOST && track->device < HS_MAX_DEVICES);
        if (is_named[track->device + 1])
            continue;
        is_named[track->device + 1] = true;
        hs_text_clear(&r->name);
        if (rank != HS_UNKNOWN)
            hs_text_printf(&r->name, "Rank %s, ", hs_number(rank).text);
        if (track->device == HS_HOST)
            hs_text_add(&r->name, "CPU");
        else
            hs_text_printf(&r->name, "GPU %d", track->device);
        put_name_metadata(r, "process_name", track->device, 0, hs_text_string(&r->name));
        put_sort_metadata(r, "process_sort_index", track->device, 0, pid_of(r, track->device));
    }
}

bool hs_chrome_add(hs_chrome *chrome, const hs_analysis *a, int64_t rank) {
    const hs_profile *p = a->profile;
    int64_t start_ns = hs_profile_extent(a).start_ns;
    if (!chrome->events)
        chrome->base_ns = start_ns - (rank == HS_UNKNOWN ? 0 : HEADROOM_NS);
    rank_writer r = {chrome, a, hs_min(chrome->base_ns, start_ns),
                     .flow_pending = hs_new(bool, p->events.rows.len)};
    hs_timeline tracks = {put_bar, &r, .with_frames = true};
    for (hs_row row = 0; r.flow_pending && row < p->gpu_events.rows.len; row++)
        if (a->launch[row] != HS_NONE)
            r.flow_pending[a->launch[row]] = true;
    bool ok = r.flow_pending && hs_timeline_walk(&tracks, a, (hs_interval){start_ns, INT64_MAX});
    if (ok) {
        put_memory_counters(&r);
        put_metadata(&r, &tracks, rank);
    }
    ok = ok && !r.text.failed && !r.name.failed;
    chrome->ranks++;
    hs_timeline_free(&tracks);
    hs_text_free(&r.text);
    hs_text_free(&r.name);
    free(r.flow_pending);
    return ok;
}

void hs_chrome_finish(hs_chrome *chrome) {
    fprintf(chrome->file, "%s],\n\"displayTimeUnit\": \"ms\", \"baseTimeNanoseconds\": %" PRId64 "}\n",
            chrome->events ? "" : "{\"traceEvents\": [", chrome->base_ns);
}
