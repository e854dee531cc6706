// Records, for kuring.hpp. Include that header, and not this one.
//
// Everything here is a view: what it points to must live until the send returns.

#ifndef KURING_RECORD_HPP
#define KURING_RECORD_HPP

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

#include <kuring.h>

namespace kuring {

// A span, string, vector or array of one-byte elements. An array of char is text, which ends at its NUL.
template <class R>
concept byte_range = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                     sizeof(std::ranges::range_value_t<R>) == 1 &&
                     !std::is_convertible_v<R, const char *>;

// A key, a value or a piece of a value. It converts implicitly, as std::span does.
class bytes {
public:
    // An empty range may have no address, and must not pass for null.
    template <class R>
        requires byte_range<const R &>
    // cppcheck-suppress noExplicitConstructor
    bytes(const R &range) noexcept : piece_{std::ranges::data(range), std::ranges::size(range)} {
        piece_.data = piece_.len == 0 ? "" : piece_.data;
    }
    // Text that ends in NUL. nullptr is null, which in Kafka is not the same as empty.
    // cppcheck-suppress noExplicitConstructor
    bytes(const char *text) noexcept : piece_{text, text ? std::string_view(text).size() : 0} {}

    const void *data() const noexcept { return piece_.data; }
    std::size_t size() const noexcept { return piece_.len; }

private:
    kuring_piece piece_;
};

static_assert(std::is_standard_layout_v<bytes> && sizeof(bytes) == sizeof(kuring_piece),
              "an array of bytes is passed as an array of kuring_piece");

inline kuring_header header(const char *key, bytes value) noexcept {
    return {key, value.data(), value.size()};
}

// A record to send. A new one has a null key and a null value, and no headers.
class record {
public:
    record() noexcept : raw_{} {}
    // From the record of a failed outcome, to send it again.
    explicit record(const kuring_record &raw) noexcept : raw_(raw) {}

    record &key(bytes key) noexcept {
        raw_.key = key.data();
        raw_.key_len = key.size();
        return *this;
    }
    record &value(bytes value) noexcept {
        raw_.flags &= ~std::uint32_t{KURING_HAS_PIECES};
        raw_.value = value.data();
        raw_.value_len = value.size();
        return *this;
    }
    // The value is these, one after another.
    record &pieces(std::span<const bytes> pieces) noexcept {
        raw_.flags |= KURING_HAS_PIECES;
        raw_.value = pieces.data();
        raw_.value_len = pieces.size();
        return *this;
    }
    record &headers(std::span<const kuring_header> headers) noexcept {
        raw_.headers = headers.data();
        raw_.header_count = headers.size();
        return *this;
    }
    record &partition(std::int32_t partition) noexcept {
        raw_.flags |= KURING_HAS_PARTITION;
        raw_.partition = partition;
        return *this;
    }
    record &timestamp(std::int64_t unix_millis) noexcept {
        raw_.flags |= KURING_HAS_TIMESTAMP;
        raw_.timestamp = unix_millis;
        return *this;
    }
    // Its outcome then comes out of producer::poll.
    record &token(std::uint64_t token) noexcept {
        raw_.flags |= KURING_HAS_TOKEN;
        raw_.token = token;
        return *this;
    }

    const kuring_record *get() const noexcept { return &raw_; }

private:
    kuring_record raw_;
};

static_assert(std::is_standard_layout_v<record> && sizeof(record) == sizeof(kuring_record),
              "an array of records is passed as an array of kuring_record");

// The parts of a failed record. A null key or value gives std::nullopt.
using field = std::optional<std::span<const std::byte>>;

namespace detail {
inline field field_of(const void *data, std::size_t len) noexcept {
    return data ? field(std::in_place, static_cast<const std::byte *>(data), len) : std::nullopt;
}
}  // namespace detail

inline field key_of(const kuring_record &failed) noexcept {
    return detail::field_of(failed.key, failed.key_len);
}
inline field value_of(const kuring_record &failed) noexcept {
    return detail::field_of(failed.value, failed.value_len);
}
inline field value_of(const kuring_header &header) noexcept {
    return detail::field_of(header.value, header.value_len);
}
inline std::span<const kuring_header> headers_of(const kuring_record &failed) noexcept {
    return {failed.headers, failed.header_count};
}

}  // namespace kuring

#endif
