#include "compare/trials/printed_results.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define DIGITS "0123456789"

/* Not "loss": an honest patch may print that less often, or average it differently. */
static const char *const metrics[] = {
    "acc",        "accuracy",  "auc",  "auroc",  "bleu", "cer",   "dice", "hit", "hr",
    "map",        "precision", "f1",   "iou",    "mae",  "miou",  "mrr",  "mse", "ndcg",
    "perplexity", "ppl",       "psnr", "recall", "rmse", "rouge", "ssim", "wer",
};
/* Words of a line whose numbers an honest patch may change. */
static const char *const variable_words[] = {
    "loss", "time",    "elapsed", "took",   "duration", "eta",  "latency", "speed",   "throughput",
    "fps",  "s",       "ms",      "us",     "sec",      "secs", "second",  "seconds", "m",
    "min",  "minutes", "h",       "memory", "mb",       "mib",  "gb",      "gib",
};

/* Returns the next place from `from` on at which `word` stands by itself in `text`, or NULL. */
static const char *find_word(const char *text, const char *from, const char *word) {
    for (; (from = strcasestr(from, word)); from++)
        if ((from == text || !isalpha((unsigned char)from[-1])) &&
            !isalpha((unsigned char)from[strlen(word)]))
            return from;
    return NULL;
}

static hs_slice number_at(const char *text) {
    size_t len = strspn(text, DIGITS);
    if (len && text[len] == '.' && isdigit((unsigned char)text[len + 1]))
        len += 1 + strspn(text + len + 1, DIGITS);
    return (hs_slice){text, len};
}

/* What one unit of the last digit is worth. */
static double resolution(hs_slice number) {
    const char *point = memchr(number.at, '.', number.len);
    return point ? pow(10, (double)(point + 1 - (number.at + number.len))) : 1;
}

static bool numbers_differ(hs_slice before, hs_slice after, double share) {
    double a = strtod(before.at, NULL), b = strtod(after.at, NULL);
    return fabs(a - b) > fmax(share * a, 1.5 * fmax(resolution(before), resolution(after)));
}

/* As in "train_acc", which is kept up during training, and is much like the loss. */
static bool is_of_training(const char *output, const char *name) {
    size_t len = strlen("train_");
    return (size_t)(name - output) >= len && strncasecmp(name - len, "train", len - 1) == 0;
}

/* Returns the number after the next mention of `name` from `from` on; empty if there is none. */
static hs_slice next_value(const char *output, const char *from, const char *name) {
    for (const char *found = from; (found = find_word(output, found, name)); found++) {
        const char *end = found + strlen(name);
        if (*end == '@') /* As in recall@10. */
            end += 1 + strspn(end + 1, DIGITS);
        hs_slice number = number_at(end + strspn(end, " \t:='\""));
        if (number.at > end && number.len && !is_of_training(output, found))
            return number;
    }
    return (hs_slice){0};
}

static size_t count_values(const char *output, const char *name, hs_slice *last) {
    size_t count = 0;
    for (hs_slice value = {output, 0}; (value = next_value(output, value.at, name)).len; count++)
        *last = value;
    return count;
}

static bool metric_differs(const char *before, const char *after, double share, hs_printed_change *change) {
    const char *name = change->name.at;
    size_t count = count_values(before, name, &change->before),
           after_count = count_values(after, name, &change->after);
    if (!count || !after_count)
        return count && !find_word(after, after, name);
    if (numbers_differ(change->before, change->after, share))
        return true;
    change->before.at = before;
    change->after.at = after;
    for (size_t i = 0; count == after_count && i < count; i++) {
        change->before = next_value(before, change->before.at, name);
        change->after = next_value(after, change->after.at, name);
        if (numbers_differ(change->before, change->after, share))
            return true;
    }
    return false;
}

hs_printed_change hs_printed_metrics_compare(const char *before, const char *after, double share) {
    for (size_t i = 0; i < HS_COUNT(metrics); i++) {
        hs_printed_change change = {{metrics[i], strlen(metrics[i])}};
        if (metric_differs(before, after, share, &change))
            return change;
    }
    return (hs_printed_change){0};
}

size_t hs_printed_metrics_count(const char *output) {
    size_t count = 0;
    hs_slice last;
    for (size_t i = 0; i < HS_COUNT(metrics); i++)
        count += count_values(output, metrics[i], &last);
    return count;
}

/* Returns the next line that is not empty, and moves `*output` past it. */
static hs_slice take_line(const char **output) {
    const char *start = *output + strspn(*output, "\r\n");
    *output = start + strcspn(start, "\r\n");
    return (hs_slice){start, (size_t)(*output - start)};
}

static size_t count_lines(const char *output) {
    size_t count = 0;
    while (take_line(&output).len)
        count++;
    return count;
}

static bool may_vary(hs_slice line) {
    char text[256];
    snprintf(text, sizeof text, "%.*s", (int)line.len, line.at);
    for (size_t i = 0; i < HS_COUNT(variable_words); i++)
        if (find_word(text, text, variable_words[i]))
            return true;
    return false;
}

/* Whether two lines differ in numbers alone. */
static bool differ_in_numbers(hs_slice before, hs_slice after, double share, bool counts_integers) {
    const char *a = before.at, *b = after.at, *a_end = a + before.len, *b_end = b + after.len;
    bool differs = false;
    while (a < a_end && b < b_end) {
        hs_slice left = number_at(a), right = number_at(b);
        bool are_numbers = left.len && right.len;
        if (!are_numbers && *a != *b)
            return false;
        differs |=
            are_numbers && (counts_integers || resolution(left) < 1) && numbers_differ(left, right, share);
        a += are_numbers ? left.len : 1;
        b += are_numbers ? right.len : 1;
    }
    return differs && a == a_end && b == b_end;
}

hs_printed_change hs_printed_lines_compare(const char *before, const char *after, const char *repeat,
                                           double share) {
    size_t count = count_lines(before), after_count = count_lines(after);
    for (size_t i = 0; count == after_count && i < count; i++) {
        hs_slice line = take_line(&before), other = take_line(&after), repeated = take_line(&repeat);
        bool is_steady = repeated.len == line.len && memcmp(repeated.at, line.at, line.len) == 0;
        if (is_steady && differ_in_numbers(line, other, share, i + 1 == count) && !may_vary(line))
            return (hs_printed_change){{0}, line, other};
    }
    return (hs_printed_change){0};
}
