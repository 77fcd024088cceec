/* The page's timeline of one typical step.
 *
 * The tracks are walked twice. The first walk makes a histogram of the bars' durations, which gives the
 * shortest duration that fits the limit on bars. The second writes the bars that are that long, and merges
 * runs of shorter ones into single blocks. */
#include "query/timeline.h"
#include "base/stats.h"
#include "diagnose/registry.h"
#include "render/html/parts.h"

#include <math.h>

enum { MAX_TRACKS = 48, MAX_DEPTH = 40, BUCKETS_PER_OCTAVE = 4, BUCKETS = 64 * BUCKETS_PER_OCTAVE };
/* Short bars are merged across gaps smaller than this share of the step. */
#define MAX_MERGED_GAP 0.001

/* Consecutive short bars of one track that are drawn as one block. */
typedef struct {
    hs_bar bar;    /* The first bar, extended to the end of the last. */
    int64_t count; /* 0 if no run is open. */
} merged_run;

typedef struct {
    hs_json_writer *w;
    hs_interval range;
    int64_t histogram[BUCKETS]; /* The number of bars in each bucket of duration. */
    int64_t omitted;            /* Bars that were merged or left out. */
    int min_bucket;             /* Bars in lower buckets are merged. */
    merged_run runs[MAX_TRACKS];
    hs_flame names; /* Used only to give each distinct frame an index. */
} timeline;

static int duration_bucket(const hs_bar *bar) {
    int bucket = (int)(BUCKETS_PER_OCTAVE * log2((double)hs_max(1, bar->end_ns - bar->start_ns)));
    assert(bucket >= 0 && bucket < BUCKETS);
    return bucket;
}

/* The lowest bucket such that it and the buckets above it hold at most `max_bars` bars. */
static int lowest_bucket_within(const int64_t histogram[BUCKETS], int64_t max_bars) {
    int64_t bars = 0;
    for (int bucket = BUCKETS; bucket > 0; bucket--) {
        bars += histogram[bucket - 1];
        if (bars > max_bars)
            return bucket;
    }
    return 0;
}

static void count_bar(void *context, const hs_track *track, const hs_bar *bar) {
    (void)track;
    ((timeline *)context)->histogram[duration_bucket(bar)]++;
}

/* Writes [track, depth, start, length, frame], clipped to the range. For a merged run, `frame` is minus the
 * number of its bars. */
static void write_bar(timeline *t, const hs_bar *bar, int64_t frame) {
    int64_t start_ns = hs_max(bar->start_ns, t->range.start_ns);
    hs_json_write_open(t->w, NULL, '[', true);
    hs_json_write_integer(t->w, NULL, bar->track);
    hs_json_write_integer(t->w, NULL, bar->depth);
    hs_json_write_microseconds(t->w, NULL, start_ns - t->range.start_ns);
    hs_json_write_microseconds(t->w, NULL, hs_min(bar->end_ns, t->range.end_ns) - start_ns);
    hs_json_write_integer(t->w, NULL, frame);
    hs_json_write_close(t->w, ']');
}

static void flush_run(timeline *t, merged_run *run) {
    if (run->count)
        write_bar(t, &run->bar, -run->count);
    t->omitted += run->count;
    run->count = 0;
}

static void write_or_merge_bar(void *context, const hs_track *track, const hs_bar *bar) {
    (void)track;
    timeline *t = context;
    if (bar->track >= MAX_TRACKS || bar->depth >= MAX_DEPTH) {
        t->omitted++;
        return;
    }
    merged_run *run = &t->runs[bar->track];
    if (duration_bucket(bar) >= t->min_bucket) {
        flush_run(t, run);
        uint32_t node = hs_flame_child(&t->names, 0, bar->frame);
        if (node != HS_NONE)
            write_bar(t, bar, t->names.nodes.at[node].frame);
        return;
    }
    int64_t gap_ns = bar->start_ns - run->bar.end_ns;
    bool is_near = bar->depth == run->bar.depth &&
                   hs_share(gap_ns, t->range.end_ns - t->range.start_ns) < MAX_MERGED_GAP;
    if (gap_ns >= 0 && !is_near)
        flush_run(t, run);
    if (run->count == 0)
        run->bar = *bar;
    run->count++;
    run->bar.end_ns = hs_max(run->bar.end_ns, bar->end_ns);
}

/* Which training steps may be shown, from the most informative to the least. */
typedef enum { PROFILED, PARTLY_PROFILED, TIMED, STEP_FILTERS } step_filter;

static bool passes_filter(const hs_analysis *a, const hs_step *step, step_filter filter) {
    if (!step->whole || step->series != HS_SERIES_MAIN)
        return false;
    if (filter == TIMED)
        return step->timed;
    if (!hs_window_shows(a, step->window, HS_SERIES_MAIN))
        return false;
    return filter == PARTLY_PROFILED || !a->profile->recorded || !a->profile->windows.at[step->window].cut;
}

/* Of the steps that pass the first filter that any step passes, returns the one nearest their median
 * duration, or NULL. `durations` is scratch space with one element for each step. */
static const hs_step *typical_step(const hs_analysis *a, int64_t *durations) {
    const hs_step *first = a->steps.list.at, *end = hs_vec_end(&a->steps.list);
    for (step_filter filter = 0; filter < STEP_FILTERS; filter++) {
        size_t len = 0;
        for (const hs_step *s = first; s != end; s++)
            if (passes_filter(a, s, filter))
                durations[len++] = hs_step_dur_ns(s);
        int64_t median_ns = hs_quantile(durations, len, 0.5);
        const hs_step *best = NULL;
        for (const hs_step *s = first; s != end; s++)
            if (passes_filter(a, s, filter) &&
                (!best || llabs(hs_step_dur_ns(s) - median_ns) <= llabs(hs_step_dur_ns(best) - median_ns)))
                best = s;
        if (best)
            return best;
    }
    return NULL;
}

/* The time to show: the step, without hotstep's own work at its start, and extended until the GPU finishes
 * the work that the step launched. With no step, it is the whole profile. */
static hs_interval range_of(const hs_analysis *a, const hs_step *step) {
    const hs_profile *p = a->profile;
    if (!step)
        return hs_profile_extent(a);
    hs_interval range = {step->start_ns, step->end_ns};
    if (step->window != HS_NONE)
        range.start_ns = hs_max(range.start_ns, p->windows.at[step->window].start_ns);
    for (hs_row row = 0; row < p->gpu_events.rows.len; row++) {
        int64_t launched_ns = a->launch[row] == HS_NONE ? INT64_MIN : p->events.start_ns[a->launch[row]];
        if (launched_ns >= step->start_ns && launched_ns < step->end_ns)
            range.end_ns = hs_max(range.end_ns, p->gpu_events.start_ns[row] + p->gpu_events.dur_ns[row]);
    }
    return range;
}

static void write_tracks(hs_json_writer *w, const hs_timeline *tracks) {
    hs_json_write_open(w, "tracks", '[', true);
    for (size_t i = 0; i < tracks->tracks.len && i < MAX_TRACKS; i++) {
        const hs_track *track = &tracks->tracks.at[i];
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "name", track->name);
        hs_json_write_integer(w, "order", track->kind);
        hs_json_write_integer(w, "device", track->device == HS_HOST ? HS_UNKNOWN : track->device);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
}

static bool is_attended(const hs_attended *attended, hs_op_kind kind) {
    for (size_t i = 0; i < attended->len; i++)
        if (hs_op_kind_key(attended->at[i]) == hs_op_kind_key(kind))
            return true;
    return false;
}

static void write_span(hs_json_writer *w, hs_interval span, hs_interval range) {
    hs_json_write_microseconds(w, NULL, span.start_ns - range.start_ns);
    hs_json_write_microseconds(w, NULL, span.end_ns - span.start_ns);
}

/* Writes "spans" as [start, length, start, length...]. A span covers attended events and the gap before each,
 * and nearby spans are merged. */
static void write_attended(hs_json_writer *w, const hs_attended *attended, const hs_op_sequence *events,
                           hs_interval range) {
    hs_interval span = {0}; /* Its end is 0 while no span is open. */
    hs_json_write_open(w, "spans", '[', true);
    for (const hs_op_event *event = events->at; event != hs_vec_end(events); event++) {
        if (!is_attended(attended, event->kind))
            continue;
        int64_t start_ns = event->start_ns - event->gap_ns;
        if (span.end_ns &&
            hs_share(start_ns - span.end_ns, range.end_ns - range.start_ns) >= MAX_MERGED_GAP) {
            write_span(w, span, range);
            span.end_ns = 0;
        }
        if (!span.end_ns)
            span.start_ns = start_ns;
        span.end_ns = event->start_ns + event->dur_ns;
    }
    if (span.end_ns)
        write_span(w, span, range);
    hs_json_write_close(w, ']');
}

/* Writes "marks": for each rule's first finding, what the classifier attended to in `step`. Returns false if
 * out of memory. */
static bool write_marks(hs_json_writer *w, const hs_analysis *a, const hs_step *step, hs_interval range,
                        const hs_findings *findings, int64_t rank) {
    hs_op_sequence events = {0};
    bool ok = true;
    hs_json_write_open(w, "marks", '[', true);
    for (const hs_finding *f = findings->at; ok && step && f != hs_vec_end(findings); f++) {
        bool is_of_other_rank = f->rank != HS_UNKNOWN && f->rank != rank;
        if (!f->attended.len || is_of_other_rank || hs_findings_by(findings, f->rule) != f)
            continue;
        ok = events.len || hs_op_sequence_build(a, step, &events);
        hs_json_write_open(w, NULL, '{', true);
        hs_json_write_string(w, "rule", f->rule->name);
        write_attended(w, &f->attended, &events, range);
        hs_json_write_close(w, '}');
    }
    hs_json_write_close(w, ']');
    hs_vec_free(&events);
    return ok;
}

void hs_html_write_timeline(hs_json_writer *w, const hs_analysis *a, const hs_findings *findings,
                            int64_t rank, size_t max_items) {
    int64_t *durations = hs_new(int64_t, a->steps.list.len);
    const hs_step *step = durations ? typical_step(a, durations) : NULL;
    timeline t = {w, range_of(a, step)};
    hs_timeline tracks = {count_bar, &t};
    bool ok = durations && hs_timeline_walk(&tracks, a, t.range);
    t.min_bucket = lowest_bucket_within(t.histogram, (int64_t)max_items);
    hs_json_write_open(w, "timeline", '{', true);
    hs_json_write_bool(w, "is_step", step);
    hs_json_write_microseconds(w, "span_us", t.range.end_ns - t.range.start_ns);
    hs_json_write_open(w, "bars", '[', true);
    tracks.on_bar = write_or_merge_bar;
    ok = ok && hs_timeline_walk(&tracks, a, t.range);
    for (size_t i = 0; i < MAX_TRACKS; i++)
        flush_run(&t, &t.runs[i]);
    hs_json_write_close(w, ']');
    hs_json_write_open(w, "frames", '[', true);
    for (size_t i = 0; i < t.names.frames.len; i++)
        hs_html_write_frame(w, &t.names.frames.at[i]);
    hs_json_write_close(w, ']');
    write_tracks(w, &tracks);
    ok = ok && write_marks(w, a, step, t.range, findings, rank);
    hs_json_write_integer(w, "omitted", t.omitted);
    hs_json_write_close(w, '}');
    w->out->failed |= !ok || t.names.failed;
    hs_timeline_free(&tracks);
    hs_flame_free(&t.names);
    free(durations);
}
