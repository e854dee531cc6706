// A gateway on one thread. Its own epoll loop reads fills from a pipe or a socket on standard input,
// encodes each straight into its batch, and drives the sender. No record passes through another thread.
//
//     cmake -S capi/examples -B build && cmake --build build
//     printf 'ACME 100 10150\n' | build/gateway localhost:9092 TOPIC [PROPERTIES_FILE]
//
// A line is SYMBOL QUANTITY PRICE. Its record has the symbol as its key, and FIX fields as its value.

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include <sys/epoll.h>
#include <unistd.h>

#include <kuring.hpp>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_message = 128;

[[noreturn]] void die(const char *why) {
    std::fprintf(stderr, "error: %s\n", why);
    std::exit(EXIT_FAILURE);
}

void check(kuring::status status) {
    if (!status.ok()) {
        die(kuring_last_error());
    }
}

template <class T>
T must(kuring::result<T> result) {
    check(result);
    return std::move(result.value);
}

std::string_view take_word(std::string_view &line) {
    const std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    return word;
}

// Gives the length of the message, which is known only once it is written, or nothing for a bad line.
std::optional<std::size_t> encode(std::string_view line, std::span<std::byte> room) {
    std::size_t len = 0;
    for (const std::string_view tag : {"35=8|55=", "|32=", "|31="}) {
        const std::string_view word = take_word(line);
        if (word.empty() || len + tag.size() + word.size() > room.size()) {
            return std::nullopt;
        }
        for (const std::string_view text : {tag, word}) {
            std::ranges::copy(std::as_bytes(std::span(text)), room.subspan(len).begin());
            len += text.size();
        }
    }
    return line.empty() ? std::optional(len) : std::nullopt;
}

class gateway {
public:
    gateway(kuring::driven driven, const char *topic)
        : driver_(std::move(driven.driver)),
          producer_(std::move(driven.producer)),
          fills_(must(producer_.topic(topic))) {
        // On the driver's thread, a call that waits runs the turns itself.
        check(fills_.ready(60s));
        watch(EPOLL_CTL_ADD, must(driver_.fd()));
    }
    ~gateway() { close(epoll_); }

    // Returns whether every line was written.
    bool run() {
        while (!has_input_ended_ || unsent_ > 0 || written_ + failed_ < lines_) {
            // While buffer.memory is full, the input waits in its pipe.
            listen(!has_input_ended_ && !is_full_);
            if (wait_for_input()) {
                read_input();
            }
            send_lines();
            check(driver_.turn(0ns));
            // Outcomes come only in turns, so this thread has no need of the queue's descriptor.
            must(producer_.poll(SIZE_MAX, [this](const kuring_outcome &outcome) noexcept { hear(outcome); }));
            if (is_full_) {
                send_lines();
            }
        }
        // Each failure has been heard, so the close's own verdict is not needed.
        (void)producer_.close(10s);
        std::printf("%" PRIu64 " written, %" PRIu64 " failed\n", written_, failed_);
        return failed_ == 0;
    }

private:
    void watch(int operation, int fd) const {
        epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
        if (epoll_ctl(epoll_, operation, fd, &event) != 0) {
            die("epoll refused a descriptor; standard input must be a pipe or a socket");
        }
    }

    void listen(bool is_wanted) {
        if (std::exchange(is_listening_, is_wanted) != is_wanted) {
            watch(is_wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, STDIN_FILENO);
        }
    }

    // Sleeps until there is input, or until the driver needs a turn.
    bool wait_for_input() const {
        const auto sleep = std::min<std::chrono::nanoseconds>(must(driver_.before_sleep()), 1h);
        const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(sleep);
        std::array<epoll_event, 2> events{};
        const int count = epoll_wait(epoll_, events.data(), events.size(), static_cast<int>(timeout.count()));
        return std::any_of(events.begin(), events.begin() + std::max(count, 0),
                           [](const epoll_event &event) { return event.data.fd == STDIN_FILENO; });
    }

    void read_input() {
        const std::span room = std::span(input_).subspan(unsent_);
        if (room.empty()) {
            die("a line is too long");
        }
        const ssize_t count = read(STDIN_FILENO, room.data(), room.size());
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            die("cannot read standard input");
        }
        unsent_ += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
        has_input_ended_ = count == 0;
        if (has_input_ended_ && unsent_ > 0) {
            input_[unsent_++] = '\n';
        }
    }

    // Sends the whole lines that have come, as one burst.
    void send_lines() {
        std::string_view rest(input_.data(), unsent_);
        for (std::size_t end; (end = rest.find('\n')) != rest.npos && send(rest.substr(0, end));) {
            rest.remove_prefix(end + 1);
        }
        if (rest.size() < unsent_) {
            std::ranges::copy(rest, input_.begin());
            unsent_ = rest.size();
            check(producer_.send_now());
        }
    }

    // Returns false if there is no room for it yet.
    bool send(std::string_view line) {
        const std::string_view symbol = line.substr(0, line.find(' '));
        auto claim = fills_.try_claim(kuring::record().key(symbol).token(lines_ + 1), longest_message);
        is_full_ = claim.code() == KURING_FULL;
        if (is_full_) {
            return false;
        }
        check(claim);
        lines_++;
        if (const auto len = encode(line, claim.value.room())) {
            check(claim.value.commit(*len));
        } else {
            claim.value.withdraw();
            fail(lines_, "it is not SYMBOL QUANTITY PRICE");
        }
        return true;
    }

    void hear(const kuring_outcome &outcome) noexcept {
        if (outcome.status == KURING_OK) {
            written_++;
        } else {
            fail(outcome.token, outcome.error);
        }
    }

    void fail(std::uint64_t line, const char *why) noexcept {
        failed_++;
        std::fprintf(stderr, "line %" PRIu64 ": %s\n", line, why);
    }

    const int epoll_ = epoll_create1(EPOLL_CLOEXEC);
    kuring::driver driver_;
    kuring::producer producer_;
    kuring::topic fills_;

    std::array<char, 16384> input_{};
    std::size_t unsent_ = 0;
    std::uint64_t lines_ = 0, written_ = 0, failed_ = 0;
    bool is_listening_ = false, has_input_ended_ = false, is_full_ = false;
};

}  // namespace

int main(int argc, char **argv) {
    if (argc < 3 || argc > 4) {
        std::fprintf(stderr, "usage: gateway BROKERS TOPIC [PROPERTIES_FILE]\n");
        return 2;
    }
    // The linger is long, so that a burst leaves when send_now says that it is over, and not in parts.
    const auto builder = must(kuring::builder::make({{"bootstrap.servers", argv[1]}, {"linger.ms", "1000"}}, argv[3]));
    return gateway(must(builder.build_driven()), argv[2]).run() ? EXIT_SUCCESS : EXIT_FAILURE;
}
