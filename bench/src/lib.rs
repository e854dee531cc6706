//! The keys and values that every benchmark sends.

/// How many different keys, and values, a [`Pool`] holds.
const POOL_LEN: usize = 4096;
const KEY_LEN: usize = 16;

/// Varied keys and JSON-like values, made ahead of time and the same in every process.
///
/// One repeated buffer would flatter caches and codecs, and generating on the fly would be
/// charged to the client.
#[derive(Debug)]
pub struct Pool {
    keys: Vec<u8>,
    values: Vec<u8>,
    value_len: usize,
}

impl Pool {
    /// A pool whose values are each `value_len` bytes long.
    pub fn new(value_len: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for count in 1..=POOL_LEN {
            keys.extend(format!("user-{:011}", random.u32(..)).bytes());
            while values.len() < count * value_len {
                values.extend(order(&mut random).bytes());
            }
            values.truncate(count * value_len);
        }
        Self { keys, values, value_len }
    }

    /// The key of the record with this number.
    #[inline]
    pub fn key(&self, number: u64) -> &[u8] {
        &self.keys[number as usize % POOL_LEN * KEY_LEN..][..KEY_LEN]
    }

    /// The value of the record with this number.
    #[inline]
    pub fn value(&self, number: u64) -> &[u8] {
        &self.values[number as usize % POOL_LEN * self.value_len..][..self.value_len]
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
        let numbers = 0..POOL_LEN as u64;
        let keys: HashSet<_> = numbers.clone().map(|number| pool.key(number)).collect();
        let values: HashSet<_> = numbers.map(|number| pool.value(number)).collect();
        assert_eq!((keys.len(), values.len()), (POOL_LEN, POOL_LEN));
        assert!(keys.iter().all(|key| key.starts_with(b"user-")));
        assert!(values.iter().all(|value| value.len() == 100 && value.starts_with(b"{\"id\":")));
        assert!(pool.keys == again.keys && pool.values == again.values);
    }
}
