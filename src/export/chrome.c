#include "export/chrome.h"

#include "analyze/attribution.h"
#include "base/units.h"
#include "export/flame_formats.h"
#include "format/json_writer.h"
#include "query/timeline.h"

#include <inttypes.h>

/* Perfetto drops what comes before 0, and a later rank may have begun before the first. */
#define HEADROOM_NS (3600 * HS_SECOND)
enum { PROCESSES_OF_RANK = 2000 };

typedef struct {
    hs_chrome *chrome;
    const hs_analysis *a;
    int64_t base_ns;
    hs_text text, name;
    hs_writer w;
    bool *launches; /* For each event, whether an arrow from it is still to end. */
} scribe;

static int64_t pid_of(const scribe *s, int device) {
    return s->chrome->ranks * PROCESSES_OF_RANK + device + 2;
}

static hs_writer *begin_event(scribe *s, const char *phase, const char *name, int device, int64_t tid) {
    s->w = (hs_writer){.out = &s->text};
    hs_text_add(&s->text, s->chrome->events++ ? "," : "{\"traceEvents\": [\n");
    hs_write_open(&s->w, NULL, '{', true);
    hs_write_string(&s->w, "ph", phase);
    hs_write_string(&s->w, "name", name);
    hs_write_integer(&s->w, "pid", pid_of(s, device));
    hs_write_integer(&s->w, "tid", tid);
    return &s->w;
}

/* Closes its "args" too, if they are open. */
static void end_event(scribe *s) {
    while (s->w.depth)
        hs_write_close(&s->w, '}');
    if (!s->text.failed)
        fwrite(s->text.at, 1, s->text.len, s->chrome->file);
    hs_text_clear(&s->text);
}

/* Chrome's format wants a thread's id to be unique across processes. */
static int64_t tid_of(const scribe *s, size_t track) {
    return (s->chrome->ranks + 1) * 1000000 + (int64_t)track;
}

static void put_arrow(scribe *s, const char *end, const hs_track *track, const hs_bar *bar, hs_row call) {
    hs_writer *w = begin_event(s, end, "launch", track->device, tid_of(s, bar->track));
    hs_write_string(w, "cat", "ac2g");
    hs_write_integer(w, "id", s->chrome->ranks << 32 | call);
    hs_write_microseconds(w, "ts", bar->start_ns - s->base_ns);
    hs_write_string(w, "bp", "e");
    end_event(s);
}

static void write_scope(scribe *s, const char *key, hs_row event, hs_scope_kind kind) {
    hs_scope_id id = hs_scope_nearest(s->a->profile, hs_event_scope(s->a, event), kind);
    if (id == HS_NONE)
        return;
    hs_frame frame = hs_frame_of_scope(s->a->profile, id);
    hs_text_clear(&s->name);
    hs_say_frame(&s->name, &frame, 0);
    hs_write_string(&s->w, key, hs_text_string(&s->name));
}

static void write_host_event(scribe *s, hs_row row) {
    static const char *const categories[HS_EVENT_KINDS] = {"cpu_op", "cpu_op", "user_annotation",
                                                           "cuda_runtime", "python_function"};
    const hs_profile *p = s->a->profile;
    const hs_events *events = &p->events;
    hs_str shapes = p->details.at[events->detail[row]].shapes;
    hs_write_string(&s->w, "cat", categories[events->kind[row]]);
    hs_write_open(&s->w, "args", '{', true);
    if (events->link[row] != HS_NONE)
        hs_write_integer(&s->w, events->kind[row] == HS_EVENT_CALL ? "correlation" : "Sequence number",
                         events->link[row]);
    if (shapes)
        hs_write_raw(&s->w, "Input Dims", hs_name(p, shapes));
    if (s->a->outer_op[row] == row) {
        write_scope(s, "line", row, HS_SCOPE_LINE);
        write_scope(s, "module", row, HS_SCOPE_MODULE);
    }
}

static void write_work(scribe *s, hs_row row) {
    static const char *const categories[] = {"kernel", "gpu_memcpy", "gpu_memset", "gpu_user_annotation"};
    const hs_work *work = &s->a->profile->work;
    hs_write_string(&s->w, "cat", categories[work->kind[row]]);
    hs_write_open(&s->w, "args", '{', true);
    hs_write_integer(&s->w, "device", work->device[row]);
    hs_write_integer(&s->w, "stream", work->stream[row]);
    if (work->correlation[row] != HS_NONE)
        hs_write_integer(&s->w, "correlation", work->correlation[row]);
    write_scope(s, "line", s->a->launch[row], HS_SCOPE_LINE);
    write_scope(s, "module", s->a->launch[row], HS_SCOPE_MODULE);
}

static void put_bar(void *context, const hs_track *track, const hs_bar *bar) {
    scribe *s = context;
    hs_text_clear(&s->name);
    hs_say_frame(&s->name, &bar->frame, 0);
    hs_writer *w = begin_event(s, "X", hs_text_string(&s->name), track->device, tid_of(s, bar->track));
    hs_write_microseconds(w, "ts", bar->start_ns - s->base_ns);
    hs_write_microseconds(w, "dur", bar->end_ns - bar->start_ns);
    if (track->kind >= HS_TRACK_DEVICE_NOTES)
        write_work(s, bar->row);
    else if (track->kind >= HS_TRACK_FRAMES)
        write_host_event(s, bar->row);
    else
        hs_write_string(w, "cat", "hotstep");
    end_event(s);
    hs_row call = track->kind == HS_TRACK_STREAM   ? s->a->launch[bar->row]
                  : track->kind == HS_TRACK_THREAD ? bar->row
                                                   : HS_NONE;
    if (call != HS_NONE && s->launches[call]) {
        put_arrow(s, track->kind == HS_TRACK_THREAD ? "s" : "f", track, bar, call);
        s->launches[call] = track->kind == HS_TRACK_THREAD;
    }
}

static void put_memory(scribe *s) {
    const hs_allocations *all = &s->a->profile->allocations;
    for (hs_row row = 0; row < all->rows.len; row++) {
        if (all->total_bytes[row] == HS_UNKNOWN || all->time_ns[row] < s->base_ns)
            continue;
        hs_writer *w = begin_event(s, "C", "Tensors", all->device[row], 0);
        hs_write_microseconds(w, "ts", all->time_ns[row] - s->base_ns);
        hs_write_open(w, "args", '{', true);
        hs_write_integer(w, "bytes", all->total_bytes[row]);
        end_event(s);
    }
}

static void put_note(scribe *s, const char *what, int device, int64_t tid, const char *name, int64_t order) {
    hs_writer *w = begin_event(s, "M", what, device, tid);
    hs_write_open(w, "args", '{', true);
    if (name)
        hs_write_string(w, "name", name);
    else
        hs_write_integer(w, "sort_index", order);
    end_event(s);
}

static void put_names(scribe *s, const hs_tracks *tracks, int64_t rank) {
    bool is_named[HS_MAX_DEVICES + 1] = {0};
    for (size_t i = 0; i < tracks->list.len; i++) {
        const hs_track *track = &tracks->list.at[i];
        put_note(s, "thread_name", track->device, tid_of(s, i), track->name, 0);
        put_note(s, "thread_sort_index", track->device, tid_of(s, i), NULL, track->kind);
        if (is_named[track->device + 1])
            continue;
        is_named[track->device + 1] = true;
        hs_text_clear(&s->name);
        if (rank != HS_UNKNOWN)
            hs_text_printf(&s->name, "Rank %s, ", hs_number(rank).text);
        hs_text_printf(&s->name, track->device == HS_HOST ? "CPU" : "GPU %d", track->device);
        put_note(s, "process_name", track->device, 0, hs_text_string(&s->name), 0);
        put_note(s, "process_sort_index", track->device, 0, NULL, pid_of(s, track->device));
    }
}

bool hs_chrome_add(hs_chrome *chrome, const hs_analysis *a, int64_t rank) {
    const hs_profile *p = a->profile;
    int64_t start_ns = hs_profile_extent(a).start_ns;
    if (!chrome->events)
        chrome->base_ns = start_ns - (rank == HS_UNKNOWN ? 0 : HEADROOM_NS);
    scribe s = {chrome, a, hs_min(chrome->base_ns, start_ns), .launches = hs_new(bool, p->events.rows.len)};
    hs_tracks tracks = {put_bar, &s, .with_frames = true};
    for (hs_row row = 0; s.launches && row < p->work.rows.len; row++)
        if (a->launch[row] != HS_NONE)
            s.launches[a->launch[row]] = true;
    bool ok = s.launches && hs_tracks_walk(&tracks, a, (hs_interval){start_ns, INT64_MAX});
    if (ok) {
        put_memory(&s);
        put_names(&s, &tracks, rank);
    }
    ok = ok && !s.text.failed && !s.name.failed;
    chrome->ranks++;
    hs_tracks_free(&tracks);
    hs_text_free(&s.text);
    hs_text_free(&s.name);
    free(s.launches);
    return ok;
}

void hs_chrome_finish(hs_chrome *chrome) {
    fprintf(chrome->file, "%s],\n\"displayTimeUnit\": \"ms\", \"baseTimeNanoseconds\": %" PRId64 "}\n",
            chrome->events ? "" : "{\"traceEvents\": [", chrome->base_ns);
}
