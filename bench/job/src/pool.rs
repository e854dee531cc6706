//! The keys and values that every benchmark sends.

const KEY_LEN: usize = 16;
/// That of a W3C `traceparent`.
const TRACE_LEN: usize = 55;

/// Varied keys and JSON-like values, made ahead of time and the same in every process.
///
/// One repeated buffer would flatter caches and codecs, and generating on the fly would be
/// charged to the client.
#[derive(Debug)]
pub struct Pool {
    keys: Vec<u8>,
    values: Vec<u8>,
    traces: Vec<u8>,
    value_len: usize,
    mask: usize,
}

impl Pool {
    /// How many different keys, and values, a pool holds unless it is told otherwise.
    pub const LEN: usize = 4096;

    /// A pool whose values are each `value_len` bytes long.
    pub fn new(value_len: usize) -> Self {
        Self::with_len(Self::LEN, value_len)
    }

    /// A pool of `len` keys and values, which must be a power of two.
    pub fn with_len(len: usize, value_len: usize) -> Self {
        assert!(len.is_power_of_two());
        let mut random = fastrand::Rng::with_seed(1);
        let mut keys = Vec::with_capacity(len * KEY_LEN);
        let mut values = Vec::with_capacity((len + 2) * value_len);
        for count in 1..=len {
            keys.extend(format!("user-{:011}", random.u32(..)).bytes());
            while values.len() < count * value_len {
                values.extend(order(&mut random).bytes());
            }
            values.truncate(count * value_len);
        }
        let mut traces = Vec::with_capacity(len * TRACE_LEN);
        for _ in 0..len {
            traces
                .extend(format!("00-{:032x}-{:016x}-01", random.u128(..), random.u64(..)).bytes());
        }
        Self { keys, values, traces, value_len, mask: len - 1 }
    }

    /// The key of the record with this number.
    #[inline]
    pub fn key(&self, number: u64) -> &[u8] {
        &self.keys[(number as usize & self.mask) * KEY_LEN..][..KEY_LEN]
    }

    /// The value of the record with this number.
    #[inline]
    pub fn value(&self, number: u64) -> &[u8] {
        &self.values[(number as usize & self.mask) * self.value_len..][..self.value_len]
    }

    /// The `traceparent` of the record with this number.
    #[inline]
    pub fn trace(&self, number: u64) -> &[u8] {
        &self.traces[(number as usize & self.mask) * TRACE_LEN..][..TRACE_LEN]
    }

    /// All keys, of 16 bytes each, then all values, and then all traces, of 55 bytes each: for the
    /// clients in other languages.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.keys[..], &self.values, &self.traces].concat()
    }
}

fn order(random: &mut fastrand::Rng) -> String {
    format!(
        r#"{{"id":{},"symbol":"{}","side":"{}","price":{:.2},"quantity":{},"trace":"{:012x}"}}"#,
        random.u32(..),
        (0..4).map(|_| random.uppercase()).collect::<String>(),
        if random.bool() { "buy" } else { "sell" },
        random.f64() * 1000.0,
        random.u32(1..10_000),
        random.u64(..1 << 48),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn keys_and_values_vary_and_are_the_same_in_every_pool() {
        let (pool, again) = (Pool::new(100), Pool::new(100));
        let numbers = 0..Pool::LEN as u64;
        let keys: HashSet<_> = numbers.clone().map(|number| pool.key(number)).collect();
        let values: HashSet<_> = numbers.map(|number| pool.value(number)).collect();
        assert_eq!((keys.len(), values.len()), (Pool::LEN, Pool::LEN));
        assert!(keys.iter().all(|key| key.starts_with(b"user-")));
        assert!(values.iter().all(|value| value.len() == 100 && value.starts_with(b"{\"id\":")));
        assert!(pool.trace(4095).starts_with(b"00-") && pool.trace(4095).ends_with(b"-01"));
        assert!(pool.to_bytes() == again.to_bytes());
    }
}
