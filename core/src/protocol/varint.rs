//! Variable-length integers: seven bits a byte, low group first. Signed ones are zigzagged.

/// A null key, value or header value.
pub(crate) const NULL: u64 = zigzag(-1);

#[inline(always)]
pub(crate) const fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// [`zigzag`] for a length or a count.
#[inline(always)]
pub(crate) fn doubled(value: usize) -> u64 {
    (value as u64) << 1
}

/// How many bytes [`put`] writes. The long cases are out of line, or the compiler works them out
/// for every value in order to save a branch.
#[inline(always)]
pub(crate) fn len(value: u64) -> usize {
    #[cold]
    #[inline(never)]
    fn long(value: u64) -> usize {
        value.ilog2() as usize / 7 + 1
    }
    if value < 0x4000 { 1 + usize::from(value >= 0x80) } else { long(value) }
}

/// Writes at the start of `out`, and returns the rest of it.
#[inline(always)]
pub(crate) fn put(out: &mut [u8], value: u64) -> &mut [u8] {
    #[cold]
    #[inline(never)]
    fn long(out: &mut [u8], value: u64) -> &mut [u8] {
        let (own, rest) = out.split_at_mut(len(value));
        (0..).zip(&mut *own).for_each(|(group, byte)| *byte = (value >> (7 * group)) as u8 | 0x80);
        own[own.len() - 1] &= 0x7f;
        rest
    }
    if value < 0x80 {
        out[0] = value as u8;
        &mut out[1..]
    } else if value < 0x4000 {
        let (own, rest) = out.split_at_mut(2);
        own.copy_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]);
        rest
    } else {
        long(out, value)
    }
}

/// The bytes of a value below 2^21, in little-endian order, and how many they are.
#[inline(always)]
pub(crate) fn in_word(value: u64) -> (u64, usize) {
    debug_assert!(value < 1 << 21);
    // Adding a number's upper bits to it moves them up by one.
    let two_groups = value + (value & !0x7f) + 0x80;
    match value {
        ..0x80 => (value, 1),
        0x80..0x4000 => (two_groups, 2),
        _ => (two_groups + (two_groups & !0x7fff) + 0x8000, 3),
    }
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
            let end = 10 - put(&mut bytes, zigzag(value)).len();
            assert_eq!(end, len(zigzag(value)), "{value}");
            assert_eq!(take(&mut &bytes[..end]), Some(value));
            assert_eq!(take(&mut &bytes[..end - 1]), None);
        }
    }
}
