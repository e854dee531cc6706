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

// The record goes to its `partition`, whatever its key.
#define KURING_HAS_PARTITION 1

// The record has its `timestamp`, and not the time of the send.
#define KURING_HAS_TIMESTAMP 2

// The record's outcome comes out of kuring_poll, with its `token`.
#define KURING_HAS_TOKEN 4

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
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum kuring_status kuring_status;
#else
typedef int32_t kuring_status;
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

// A connection to one cluster, with its memory and its sender thread.
typedef struct kuring_producer kuring_producer;

// One topic of one producer.
typedef struct kuring_topic kuring_topic;

// An open transaction. Each of its calls waits for at most max.block.ms, and after an error
// kuring_last_recovery says what to do.
typedef struct kuring_transaction kuring_transaction;

// Hears one line, with no line end, which is good until it returns.
typedef void (*kuring_logger)(void *context, const char *line);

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
    // Why it failed, or NULL.
    const char *error;
    // It failed, but may be in the log, so that sending it again could duplicate it.
    bool may_be_written;
} kuring_outcome;

// Hears one outcome, which is good until it returns.
typedef void (*kuring_visitor)(void *context, const struct kuring_outcome *outcome);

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
    // In bytes.
    size_t value_len;
    // They keep their order, and a key may repeat.
    const struct kuring_header *headers;
    // With more than 16, a send allocates.
    size_t header_count;
} kuring_record;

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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Sends the errors, warnings and notices of every producer to `log`, which are otherwise dropped.
// It can be called once. `log` and `context` are kept for good, and kuring's threads call it,
// several at once; it should be quick.
kuring_status kuring_set_logger(kuring_logger log, void *context);

// Calls `visit` for up to `limit` outcomes, in order within each partition, and puts their number
// in `count` unless that is NULL. It never waits, and allocates only for a failure's text. While one
// poll of a producer runs, another finds nothing.
//
// Records with tokens keep their share of buffer.memory until they are polled.
kuring_status kuring_poll(const struct kuring_producer *producer,
                          size_t limit,
                          kuring_visitor visit,
                          void *context,
                          size_t *count);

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

// Waits for the outcomes of all records accepted so far. KURING_OK means that all were written,
// and that none has failed since the last flush.
kuring_status kuring_flush(const struct kuring_producer *producer, uint32_t timeout_ms);

// Refuses further records, flushes, fails what is left after the timeout, and stops the sender. An
// open transaction is aborted. Outcomes can still be polled afterwards.
kuring_status kuring_close(const struct kuring_producer *producer, uint32_t timeout_ms);

// Frees a producer, or NULL. One that is not closed is first closed, which may take
// request.timeout.ms. Its topics and transactions may be freed before or after.
void kuring_producer_free(struct kuring_producer *producer);

// The cause and the fix of the last error that a call returned on this thread, or "". It is good
// until the thread's next call to this library.
const char *kuring_last_error(void);

// What to do about that error.
kuring_recovery kuring_last_recovery(void);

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

// Waits for every record to be written, and commits. After KURING_IN_DOUBT only another commit may
// follow.
kuring_status kuring_commit(const struct kuring_transaction *transaction);

// Aborts. It may be called again.
kuring_status kuring_abort(const struct kuring_transaction *transaction);

// Frees a transaction, or NULL, without waiting. It is aborted unless a commit has begun.
void kuring_transaction_free(struct kuring_transaction *transaction);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KURING_H */
