// The C++20 interface of kuring: owners and spans over kuring.h, which documents each call.
// docs/c.md is the manual.
//
// Each owner can be moved but not copied, and frees its handle when it is destroyed. Only the two
// functions that keep a callback add an allocation or can throw. It compiles with -fno-exceptions.

#ifndef KURING_HPP
#define KURING_HPP

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include <kuring.h>
#include <kuring/record.hpp>
#include <kuring/result.hpp>

namespace kuring {

// Room for one record's value, inside its batch. The partition sends nothing further until the claim
// ends. Destroying it withdraws the record. It must not outlive its topic or its transaction.
class claim {
public:
    // The library's part is left unset, because a send should not pay to fill it.
    claim() noexcept { forget(); }
    claim(claim &&other) noexcept { take(other); }
    claim &operator=(claim &&other) noexcept {
        if (this != &other) {
            withdraw();
            take(other);
        }
        return *this;
    }
    ~claim() { withdraw(); }

    // Where to write the value. It is empty once the claim has ended.
    std::span<std::byte> room() const noexcept {
        return {static_cast<std::byte *>(raw_.value), raw_.capacity};
    }
    // Sends the record, with the first `len` bytes as its value.
    status commit(std::size_t len) noexcept { return status(kuring_claim_commit(&raw_, len)); }
    void withdraw() noexcept {
        if (raw_.value) {
            kuring_claim_withdraw(&raw_);
        }
    }

private:
    friend class topic;
    friend class transaction;

    template <class Function, class... Arguments>
    static result<claim> open(Function function, Arguments... arguments) noexcept {
        return result<claim>([&](claim &made) { return function(arguments..., &made.raw_); });
    }
    void take(claim &other) noexcept {
        std::memcpy(&raw_, &other.raw_, sizeof raw_);
        other.forget();
    }
    void forget() noexcept {
        raw_.value = nullptr;
        raw_.capacity = 0;
    }

    kuring_claimed raw_;
};

// The outcomes of the records that one send_all has accepted.
class deliveries : public detail::owner<kuring_deliveries, kuring_deliveries_free> {
public:
    using owner::owner;

    // KURING_PENDING if some have no outcome yet.
    status wait(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_deliveries_wait(get(), detail::millis(timeout)));
    }
};

// What a send_all came to. The first `accepted` records are on their way, also after an error.
struct [[nodiscard]] burst : status {
    template <class Function, class... Arguments>
    burst(std::span<const record> records, deliveries *outcomes, Function function, Arguments... arguments) noexcept
        : status(KURING_OK) {
        kuring_deliveries *made = nullptr;
        code_ = function(arguments..., reinterpret_cast<const kuring_record *>(records.data()), records.size(),
                         &accepted, outcomes ? &made : nullptr);
        if (outcomes) {
            *outcomes = deliveries(made);
        }
    }

    std::size_t accepted = 0;
};

class topic : public detail::owner<kuring_topic, kuring_topic_free> {
public:
    using owner::owner;

    status ready(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_topic_ready(get(), detail::millis(timeout)));
    }
    status send(const record &sent) const noexcept { return status(kuring_send(get(), sent.get())); }
    status try_send(const record &sent) const noexcept {
        return status(kuring_try_send(get(), sent.get()));
    }
    // Asking for the outcomes allocates.
    burst send_all(std::span<const record> records, deliveries *outcomes = nullptr) const noexcept {
        return {records, outcomes, kuring_send_all, get()};
    }
    burst try_send_all(std::span<const record> records, deliveries *outcomes = nullptr) const noexcept {
        return {records, outcomes, kuring_try_send_all, get()};
    }
    // `sent` has all but the value, which will be at most `capacity` bytes.
    result<kuring::claim> claim(const record &sent, std::size_t capacity) const noexcept {
        return claim::open(kuring_claim, get(), sent.get(), capacity);
    }
    result<kuring::claim> try_claim(const record &sent, std::size_t capacity) const noexcept {
        return claim::open(kuring_try_claim, get(), sent.get(), capacity);
    }
};

class mark : public detail::owner<kuring_mark, kuring_mark_free> {
public:
    using owner::owner;

    // KURING_PENDING if there is no answer yet.
    status wait(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_mark_wait(get(), detail::millis(timeout)));
    }
};

// Destroying it aborts it, unless a commit has begun.
class transaction : public detail::owner<kuring_transaction, kuring_transaction_free> {
public:
    using owner::owner;

    status send(const topic &to, const record &sent) const noexcept {
        return status(kuring_transaction_send(get(), to.get(), sent.get()));
    }
    status try_send(const topic &to, const record &sent) const noexcept {
        return status(kuring_transaction_try_send(get(), to.get(), sent.get()));
    }
    burst send_all(const topic &to, std::span<const record> records, deliveries *outcomes = nullptr) const noexcept {
        return {records, outcomes, kuring_transaction_send_all, get(), to.get()};
    }
    burst try_send_all(const topic &to, std::span<const record> records,
                       deliveries *outcomes = nullptr) const noexcept {
        return {records, outcomes, kuring_transaction_try_send_all, get(), to.get()};
    }
    result<kuring::claim> claim(const topic &to, const record &sent, std::size_t capacity) const noexcept {
        return claim::open(kuring_transaction_claim, get(), to.get(), sent.get(), capacity);
    }
    result<kuring::claim> try_claim(const topic &to, const record &sent, std::size_t capacity) const noexcept {
        return claim::open(kuring_transaction_try_claim, get(), to.get(), sent.get(), capacity);
    }
    status send_offsets(std::span<const kuring_offset> offsets, const kuring_group &group) const noexcept {
        return status(kuring_transaction_send_offsets(get(), offsets.data(), offsets.size(), &group));
    }
    status flush(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_transaction_flush(get(), detail::millis(timeout)));
    }
    result<kuring::mark> mark() const noexcept {
        return detail::fetch<kuring::mark, kuring_mark *>(kuring_transaction_mark, get());
    }
    status commit() const noexcept { return status(kuring_commit(get())); }
    status abort() const noexcept { return status(kuring_abort(get())); }
};

// Destroying one that is not closed closes it, which may take request.timeout.ms.
class producer : public detail::owner<kuring_producer, kuring_producer_free> {
public:
    using owner::owner;

    result<kuring::topic> topic(const char *name) const noexcept {
        return detail::fetch<kuring::topic, kuring_topic *>(kuring_topic_new, get(), name);
    }
    result<std::int32_t> partition_count(const char *name) const noexcept {
        return detail::fetch<std::int32_t>(kuring_partition_count, get(), name);
    }
    status send_now() const noexcept { return status(kuring_send_now(get())); }

    // Gives the number of outcomes.
    template <callback<const kuring_outcome &> F>
    result<std::size_t> poll(std::size_t limit, F visit) const noexcept {
        return detail::fetch<std::size_t>(kuring_poll, get(), limit, detail::visit<F, kuring_outcome>, &visit);
    }
    result<int> queue_fd() const noexcept { return detail::fetch<int>(kuring_queue_fd, get()); }
    // Gives true if it is safe to wait for the descriptor, and false if a poll is due first.
    result<bool> arm_queue() const noexcept { return detail::fetch<bool>(kuring_queue_arm, get()); }
    result<producer> shard() const noexcept {
        return detail::fetch<producer, kuring_producer *>(kuring_shard_new, get());
    }

    result<kuring::mark> mark() const noexcept {
        return detail::fetch<kuring::mark, kuring_mark *>(kuring_mark_new, get());
    }
    status flush(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_flush(get(), detail::millis(timeout)));
    }
    // Purges the topic of this name, or all if it is nullptr, and gives the number of records.
    result<std::uint64_t> purge(const char *name, std::chrono::milliseconds timeout) const noexcept {
        return detail::fetch<std::uint64_t>(kuring_purge, get(), name, detail::millis(timeout));
    }
    status close(std::chrono::milliseconds timeout) const noexcept {
        return status(kuring_close(get(), detail::millis(timeout)));
    }

    status init_transactions() const noexcept { return status(kuring_init_transactions(get())); }
    result<transaction> begin_transaction() const noexcept {
        return detail::fetch<transaction, kuring_transaction *>(kuring_begin, get());
    }

    result<kuring_health> health() const noexcept {
        return detail::fetch<kuring_health>(kuring_producer_health, get());
    }
    template <callback<const kuring_problem &> F>
    status problems(F visit) const noexcept {
        return status(kuring_problems(get(), detail::visit<F, kuring_problem>, &visit));
    }
    template <callback<const kuring_sample &> F>
    status metrics(F visit) const noexcept {
        return status(kuring_metrics(get(), detail::visit<F, kuring_sample>, &visit));
    }
    template <callback<std::string_view> F>
    status prometheus(F visit) const noexcept {
        const auto hear = [](void *context, const char *text, std::size_t len) noexcept {
            (*static_cast<F *>(context))(std::string_view(text, len));
        };
        return status(kuring_prometheus(get(), hear, &visit));
    }

    // It is nullptr without buffer.path.
    const kuring_recovered *recovered() const noexcept { return kuring_producer_recovered(get()); }
    std::optional<std::uint64_t> last_token_of(std::uint8_t writer) const noexcept {
        std::uint64_t token = 0;
        return kuring_last_token_of(get(), writer, &token) ? std::optional(token) : std::nullopt;
    }
    template <callback<const kuring_outcome &> F>
    result<std::size_t> take_failures(F visit) const noexcept {
        return detail::fetch<std::size_t>(kuring_take_failures, get(), detail::visit<F, kuring_outcome>, &visit);
    }
};

// The sender of a producer that has no thread for it. Use it and destroy it on the thread that built
// it: anywhere else a call answers KURING_MISUSE, and the destructor leaks it.
class driver : public detail::owner<kuring_driver, kuring_driver_free> {
public:
    using owner::owner;

    // KURING_CLOSED once the producer has closed.
    status turn(std::chrono::nanoseconds timeout) const noexcept {
        return status(kuring_driver_turn(get(), timeout.count()));
    }
    result<int> fd() const noexcept { return detail::fetch<int>(kuring_driver_fd, get()); }
    // These two give how long the thread may sleep.
    result<std::chrono::nanoseconds> before_sleep() const noexcept {
        return detail::fetch<std::chrono::nanoseconds, std::int64_t>(kuring_driver_before_sleep, get());
    }
    result<std::chrono::nanoseconds> before_await() const noexcept {
        return detail::fetch<std::chrono::nanoseconds, std::int64_t>(kuring_driver_before_await, get());
    }
};

struct driven {
    kuring::driver driver;
    kuring::producer producer;
};

// Where a token provider puts its answer.
class bearer {
public:
    explicit bearer(kuring_bearer *answer) noexcept : answer_(answer) {}

    // If an argument is invalid, that is the provider's failure.
    void set(const char *token, std::chrono::milliseconds lifetime,
             std::span<const kuring_setting> extensions = {}) const noexcept {
        const auto lifetime_ms = static_cast<std::uint64_t>(std::max<std::int64_t>(lifetime.count(), 0));
        kuring_bearer_set(answer_, token, lifetime_ms, extensions.data(), extensions.size());
    }
    void fail(const char *why) const noexcept { kuring_bearer_fail(answer_, why); }

private:
    kuring_bearer *answer_;
};

class builder : public detail::owner<kuring_builder, kuring_builder_free> {
public:
    using owner::owner;

    // The settings replace those of the file.
    static result<builder> make(std::initializer_list<kuring_setting> settings,
                                const char *properties_file = nullptr) noexcept {
        return detail::fetch<builder, kuring_builder *>(kuring_builder_new, properties_file,
                                                        settings.begin(), settings.size());
    }
    status set(const char *key, const char *value) const noexcept {
        return status(kuring_builder_set(get(), key, value));
    }

    // These two keep the callback on the heap, and destroy it once no thread can call it. So it should
    // own what it uses.
    template <callback<bearer> F>
    status token_provider(F provide) const {
        const auto call = [](void *context, kuring_bearer *answer) noexcept {
            (*static_cast<F *>(context))(bearer(answer));
        };
        return status(kuring_builder_token_provider(get(), call, new F(std::move(provide)), detail::release<F>));
    }
    // Several threads may call it at once.
    template <class F>
        requires callback<const F, std::string_view>
    status on_thread_start(F hook) const {
        const auto call = [](void *context, const char *name) noexcept {
            (*static_cast<const F *>(context))(std::string_view(name));
        };
        return status(kuring_builder_on_thread_start(get(), call, new F(std::move(hook)), detail::release<F>));
    }

    result<producer> build() const noexcept {
        return detail::fetch<producer, kuring_producer *>(kuring_build, get());
    }
    result<producer> build_transactional() const noexcept {
        return detail::fetch<producer, kuring_producer *>(kuring_build_transactional, get());
    }
    result<driven> build_driven() const noexcept { return drive(kuring_build_driven); }
    result<driven> build_transactional_driven() const noexcept {
        return drive(kuring_build_transactional_driven);
    }

private:
    template <class Function>
    result<driven> drive(Function start) const noexcept {
        kuring_producer *made = nullptr;
        kuring_driver *sender = nullptr;
        const kuring_status code = start(get(), &made, &sender);
        return {code, driven{driver(sender), producer(made)}};
    }
};

}  // namespace kuring

#endif
