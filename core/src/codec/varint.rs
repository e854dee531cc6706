//! Variable-length integers: seven bits a byte, low group first. Signed ones are zigzagged.

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// How many bytes [`put`] writes.
#[inline(always)]
pub(crate) fn len(value: i64) -> usize {
    // Predictable branches are cheaper than a bit scan, which some processors run in microcode.
    match zigzag(value) {
        ..0x80 => 1,
        0x80..0x4000 => 2,
        large => large.ilog2() as usize / 7 + 1,
    }
}

/// Writes at `at`, and returns the position after it.
#[inline(always)]
pub(crate) fn put(out: &mut [u8], at: usize, value: i64) -> usize {
    put_unsigned(out, at, zigzag(value))
}

#[inline(always)]
pub(crate) fn put_unsigned(out: &mut [u8], mut at: usize, mut value: u64) -> usize {
    while value >= 0x80 {
        out[at] = value as u8 | 0x80;
        value >>= 7;
        at += 1;
    }
    out[at] = value as u8;
    at + 1
}

pub(crate) fn take(input: &mut &[u8]) -> Option<i64> {
    take_unsigned(input).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

pub(crate) fn take_unsigned(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_has_its_predicted_length_and_reads_back() {
        let edges =
            (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, -(1 << bit), -(1 << bit) - 1]);
        for value in edges.chain([i64::MIN, i64::MAX]) {
            let mut bytes = [0; 10];
            let end = put(&mut bytes, 0, value);
            assert_eq!(end, len(value), "{value}");
            assert_eq!(take(&mut &bytes[..end]), Some(value));
            assert_eq!(take(&mut &bytes[..end - 1]), None);
        }
    }
}
