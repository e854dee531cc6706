// Sends numbered ticks from a loop that never blocks, and then two more in a transaction.
//
//     cc ticks.c $(pkg-config --cflags --libs kuring) -o ticks
//     ./ticks localhost:9092 TOPIC [PROPERTIES_FILE]

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kuring.h>

enum { TICKS = 100000, TIMEOUT_MS = 60000 };

struct tally {
    uint64_t written, failed;
};

static void check(kuring_status status) {
    if (status != KURING_OK) {
        fprintf(stderr, "error: %s\n", kuring_last_error());
        exit(EXIT_FAILURE);
    }
}

static void print_line(void *context, const char *line) {
    fprintf(context, "%s\n", line);
}

static void count(void *context, const kuring_outcome *outcome) {
    struct tally *tally = context;
    if (outcome->status == KURING_OK) {
        tally->written++;
    } else {
        tally->failed++;
        fprintf(stderr, "tick %" PRIu64 ": %s\n", outcome->token, outcome->error);
    }
}

static struct tally send_ticks(const char *brokers, const char *name, const char *file) {
    const kuring_setting settings[] = {{"bootstrap.servers", brokers}, {"buffer.memory", "1048576"}};
    kuring_producer *producer;
    kuring_topic *topic;
    check(kuring_producer_new(file, settings, 2, &producer));
    check(kuring_topic_new(producer, name, &topic));
    check(kuring_topic_ready(topic, TIMEOUT_MS));

    struct tally tally = {0};
    const kuring_header venue = {"venue", "XNAS", 4};
    for (uint64_t tick = 0; tick < TICKS;) {
        char text[32];
        const kuring_record record = {
            .flags = KURING_HAS_TOKEN,
            .token = tick,
            .key = "ACME",
            .key_len = 4,
            .value = text,
            .value_len = (size_t)snprintf(text, sizeof text, "%" PRIu64, tick),
            .headers = &venue,
            .header_count = 1,
        };
        const kuring_status status = kuring_try_send(topic, &record);
        if (status != KURING_FULL) {
            check(status);
            tick++;
        }
        check(kuring_poll(producer, 64, count, &tally, NULL));
    }

    // The tally tells of any failure, so the close's own verdict is not needed.
    (void)kuring_close(producer, TIMEOUT_MS);
    check(kuring_poll(producer, SIZE_MAX, count, &tally, NULL));
    kuring_topic_free(topic);
    kuring_producer_free(producer);
    return tally;
}

// Repeats a call for as long as its error says so.
static kuring_status insist(kuring_status call(const kuring_transaction *), const kuring_transaction *open) {
    kuring_status status;
    do {
        status = call(open);
    } while (status != KURING_OK && kuring_last_recovery() == KURING_RECOVERY_RETRY);
    return status;
}

static kuring_status send_text(const kuring_transaction *open, const kuring_topic *topic, const char *text) {
    const kuring_record record = {.key = "ACME", .key_len = 4, .value = text, .value_len = strlen(text)};
    return kuring_transaction_send(open, topic, &record);
}

static void close_the_day(const char *brokers, const char *name, const char *file) {
    const kuring_setting settings[] = {{"bootstrap.servers", brokers}, {"transactional.id", name}};
    kuring_producer *producer;
    kuring_topic *topic;
    check(kuring_producer_new_transactional(file, settings, 2, &producer));
    check(kuring_topic_new(producer, name, &topic));

    for (kuring_status status = KURING_ABORTED; status != KURING_OK;) {
        kuring_transaction *open;
        check(kuring_begin(producer, &open));
        status = send_text(open, topic, "close");
        status = status == KURING_OK ? send_text(open, topic, "settle") : status;
        status = status == KURING_OK ? insist(kuring_commit, open) : status;
        if (status != KURING_OK) {
            check(kuring_last_recovery() == KURING_RECOVERY_ABORT ? insist(kuring_abort, open) : status);
        }
        kuring_transaction_free(open);
    }
    check(kuring_close(producer, TIMEOUT_MS));
    kuring_topic_free(topic);
    kuring_producer_free(producer);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 4) {
        fprintf(stderr, "usage: ticks BROKERS TOPIC [PROPERTIES_FILE]\n");
        return 2;
    }
    check(kuring_set_logger(print_line, stderr));
    const struct tally tally = send_ticks(argv[1], argv[2], argv[3]);
    close_the_day(argv[1], argv[2], argv[3]);
    printf("%" PRIu64 " written, %" PRIu64 " failed\n", tally.written, tally.failed);
    return tally.written == TICKS ? EXIT_SUCCESS : EXIT_FAILURE;
}
