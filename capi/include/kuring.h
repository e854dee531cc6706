// The C interface of kuring. docs/c.md is its manual.
//
// Generated from capi/src; see CONTRIBUTING.md.
//
// Unless a function says otherwise:
//  - Any thread may call it, and several at once, but none may use a handle that is being freed.
//  - It keeps no pointer that it is given. Text is UTF-8 and ends in NUL.
//  - A NULL where something is needed gives KURING_MISUSE.
//  - A callback must return, and neither throw nor jump out.

#ifndef KURING_H
#define KURING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The size of a kuring_health's `cause`.
#define KURING_CAUSE_SIZE 1024

// The record goes to its `partition`, whatever its key.
#define KURING_HAS_PARTITION 1

// The record has its `timestamp`, and not the time of the send.
#define KURING_HAS_TIMESTAMP 2

// The record's outcome comes out of kuring_poll, with its `token`.
#define KURING_HAS_TOKEN 4

// The record's `value` points to `value_len` kuring_pieces, which make up the value one after
// another. With more than 16, a send allocates.
#define KURING_HAS_PIECES 8

// The first number of this header's version.
#define KURING_VERSION_MAJOR 0

// The second.
#define KURING_VERSION_MINOR 1

// The third.
#define KURING_VERSION_PATCH 0

// This header's version as one number, for #if: 1.2.3 is 1002003.
#define KURING_VERSION (((KURING_VERSION_MAJOR * 1000000) + (KURING_VERSION_MINOR * 1000)) + KURING_VERSION_PATCH)

// What a call or a record came to. Later versions may add values, which are all errors.
enum kuring_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // No error.
    KURING_OK = 0,
    // There is no room in buffer.memory. Poll, and try again.
    KURING_FULL = 1,
    // The topic's partitions are not known yet.
    KURING_NOT_READY = 2,
    // A deadline passed.
    KURING_TIMED_OUT = 3,
    // A setting is unknown, has a bad value or conflicts with another.
    KURING_CONFIG = 4,
    // An argument is invalid, or the call is out of turn.
    KURING_MISUSE = 5,
    // The topic is illegal or missing, or lacks the partition.
    KURING_NO_DESTINATION = 6,
    // The record cannot be sent as it is.
    KURING_INVALID_RECORD = 7,
    // The record is larger than the producer or the topic allows.
    KURING_TOO_LARGE = 8,
    // TLS or the SASL login fails.
    KURING_AUTHENTICATION = 9,
    // A broker refused.
    KURING_BROKER = 10,
    // A connection failed, and no retry was left.
    KURING_NETWORK = 11,
    // An earlier record of the partition failed, under enable.gapless.guarantee.
    KURING_HALTED = 12,
    // A flush or a close found that records had failed.
    KURING_UNDELIVERED = 13,
    // The transaction has failed or was aborted.
    KURING_ABORTED = 14,
    // A commit has begun, and whether it succeeds is not known.
    KURING_IN_DOUBT = 15,
    // A newer producer has the same transactional.id.
    KURING_FENCED = 16,
    // The producer is closed, or this process is a forked child.
    KURING_CLOSED = 17,
    // The operating system refused memory, a thread or an I/O facility.
    KURING_SYSTEM = 18,
    // A bug in kuring.
    KURING_INTERNAL = 19,
    // The record stays in the file at buffer.path, and the next producer sends it. Do not send it
    // again. A flush or a close returns this if records are kept and none has failed.
    KURING_KEPT = 20,
    // A recovered record is not sent, because it had failed already or the host has crashed.
    KURING_INTERRUPTED = 21,
    // kuring_purge has failed the record.
    KURING_PURGED = 22,
    // The mark has no answer yet.
    KURING_PENDING = 23,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum kuring_status kuring_status;
#else
typedef int32_t kuring_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a producer is doing. It follows events within a quarter of a second.
enum kuring_state
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It has not yet learned the cluster's brokers and got its producer id.
    KURING_STATE_CONNECTING = 0,
    // It can write to the cluster. A topic may still have a problem.
    KURING_STATE_READY = 1,
    // The cluster, or a broker or partition that it needs, is failing. It keeps trying.
    KURING_STATE_DEGRADED = 2,
    // It will not recover.
    KURING_STATE_FATAL = 3,
    // It has been closed.
    KURING_STATE_CLOSED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum kuring_state kuring_state;
#else
typedef int32_t kuring_state;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a metric's values behave.
enum kuring_metric_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A total, which only rises.
    KURING_COUNTER = 0,
    // A level, which rises and falls.
    KURING_GAUGE = 1,
    // Durations, counted in buckets.
    KURING_HISTOGRAM = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum kuring_metric_kind kuring_metric_kind;
#else
typedef int32_t kuring_metric_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What to do about an error of a transaction.
enum kuring_recovery
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // The error was not a transaction's, or it changed nothing.
    KURING_RECOVERY_NONE = 0,
    // Make the same call again.
    KURING_RECOVERY_RETRY = 1,
    // Abort, and do the work again in a new transaction.
    KURING_RECOVERY_ABORT = 2,
    // Close the producer.
    KURING_RECOVERY_FATAL = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum kuring_recovery kuring_recovery;
#else
typedef int32_t kuring_recovery;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a token provider puts its answer. One thread at a time may use it, until the provider returns.
typedef struct kuring_bearer kuring_bearer;

// The settings and the callbacks of a producer that is not started yet.
typedef struct kuring_builder kuring_builder;

// The outcomes of the records that one kuring_send_all has accepted.
typedef struct kuring_deliveries kuring_deliveries;

// The sender of a producer that has no thread for it. Only the thread that built it may use it or
// free it, and any other gets KURING_MISUSE. Any thread may use the producer.
//
// On the driver's thread, a call that waits, such as kuring_flush, runs turns meanwhile.
typedef struct kuring_driver kuring_driver;

// Says whether every record accepted before it was written. For checkpoints: save a position once
// the mark made after it says KURING_OK.
typedef struct kuring_mark kuring_mark;

// A connection to one cluster, with its memory and its sender.
typedef struct kuring_producer kuring_producer;

// One topic of one producer.
typedef struct kuring_topic kuring_topic;

// An open transaction. Each of its calls waits for at most max.block.ms, and after an error
// kuring_last_recovery says what to do.
typedef struct kuring_transaction kuring_transaction;

// Gets a new token, and gives it to kuring_bearer_set, or else calls kuring_bearer_fail.
typedef void (*kuring_token_provider)(void *context, struct kuring_bearer *answer);

// Frees a callback's context. It is called once, on any thread, when the callback will not be called
// again. That may be after kuring_producer_free has returned, since a call that blocks is not waited
// for. If the function that was given the context fails, it is called at once.
typedef void (*kuring_release)(void *context);

// One of the settings in docs/settings.md.
typedef struct kuring_setting {
    // Such as "bootstrap.servers".
    const char *key;
    // Such as "localhost:9092".
    const char *value;
} kuring_setting;

// One header of a record.
typedef struct kuring_header {
    // Text.
    const char *key;
    // NULL is null.
    const void *value;
    // In bytes.
    size_t value_len;
} kuring_header;

// A send copies all of it. Start from zeros. A NULL key or value is null, which is not empty.
typedef struct kuring_record {
    // Any of the KURING_HAS_ flags, joined by |.
    uint32_t flags;
    // Numbered from 0.
    int32_t partition;
    // In milliseconds since the Unix epoch.
    int64_t timestamp;
    // Any number.
    uint64_t token;
    // It chooses the partition as in the Java client.
    const void *key;
    // In bytes.
    size_t key_len;
    // NULL makes a tombstone.
    const void *value;
    // In bytes, or with KURING_HAS_PIECES in pieces.
    size_t value_len;
    // They keep their order, and a key may repeat.
    const struct kuring_header *headers;
    // With more than 16, a send allocates.
    size_t header_count;
} kuring_record;

// Room for one record's value, inside its batch. Keep it anywhere, as on the stack, and end it once:
// by kuring_claim_commit or kuring_claim_withdraw. Its partition sends nothing further until then,
// so do not wait in between.
//
// One thread at a time may use it. It may be moved, after which the old copy must not be used. Its
// topic, and its transaction if it has one, must not be freed before it ends.
typedef struct kuring_claimed {
    // Where to write the value. It is not aligned, and holds old bytes. It is NULL if the call
    // failed, and once the claim has ended.
    void *value;
    // In bytes.
    size_t capacity;
    // For the library.
    uint64_t internal[30];
} kuring_claimed;

// What a readiness probe needs.
typedef struct kuring_health {
    // Treat a value that you do not know as not ready.
    kuring_state state;
    // Whether the sender does its I/O through io_uring, and not by polling.
    bool uses_io_uring;
    // How long the oldest record with no outcome has waited, or -1 if there is none. A broker that
    // hangs shows here long before it shows in the state.
    int64_t oldest_record_age_ms;
    // What is wrong, or "". A longer text is cut, and kuring_problems gives it whole.
    char cause[KURING_CAUSE_SIZE];
} kuring_health;

// Something that is wrong with the cluster, one broker or one topic. Later versions may add fields
// at the end.
typedef struct kuring_problem {
    // The place, the cause and the fix.
    const char *text;
    // For the problem of a topic its name, or NULL.
    const char *topic;
    // The topic's partitions that are failing.
    const int32_t *partitions;
    // It is 0 if the topic fails as a whole.
    size_t partition_count;
    // For the problem of a broker its id, or -1.
    int32_t broker;
    // Kafka's error code if the cause is a broker's answer, or 0.
    int16_t broker_code;
} kuring_problem;

// Hears one problem, which is good until it returns.
typedef void (*kuring_problem_visitor)(void *context, const struct kuring_problem *problem);

// Hears one line, with no line end, which is good until it returns.
typedef void (*kuring_logger)(void *context, const char *line);

// One bucket of a histogram.
typedef struct kuring_bucket {
    // Its upper bound. That of the last is infinity.
    double seconds;
    // How many durations are at most that long.
    uint64_t count;
} kuring_bucket;

// The value of a metric: for the producer, or for one topic, broker or cause. Later versions may
// add fields at the end.
typedef struct kuring_sample {
    // As in docs/monitoring.md, such as "kuring_records_written_total".
    const char *name;
    // One sentence that says what it measures.
    const char *help;
    // "topic", "broker", "cause" or NULL.
    const char *label;
    // Which one, or NULL.
    const char *label_value;
    // Later versions may add values.
    kuring_metric_kind kind;
    // For a histogram, how many durations it has. An age that is not known yet is NaN.
    double value;
    // For a histogram, their sum.
    double sum_seconds;
    // For a histogram, its buckets in rising order.
    const struct kuring_bucket *buckets;
    // It is 0 for the other kinds.
    size_t bucket_count;
} kuring_sample;

// Hears one sample, which is good until it returns.
typedef void (*kuring_sample_visitor)(void *context, const struct kuring_sample *sample);

// Hears a text of `len` bytes and a NUL, which is good until it returns.
typedef void (*kuring_text_visitor)(void *context, const char *text, size_t len);

// What became of one record. Later versions may add fields at the end.
typedef struct kuring_outcome {
    // The record's.
    uint64_t token;
    // KURING_OK if it was written.
    kuring_status status;
    // Where it was sent.
    int32_t partition;
    // -1 if it failed, or with acks=0.
    int64_t offset;
    // As in the log, or -1 if it failed.
    int64_t timestamp;
    // Why it failed, cut at 4 KiB, or NULL.
    const char *error;
    // It failed, but may be in the log, so that sending it again could duplicate it.
    bool may_be_written;
    // The topic that it was sent to.
    const char *topic;
    // The record if it failed, in a form that can be sent, or NULL. It names no partition.
    const struct kuring_record *record;
    // Kafka's error code if it failed by a broker's answer, or 0.
    int16_t broker_code;
    // It failed for a cause that can pass, so sending it again may succeed.
    bool is_retriable;
} kuring_outcome;

// Hears one outcome, which is good until it returns.
typedef void (*kuring_visitor)(void *context, const struct kuring_outcome *outcome);

// What a producer found in the file at buffer.path. Later versions may add fields at the end.
//
// The outcomes of these records come out of kuring_poll, with the tokens that an earlier process
// gave them. If your tokens are pointers or indexes, set buffer.report.recovered=false.
typedef struct kuring_recovered {
    // How many records of earlier producers it held. They go before anything newer.
    uint64_t records;
    // How many of those may be in the log already. The broker writes them once.
    uint64_t in_doubt;
    // How many of those fail at once, and are not sent.
    uint64_t failed;
    // How many more a crash of the host is known to have damaged. They get no outcome.
    uint64_t lost;
    // The token of the last record with one that was ever accepted, even if it is written by now.
    uint64_t last_token;
    // False if there was no such record, and after a crash of the host.
    bool has_last_token;
    // The host crashed while the file was open, so none of its records is sent.
    bool host_crashed;
} kuring_recovered;

// Runs on a new thread. `name` is the thread's, such as "kuring-sender", and is good until it returns.
typedef void (*kuring_thread_hook)(void *context, const char *name);

// How far a consumer has got in one partition.
typedef struct kuring_offset {
    // The topic that it reads.
    const char *topic;
    // Numbered from 0.
    int32_t partition;
    // That of the last record processed, or -1.
    int32_t leader_epoch;
    // The offset of the next record to read.
    int64_t next;
} kuring_offset;

// A consumer group, and the member that read the records.
typedef struct kuring_group {
    // The consumer's group.id.
    const char *id;
    // If it is NULL, the broker cannot refuse a consumer that has lost its place in the group.
    const char *member_id;
    // A static member's group.instance.id, or NULL.
    const char *instance_id;
    // The member's generation or epoch when it read.
    int32_t generation;
} kuring_group;

// One piece of a value, for KURING_HAS_PIECES.
typedef struct kuring_piece {
    // It may be NULL if `len` is 0.
    const void *data;
    // In bytes.
    size_t len;
} kuring_piece;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Gives the source of tokens for sasl.mechanism=OAUTHBEARER. `release` may be NULL.
//
// `provide` runs on a thread of its own, one call at a time, and may block. It is called at the
// start, before a token expires, and after a broker has refused one. After a failure it is called
// again, while the last token is used until it expires.
kuring_status kuring_builder_token_provider(const struct kuring_builder *builder,
                                            kuring_token_provider provide,
                                            void *context,
                                            kuring_release release);

// Answers with a token that is good for `lifetime_ms` from now, and with `count` SASL extensions.
kuring_status kuring_bearer_set(struct kuring_bearer *answer,
                                const char *token,
                                uint64_t lifetime_ms,
                                const struct kuring_setting *extensions,
                                size_t count);

// Answers that there is no token. `why` is logged, so keep secrets out of it.
kuring_status kuring_bearer_fail(struct kuring_bearer *answer, const char *why);

// Starts a producer from a properties file, unless that is NULL, and then from `count` settings.
// It does not wait for the cluster.
kuring_status kuring_producer_new(const char *properties_file,
                                  const struct kuring_setting *settings,
                                  size_t count,
                                  struct kuring_producer **producer);

// The same for a producer that sends only in transactions. It needs a transactional.id, and begins
// at once to fence every earlier producer with that id.
kuring_status kuring_producer_new_transactional(const char *properties_file,
                                                const struct kuring_setting *settings,
                                                size_t count,
                                                struct kuring_producer **producer);

// Takes what kuring_producer_new does, for a producer that needs callbacks too, or that you drive.
// The settings are checked when it is built.
kuring_status kuring_builder_new(const char *properties_file,
                                 const struct kuring_setting *settings,
                                 size_t count,
                                 struct kuring_builder **builder);

// Gives one more setting. A later value for a key replaces an earlier one.
kuring_status kuring_builder_set(const struct kuring_builder *builder,
                                 const char *key,
                                 const char *value);

// As kuring_producer_new. The builder can be used again, and its producers share its callbacks.
kuring_status kuring_build(const struct kuring_builder *builder, struct kuring_producer **producer);

// As kuring_producer_new_transactional.
kuring_status kuring_build_transactional(const struct kuring_builder *builder,
                                         struct kuring_producer **producer);

// Frees a builder, or NULL. Its producers go on.
void kuring_builder_free(struct kuring_builder *builder);

// Does what a kuring_send of each of `count` records in turn would, for much less CPU. It stops at the
// first that is refused, and returns that error.
//
// Whatever it returns, `accepted` gets the number of records that were accepted, and `deliveries` a
// handle on their outcomes, which must be freed. Either may be NULL. Asking for the handle allocates.
kuring_status kuring_send_all(const struct kuring_topic *topic,
                              const struct kuring_record *records,
                              size_t count,
                              size_t *accepted,
                              struct kuring_deliveries **deliveries);

// Like kuring_send_all, but stops with KURING_FULL or KURING_NOT_READY where that would wait. It takes
// no lock.
kuring_status kuring_try_send_all(const struct kuring_topic *topic,
                                  const struct kuring_record *records,
                                  size_t count,
                                  size_t *accepted,
                                  struct kuring_deliveries **deliveries);

// As kuring_send_all, with the rules of kuring_transaction_send.
kuring_status kuring_transaction_send_all(const struct kuring_transaction *transaction,
                                          const struct kuring_topic *topic,
                                          const struct kuring_record *records,
                                          size_t count,
                                          size_t *accepted,
                                          struct kuring_deliveries **deliveries);

// As kuring_try_send_all, with the rules of kuring_transaction_try_send.
kuring_status kuring_transaction_try_send_all(const struct kuring_transaction *transaction,
                                              const struct kuring_topic *topic,
                                              const struct kuring_record *records,
                                              size_t count,
                                              size_t *accepted,
                                              struct kuring_deliveries **deliveries);

// Gives KURING_OK once all of the records are written, or KURING_PENDING if some have no outcome after
// the timeout. With 0 it only looks. Once all have one, it gives the error of one that has failed, if
// any has. Tokens say which. One thread at a time may call it.
kuring_status kuring_deliveries_wait(const struct kuring_deliveries *deliveries,
                                     uint32_t timeout_ms);

// Frees the handle, or NULL. Its records are still sent, and a flush reports their failures.
void kuring_deliveries_free(struct kuring_deliveries *deliveries);

// Like kuring_send, for a value that you then write yourself, of at most `capacity` bytes. `record`
// gives the rest, and has no value.
kuring_status kuring_claim(const struct kuring_topic *topic,
                           const struct kuring_record *record,
                           size_t capacity,
                           struct kuring_claimed *claimed);

// The same for kuring_try_send. Neither it nor the commit takes a lock or allocates.
kuring_status kuring_try_claim(const struct kuring_topic *topic,
                               const struct kuring_record *record,
                               size_t capacity,
                               struct kuring_claimed *claimed);

// The same for kuring_transaction_send. Withdrawing the record fails the transaction.
kuring_status kuring_transaction_claim(const struct kuring_transaction *transaction,
                                       const struct kuring_topic *topic,
                                       const struct kuring_record *record,
                                       size_t capacity,
                                       struct kuring_claimed *claimed);

// The same for kuring_transaction_try_send.
kuring_status kuring_transaction_try_claim(const struct kuring_transaction *transaction,
                                           const struct kuring_topic *topic,
                                           const struct kuring_record *record,
                                           size_t capacity,
                                           struct kuring_claimed *claimed);

// Accepts the record, whose value is the first `len` bytes. You must have written all of those. It
// ends the claim even if it fails: with a `len` over the capacity, the record is withdrawn.
kuring_status kuring_claim_commit(struct kuring_claimed *claimed, size_t len);

// Ends a claim without sending. The record has no outcome, and its neighbours are not affected.
kuring_status kuring_claim_withdraw(struct kuring_claimed *claimed);

// Like kuring_build, but starts no sender thread. The calling thread does that work, by calling
// kuring_driver_turn. The producer and the driver may be freed in either order.
kuring_status kuring_build_driven(const struct kuring_builder *builder,
                                  struct kuring_producer **producer,
                                  struct kuring_driver **driver);

// The same for kuring_build_transactional.
kuring_status kuring_build_transactional_driven(const struct kuring_builder *builder,
                                                struct kuring_producer **producer,
                                                struct kuring_driver **driver);

// Sends what is ready, waits up to `timeout_ns` for something to happen, and queues the outcomes that
// have come. It may return early, and with 0 or less it never sleeps. It returns KURING_CLOSED once
// the producer has closed.
kuring_status kuring_driver_turn(const struct kuring_driver *driver,
                                 int64_t timeout_ns);

// Gives the one descriptor to wait on for reading, by level or by edge. It stays the same until the
// driver is freed. Never read it or close it.
kuring_status kuring_driver_fd(const struct kuring_driver *driver, int *fd);

// Arms the descriptor, and gives how long this thread may sleep. Call it last before each wait of
// your own loop, and kuring_driver_turn with 0 after that wait.
//
// The descriptor becomes readable if a turn is needed sooner. A send from this thread makes no
// system call and leaves it as it is, so after one, call this again before you sleep.
kuring_status kuring_driver_before_sleep(const struct kuring_driver *driver, int64_t *timeout_ns);

// The same for a callback of a loop that is not yours, such as Asio's or libuv's, where other code
// runs before the thread sleeps. Its sends make the descriptor readable too, at the price of one
// system call for the first of them.
kuring_status kuring_driver_before_await(const struct kuring_driver *driver, int64_t *timeout_ns);

// Frees a driver, or NULL. A producer that is not closed is first closed, which may take
// request.timeout.ms. After an error the driver is not freed.
kuring_status kuring_driver_free(struct kuring_driver *driver);

// Fills in `health`. It never waits or takes a lock.
kuring_status kuring_producer_health(const struct kuring_producer *producer,
                                     struct kuring_health *health);

// Calls `visit` for all that is known to be wrong: first with the cluster, then with each broker,
// then with each topic. It never waits, but it allocates.
kuring_status kuring_problems(const struct kuring_producer *producer,
                              kuring_problem_visitor visit,
                              void *context);

// Sends the errors, warnings and notices of every producer to `log`, which are otherwise dropped.
// It can be called once. `log` and `context` are kept for good, and kuring's threads call it,
// several at once; it should be quick.
kuring_status kuring_set_logger(kuring_logger log, void *context);

// Asks what kuring_flush does, without waiting and without hurrying any batch. Its answer counts as
// told to the thread that makes it. This call takes a lock and allocates.
kuring_status kuring_mark_new(const struct kuring_producer *producer, struct kuring_mark **mark);

// The same for kuring_transaction_flush. The mark does not keep the transaction open.
kuring_status kuring_transaction_mark(const struct kuring_transaction *transaction,
                                      struct kuring_mark **mark);

// Gives the mark's answer, or KURING_PENDING if there is none after the timeout. With 0 it only
// looks. Once there is an answer, every call gives it. One thread at a time may call it.
kuring_status kuring_mark_wait(const struct kuring_mark *mark, uint32_t timeout_ms);

// Frees a mark, or NULL. One that has given no answer leaves its failures for the next mark or flush.
void kuring_mark_free(struct kuring_mark *mark);

// Takes a snapshot of the metrics, and calls `visit` for each sample. It takes a lock and allocates,
// so call it away from the thread that must be quick.
kuring_status kuring_metrics(const struct kuring_producer *producer,
                             kuring_sample_visitor visit,
                             void *context);

// The same, but it calls `visit` once, with the whole snapshot in Prometheus's text format.
kuring_status kuring_prometheus(const struct kuring_producer *producer,
                                kuring_text_visitor visit,
                                void *context);

// Puts in `count` how many partitions a topic has, as the producer last heard. For a topic that it
// has not heard of, it waits up to max.block.ms. It takes a lock and allocates.
kuring_status kuring_partition_count(const struct kuring_producer *producer,
                                     const char *topic,
                                     int32_t *count);

// Ends the linger of every record accepted so far, and returns at once. Call it at the end of a
// burst. It takes no lock and allocates nothing, and makes a system call only to wake the sender.
kuring_status kuring_send_now(const struct kuring_producer *producer);

// Waits for the outcomes of all records accepted so far. KURING_OK means that all were written,
// except those whose failure an earlier flush on this thread has reported. Every thread is told
// once of each failed record, whichever thread sent it.
kuring_status kuring_flush(const struct kuring_producer *producer, uint32_t timeout_ms);

// Fails with KURING_PURGED every record that cannot have reached a broker's log: those of `topic`,
// or all if that is NULL. It puts their number in `count` unless that is NULL. After
// KURING_TIMED_OUT the purge still takes place.
kuring_status kuring_purge(const struct kuring_producer *producer,
                           const char *topic,
                           uint32_t timeout_ms,
                           uint64_t *count);

// Refuses further records, flushes, fails what is left after the timeout, and stops the sender. An
// open transaction is aborted. Outcomes can still be polled afterwards.
//
// With buffer.path, what is left after the timeout is kept in the file and does not fail.
kuring_status kuring_close(const struct kuring_producer *producer, uint32_t timeout_ms);

// Frees a producer, or NULL. One that is not closed is first closed, which may take
// request.timeout.ms. Its topics and transactions may be freed before or after.
void kuring_producer_free(struct kuring_producer *producer);

// Calls `visit` for up to `limit` outcomes, in order within each partition, and puts their number
// in `count` unless that is NULL. While one poll of a producer runs, another finds nothing.
//
// It never waits, and allocates nothing. Only a failed record with over 256 headers, or over 16 KiB
// of header keys, makes it enlarge its room for them.
//
// Records with tokens keep their share of buffer.memory until they are polled.
kuring_status kuring_poll(const struct kuring_producer *producer,
                          size_t limit,
                          kuring_visitor visit,
                          void *context,
                          size_t *count);

// Gives the descriptor to wait on for reading after kuring_queue_arm, by level or by edge. It stays
// the same until the producer is freed. Never read it or close it.
kuring_status kuring_queue_fd(const struct kuring_producer *producer, int *fd);

// Has the next outcome make the descriptor readable. Call it before every wait. `may_wait` is false
// if you must poll first, and while a poll runs. A queue that is not armed costs no system call.
kuring_status kuring_queue_arm(const struct kuring_producer *producer, bool *may_wait);

// Makes another handle on the same producer, with an outcome queue of its own. The records of the
// topics that are made from it have their outcomes there alone. Recovered records have theirs in the
// first handle's queue.
//
// All handles share their batches, connections and buffer.memory, so a flush, a purge or a close is
// for all of them. Freeing one discards its outcomes, and only freeing the last closes the producer.
kuring_status kuring_shard_new(const struct kuring_producer *producer,
                               struct kuring_producer **shard);

// What the producer found, which is good until it is freed. It is NULL without buffer.path, and
// for a NULL producer.
const struct kuring_recovered *kuring_producer_recovered(const struct kuring_producer *producer);

// Puts in `token` the last one that earlier producers accepted among those whose top byte is
// `writer`. It returns false if there is none, or a pointer is NULL.
bool kuring_last_token_of(const struct kuring_producer *producer, uint8_t writer, uint64_t *token);

// Calls `visit` for each recovered record that has failed so far and that kuring_poll does not
// give, as when it has no token, and puts their number in `count` unless that is NULL. Each then
// leaves the file. Call it after kuring_flush and before kuring_close: those that are not taken
// stay for the next producer. Without buffer.path it finds nothing.
kuring_status kuring_take_failures(const struct kuring_producer *producer,
                                   kuring_visitor visit,
                                   void *context,
                                   size_t *count);

// The cause and the fix of the last error that a call returned on this thread, or "". It is good
// until the thread's next call to this library.
const char *kuring_last_error(void);

// What to do about that error.
kuring_recovery kuring_last_recovery(void);

// Whether the cause of that error can pass by itself, so that the same call may succeed later.
bool kuring_last_is_retriable(void);

// Kafka's error code if that error was a broker's answer, or 0.
int16_t kuring_last_broker_code(void);

// Has each of the producer's threads call `hook` before its work, for instance to set its priority.
// Several may do so at once. `release` may be NULL.
kuring_status kuring_builder_on_thread_start(const struct kuring_builder *builder,
                                             kuring_thread_hook hook,
                                             void *context,
                                             kuring_release release);

// Makes a handle for sending to a topic, without waiting. Keep it: this call takes a lock.
kuring_status kuring_topic_new(const struct kuring_producer *producer,
                               const char *name,
                               struct kuring_topic **topic);

// Waits until a record would go straight out. kuring_try_send needs this first.
kuring_status kuring_topic_ready(const struct kuring_topic *topic, uint32_t timeout_ms);

// Frees a topic, or NULL. Its records are still sent.
void kuring_topic_free(struct kuring_topic *topic);

// Accepts a record, waiting up to max.block.ms for the topic's partitions and for room. After an
// error the record is not sent, and has no outcome.
kuring_status kuring_send(const struct kuring_topic *topic, const struct kuring_record *record);

// Like kuring_send, but returns KURING_FULL or KURING_NOT_READY where that would wait. It takes no
// lock and allocates nothing, apart from what a thread's first error sets up.
kuring_status kuring_try_send(const struct kuring_topic *topic, const struct kuring_record *record);

// Waits until earlier producers with this transactional.id are fenced, and what they left open is
// settled. kuring_begin does so too.
kuring_status kuring_init_transactions(const struct kuring_producer *producer);

// Opens a transaction. A producer has one open at a time.
kuring_status kuring_begin(const struct kuring_producer *producer,
                           struct kuring_transaction **transaction);

// As kuring_send, for a record with no token. A record that fails, now or later, fails the
// transaction. KURING_MISUSE does only for a topic of another transactional producer.
kuring_status kuring_transaction_send(const struct kuring_transaction *transaction,
                                      const struct kuring_topic *topic,
                                      const struct kuring_record *record);

// As kuring_try_send. KURING_FULL and KURING_NOT_READY leave the transaction as it was.
kuring_status kuring_transaction_try_send(const struct kuring_transaction *transaction,
                                          const struct kuring_topic *topic,
                                          const struct kuring_record *record);

// Makes `count` offsets the group's committed ones if, and when, the transaction commits.
kuring_status kuring_transaction_send_offsets(const struct kuring_transaction *transaction,
                                              const struct kuring_offset *offsets,
                                              size_t count,
                                              const struct kuring_group *group);

// Sends without lingering every record accepted so far, and waits until they are written. That
// commits nothing. After KURING_TIMED_OUT the transaction goes on.
kuring_status kuring_transaction_flush(const struct kuring_transaction *transaction,
                                       uint32_t timeout_ms);

// Waits for every record to be written, and commits. After KURING_IN_DOUBT only another commit may
// follow.
kuring_status kuring_commit(const struct kuring_transaction *transaction);

// Aborts. It may be called again.
kuring_status kuring_abort(const struct kuring_transaction *transaction);

// Frees a transaction, or NULL, without waiting. It is aborted unless a commit has begun.
void kuring_transaction_free(struct kuring_transaction *transaction);

// The KURING_VERSION of the library that is linked. A program needs one that is at least that of
// the header it was compiled with.
uint32_t kuring_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KURING_H */
