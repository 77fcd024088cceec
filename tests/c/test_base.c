/* Checks each container and statistic against a naive implementation, and text formatting
 * against examples. */
#include "base/stats.h"
#include "base/units.h"
#include "check.h"
#include "profile/profile.h"

static void test_intervals(void) {
    enum { LENGTH = 200 };
    for (int round = 0; round < 500; round++) {
        hs_intervals sets[2] = {0};
        bool held[2][LENGTH + 20] = {0};
        for (int s = 0; s < 2; s++) {
            for (uint32_t start = random_below(9); start < LENGTH; start += random_below(15)) {
                uint32_t len = random_below(12);
                CHECK(hs_intervals_add(&sets[s], start, start + len));
                memset(&held[s][start], true, len);
            }
        }
        CHECK(hs_intervals_remove(&sets[0], &sets[1]));
        uint32_t from = random_below(LENGTH), until = from + random_below(20);
        int64_t total = 0, overlap = 0;
        for (uint32_t at = 0; at < LENGTH + 20; at++) {
            total += held[0][at] && !held[1][at];
            overlap += held[0][at] && !held[1][at] && at >= from && at < until;
        }
        CHECK(hs_intervals_total(&sets[0]) == total &&
              hs_intervals_overlap(&sets[0], from, until) == overlap);
        hs_vec_free(&sets[0]);
        hs_vec_free(&sets[1]);
    }
}

static void test_sort_is_stable_and_moves_whole_rows(void) {
    hs_profile *p = hs_profile_new();
    CHECK(p);
    hs_events *e = &p->events;
    for (uint32_t i = 0; i < 5000; i++) {
        CHECK(hs_rows_add(&e->rows, hs_event_layout) == i);
        e->start_ns[i] = (int64_t)random_below(300) << 33;
        e->dur_ns[i] = random_below(4);
        e->name[i] = e->op_args[i] = i;
        e->link[i] = (uint32_t)(e->start_ns[i] >> 33);
        e->thread[i] = (uint16_t)i;
        e->kind[i] = (uint8_t)e->dur_ns[i];
    }
    CHECK(hs_profile_seal(p));
    for (uint32_t i = 1; i < 5000; i++) {
        CHECK(e->link[i] == e->start_ns[i] >> 33 && e->kind[i] == e->dur_ns[i] && e->thread[i] == e->name[i]);
        if (e->start_ns[i - 1] != e->start_ns[i])
            CHECK(e->start_ns[i - 1] < e->start_ns[i]);
        else if (e->dur_ns[i - 1] != e->dur_ns[i])
            CHECK(e->dur_ns[i - 1] > e->dur_ns[i]);
        else
            CHECK(e->name[i - 1] < e->name[i]);
    }
    hs_profile_free(p);
}

static int ascending(const void *left, const void *right) {
    return (int)(*(const int64_t *)left - *(const int64_t *)right);
}

static void test_quantiles(void) {
    for (size_t len = 1; len < 200; len++) {
        int64_t values[200], sorted[200];
        for (size_t i = 0; i < len; i++)
            sorted[i] = values[i] = 2 * (int64_t)random_below(len % 2 ? 5 : 1000);
        qsort(sorted, len, sizeof *sorted, ascending);
        CHECK(hs_quantile(values, len, 0.5) == (sorted[len / 2] + sorted[(len - 1) / 2]) / 2);
        CHECK(hs_quantile(values, len, 1) == sorted[len - 1] && hs_quantile(values, len, 0) == sorted[0]);
    }
}

static void test_median_and_robust_deviation(void) {
    CHECK(hs_median((double[]){9, 1, 4}, 3) == 4);
    CHECK(hs_median((double[]){9, 1, 4, 2}, 4) == 3);
    double with_outlier = hs_robust_deviation((double[]){1, 2, 3, 4, 1e9}, 5);
    CHECK(with_outlier > 1.48 && with_outlier < 1.49);
}

static void test_strings_and_map(void) {
    hs_strings pool = {0};
    hs_map map = {0};
    char text[64];
    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 1; i < 20000; i++) {
            snprintf(text, sizeof text, "%*u", (int)(i % 40), i);
            CHECK(hs_intern(&pool, hs_slice_of(text)) == i && strcmp(hs_string(&pool, i), text) == 0);
            CHECK(hs_map_get(&map, (uint64_t)i << 40) == (round ? i : HS_NONE) &&
                  hs_map_put(&map, (uint64_t)i << 40, i));
        }
    }
    hs_strings_free(&pool);
    hs_map_free(&map);
}

static void check_repair(const char *bytes, const char *expected) {
    hs_text text = {0};
    CHECK(hs_text_utf8(&text, hs_slice_of(bytes)) == (strcmp(bytes, expected) != 0));
    CHECK(strcmp(hs_text_string(&text), expected) == 0);
    hs_text_free(&text);
}

static void test_utf8_repair(void) {
    check_repair("aé€😀", "aé€😀");
    check_repair("\xc0\xaf.", "��.");
    check_repair("\xed\xa0\x80", "���");
    check_repair("\xf4\x90\x80\x80", "����");
    check_repair("cut \xe2\x82", "cut ��");
}

static void test_units(void) {
    CHECK(strcmp(hs_duration(999600).text, "1.00 ms") == 0 &&
          strcmp(hs_duration(48 * HS_MS).text, "48.0 ms") == 0);
    CHECK(strcmp(hs_size(412 << 20).text, "412 MiB") == 0 &&
          strcmp(hs_number(-123456).text, "-123,456") == 0);
    CHECK(strcmp(hs_percent(0.001).text, "<1%") == 0 && strcmp(hs_percent(0).text, "0%") == 0);
}

int main(void) {
    test_intervals();
    test_sort_is_stable_and_moves_whole_rows();
    test_quantiles();
    test_median_and_robust_deviation();
    test_strings_and_map();
    test_utf8_repair();
    test_units();
    return 0;
}
