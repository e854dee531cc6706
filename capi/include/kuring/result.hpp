// Results and ownership, for kuring.hpp. Include that header, and not this one.

#ifndef KURING_RESULT_HPP
#define KURING_RESULT_HPP

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include <kuring.h>

namespace kuring {

// What a call came to. After an error, kuring_last_error() gives its cause and its fix.
class [[nodiscard]] status {
public:
    explicit status(kuring_status code) noexcept : code_(code) {}

    bool ok() const noexcept { return code_ == KURING_OK; }
    kuring_status code() const noexcept { return code_; }

protected:
    kuring_status code_;
};

// A status and a value. After an error the value is empty or zero.
template <class T>
struct [[nodiscard]] result : status {
    result(kuring_status came_to, T &&made) noexcept : status(came_to), value(std::move(made)) {}
    // Has `make` fill in the value where it is, and return the status.
    template <std::invocable<T &> Make>
    explicit result(Make make) noexcept : status(KURING_OK) {
        code_ = make(value);
    }

    T value{};
};

// An exception must not pass through the library, so a callback has to be declared noexcept.
template <class F, class... Arguments>
concept callback = std::is_nothrow_invocable_v<F &, Arguments...>;

namespace detail {

// The one owner of a C handle. One that is empty, as after a move, answers KURING_MISUSE.
template <class Handle, auto Free>
class owner {
public:
    owner() noexcept = default;
    // Takes over a handle that a C function has made.
    explicit owner(Handle *handle) noexcept : handle_(handle) {}

    // The handle, for calling C functions.
    Handle *get() const noexcept { return handle_.get(); }

private:
    struct deleter {
        void operator()(Handle *handle) const noexcept { Free(handle); }
    };
    std::unique_ptr<Handle, deleter> handle_;
};

// Calls a C function whose last parameter takes a `Raw`, and makes a `T` of that.
template <class T, class Raw = T, class Function, class... Arguments>
result<T> fetch(Function function, Arguments... arguments) noexcept {
    Raw raw{};
    const kuring_status code = function(arguments..., &raw);
    return {code, T(raw)};
}

// The C callback for a C++ one, whose address is its context.
template <class F, class Item>
void visit(void *context, const Item *item) noexcept {
    (*static_cast<F *>(context))(*item);
}

template <class F>
void release(void *context) noexcept {
    delete static_cast<F *>(context);
}

inline std::uint32_t millis(std::chrono::milliseconds timeout) noexcept {
    return static_cast<std::uint32_t>(std::clamp<std::int64_t>(timeout.count(), 0, UINT32_MAX));
}

}  // namespace detail
}  // namespace kuring

#endif
