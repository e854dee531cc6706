// Calls every function of the C++ headers, on real Kafka. installed.sh runs it under AddressSanitizer,
// checks by gcov that none is left out, and reads back what it has written.
//
//     wrapper PLAINTEXT_BROKER SASL_PLAINTEXT_BROKER TOPIC BUFFER_FILE UNSIGNED_TOKEN

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <source_location>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include <poll.h>

#include <kuring.hpp>

// The sanitizer's allocator serves both C++ and Rust, so its hooks count for the two.
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, std::size_t),
                                                         void (*)(const volatile void *));

namespace {

using namespace std::chrono_literals;
using here = std::source_location;
using kuring::record;

template <class... T>
constexpr bool are_move_only = ((std::is_nothrow_move_assignable_v<T> && !std::is_copy_constructible_v<T>) && ...);
static_assert(are_move_only<kuring::builder, kuring::producer, kuring::driver, kuring::topic, kuring::claim,
                            kuring::deliveries, kuring::mark, kuring::transaction>);
static_assert(!kuring::callback<void (*)(const kuring_outcome &), const kuring_outcome &>);
static_assert(!std::is_convertible_v<std::span<const int>, kuring::bytes>);
#if KURING_VERSION < 1000
#error "the preprocessor cannot compare versions"
#endif

constexpr auto patience = 60s;
const char *brokers, *name;
thread_local std::size_t allocator_calls = 0;

void expect(bool holds, here place = here::current()) {
    if (!holds) {
        std::fprintf(stderr, "%s:%u failed; the last error is: %s\n",
                     place.file_name(), place.line(), kuring_last_error());
        std::_Exit(EXIT_FAILURE);
    }
}

void ok(kuring::status status, here place = here::current()) { expect(status.ok(), place); }

template <class T>
T must(kuring::result<T> result, here place = here::current()) {
    ok(result, place);
    return std::move(result.value);
}

template <class Condition>
void wait_until(Condition holds, here place = here::current()) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!holds()) {
        expect(std::chrono::steady_clock::now() < deadline, place);
        std::this_thread::sleep_for(1ms);
    }
}

bool is_readable(int fd, std::chrono::nanoseconds timeout) {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, static_cast<int>(std::min<std::chrono::nanoseconds>(timeout, patience) / 1ms)) == 1;
}

bool equals(kuring::field field, std::string_view text) {
    return field && std::ranges::equal(*field, std::as_bytes(std::span(text)));
}

kuring::status commit(kuring::claim claim, std::string_view text) {
    std::ranges::copy(std::as_bytes(std::span(text)), claim.room().begin());
    return claim.commit(text.size());
}

// Nothing is sent until it is hurried.
kuring::builder lingering() {
    return must(kuring::builder::make(
        {{"bootstrap.servers", brokers}, {"linger.ms", "600000"}, {"delivery.timeout.ms", "900000"}}));
}

kuring::topic ready_topic(const kuring::producer &producer) {
    auto topic = must(producer.topic(name));
    ok(topic.ready(patience));
    return topic;
}

void sending_allocates_nothing() {
    const auto producer = must(lingering().build());
    const auto topic = ready_topic(producer);
    expect(must(producer.partition_count(name)) == 1);
    const std::vector<unsigned char> vector{'v'};
    ok(topic.send(record().key("send").value(vector).partition(0)));
    // A thread's first error sets up the place for it.
    expect(topic.try_send(record().partition(1)).code() == KURING_NO_DESTINATION);

    const std::size_t before = allocator_calls;
    const std::array headers{kuring::header("a", "1"), kuring::header("null", nullptr)};
    ok(topic.try_send(record().key("headers").value("v").headers(headers)));
    const kuring::bytes pieces[] = {"a", std::string_view(), std::span(vector)};
    ok(topic.try_send(record().key("pieces").pieces(pieces)));
    ok(topic.try_send(record().key("empty").pieces(pieces).value(std::string_view())));
    const std::array burst{record().key("tombstone"), record().partition(1), record().key("never")};
    const auto stopped = topic.try_send_all(burst);
    expect(stopped.code() == KURING_NO_DESTINATION && stopped.accepted == 1);

    auto claim = must(topic.try_claim(record().key("replaced"), 8));
    expect(claim.room().size() == 8);
    claim = must(topic.claim(record().key("claim").timestamp(7).token(5), 8));
    ok(commit(std::move(claim), "abc"));
    // cppcheck-suppress accessMoved
    expect(claim.room().empty());
    must(topic.try_claim(record().key("destroyed"), 8));
    ok(producer.send_now());
    wait_until([&] {
        return must(producer.poll(1, [](const kuring_outcome &outcome) noexcept {
            expect(outcome.token == 5 && outcome.timestamp == 7 && outcome.topic == std::string_view(name));
        })) == 1;
    });
    expect(before > 0 && allocator_calls == before);
    ok(producer.close(std::chrono::milliseconds::max()));
}

void a_shard_waits_for_its_failure_and_sends_it_again() {
    const auto shard = must(must(lingering().build()).shard());
    const auto topic = ready_topic(shard);
    const std::array headers{kuring::header("a", "1"), kuring::header("null", nullptr)};
    ok(topic.send(record().key("again").value("v").headers(headers).token(6)));
    const auto mark = must(shard.mark());
    expect(mark.wait(-1ms).code() == KURING_PENDING && must(shard.arm_queue()));
    expect(must(shard.purge(name, patience)) == 1 && is_readable(must(shard.queue_fd()), patience));
    expect(mark.wait(patience).code() == KURING_UNDELIVERED);

    const std::size_t before = allocator_calls;
    expect(1 == must(shard.poll(1, [&](const kuring_outcome &outcome) noexcept {
        const kuring_record &failed = *outcome.record;
        expect(outcome.status == KURING_PURGED);
        expect(equals(kuring::key_of(failed), "again") && equals(kuring::value_of(failed), "v"));
        const auto got = kuring::headers_of(failed);
        expect(got.size() == 2 && equals(kuring::value_of(got[0]), "1") && !kuring::value_of(got[1]));
        ok(topic.try_send(record(failed)));
    })));
    expect(allocator_calls == before);
    ok(shard.flush(patience));

    double written = 0;
    ok(shard.metrics([&](const kuring_sample &sample) noexcept {
        written += sample.name == std::string_view("kuring_records_written_total") ? sample.value : 0;
    }));
    std::string page;
    ok(shard.prometheus([&](std::string_view text) noexcept { page = text; }));
    expect(written == 1 && page.find("\nkuring_records_written_total{") != page.npos);
    wait_until([&] { return must(shard.health()).state == KURING_STATE_READY; });
}

void transactions_commit_and_abort() {
    const auto builder = must(kuring::builder::make({{"bootstrap.servers", brokers}, {"transactional.id", name}}));
    {
        const auto producer = must(builder.build_transactional());
        const auto topic = ready_topic(producer);
        ok(producer.init_transactions());
        const auto open = must(producer.begin_transaction());
        ok(open.send(topic, record().key("aborted").value("v")));
        ok(open.flush(patience));
        ok(open.abort());
    }
    const auto driven = must(builder.build_transactional_driven());
    const auto topic = ready_topic(driven.producer);
    const auto open = must(driven.producer.begin_transaction());
    ok(open.try_send(topic, record().key("committed").value("1")));
    ok(commit(must(open.claim(topic, record().key("committed"), 8)), "2"));
    ok(commit(must(open.try_claim(topic, record().key("committed"), 8)), "3"));
    const std::array burst{record().key("committed").value("4"), record().key("committed").value("5")};
    kuring::deliveries outcomes;
    ok(open.send_all(topic, std::span(burst).first(1), &outcomes));
    ok(open.try_send_all(topic, std::span(burst).last(1)));
    ok(must(open.mark()).wait(patience));
    ok(outcomes.wait(0ms));
    const kuring_offset offsets[] = {{name, 0, -1, 1}};
    ok(open.send_offsets(offsets, {name, nullptr, nullptr, 0}));
    ok(open.commit());
}

void a_driven_producer_sends_what_a_buffer_file_has_kept(const char *path) {
    const auto builder = lingering();
    ok(builder.set("buffer.path", path));
    ok(builder.set("metadata.wait", "false"));
    {
        // The close gives up in the first turn, before there is a connection.
        const auto [driver, producer] = must(builder.build_driven());
        const auto topic = must(producer.topic(name));
        ok(topic.try_send(record().key("kept").value("v").token(3)));
        ok(topic.try_send(record().key("misplaced").partition(99)));
        expect(producer.close(0ms).code() == KURING_KEPT && driver.turn(0ns).code() == KURING_CLOSED);
    }
    const auto driven = must(builder.build_driven());
    const kuring::producer &producer = driven.producer;
    expect(producer.recovered()->records == 2 && producer.last_token_of(0) == 3 && !producer.last_token_of(1));
    ok(producer.send_now());
    wait_until([&] {
        is_readable(must(driven.driver.fd()), must(driven.driver.before_sleep()));
        ok(driven.driver.turn(0ns));
        const auto check = [](const kuring_outcome &kept) noexcept { expect(kept.status == KURING_OK); };
        return must(producer.poll(1, check)) == 1;
    });
    expect(producer.flush(patience).code() == KURING_UNDELIVERED);
    expect(1 == must(producer.take_failures([](const kuring_outcome &failed) noexcept {
        expect(equals(kuring::key_of(*failed.record), "misplaced"));
    })));

    const auto topic = ready_topic(producer);
    must(driven.driver.before_await());
    ok(topic.try_send(record().key("awaited").value("v")));
    ok(producer.send_now());
    expect(is_readable(must(driven.driver.fd()), patience));
    ok(producer.close(patience));
}

void callbacks_log_in_and_are_destroyed(const char *secured, const char *token) {
    struct shared {
        std::atomic<bool> has_token = false, has_sender = false;
    };
    const auto state = std::make_shared<shared>();
    {
        const auto builder = must(kuring::builder::make({{"bootstrap.servers", secured},
                                                         {"security.protocol", "SASL_PLAINTEXT"},
                                                         {"sasl.mechanism", "OAUTHBEARER"}}));
        ok(builder.token_provider([state, token](kuring::bearer answer) noexcept {
            state->has_token ? answer.set(token, 1h) : answer.fail("the vault is sealed");
        }));
        ok(builder.on_thread_start([state](std::string_view thread) noexcept {
            if (thread == "kuring-sender") {
                state->has_sender = true;
            }
        }));
        const auto producer = must(builder.build());
        wait_until([&] {
            bool is_named = false;
            ok(producer.problems([&](const kuring_problem &problem) noexcept {
                is_named |= std::string_view(problem.text).find("the vault is sealed") != std::string_view::npos;
            }));
            return is_named;
        });
        state->has_token = true;
        const auto topic = must(producer.topic(name));
        wait_until([&] { return topic.ready(1s).ok(); });
        kuring::deliveries outcomes;
        ok(topic.send_all(std::array{record().key("logged-in").value("v")}, &outcomes));
        ok(outcomes.wait(patience));
        ok(producer.close(patience));
    }
    expect(state->has_sender);
    wait_until([&] { return state.use_count() == 1; });
}

void empty_owners_answer_misuse() {
    expect(kuring::producer().topic(name).code() == KURING_MISUSE);
    expect(kuring::topic().try_claim(record(), 1).value.commit(0).code() == KURING_MISUSE);
    expect(kuring::deliveries().wait(0ms).code() == KURING_MISUSE);
    expect(kuring::builder().build_driven().value.driver.turn(0ns).code() == KURING_MISUSE);
    expect(kuring::builder::make({}, "/no/such/file").code() == KURING_CONFIG);
}

}  // namespace

int main(int argc, char **argv) {
    expect(argc == 6 && kuring_version() == KURING_VERSION);
    brokers = argv[1];
    name = argv[3];
    __sanitizer_install_malloc_and_free_hooks([](const volatile void *, std::size_t) { allocator_calls++; },
                                              [](const volatile void *) { allocator_calls++; });
    sending_allocates_nothing();
    a_shard_waits_for_its_failure_and_sends_it_again();
    transactions_commit_and_abort();
    a_driven_producer_sends_what_a_buffer_file_has_kept(argv[4]);
    callbacks_log_in_and_are_destroyed(argv[2], argv[5]);
    empty_owners_answer_misuse();
}
