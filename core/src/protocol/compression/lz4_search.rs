//! LZ4 blocks that are smaller and slower to make, for the levels that Java gives to LZ4 HC.
//!
//! liblz4 cannot be used: its symbols clash with the copy in librdkafka, and a program that consumes
//! links both. `lz4_flex` has only the fast compressor.

const MATCH_LEN_MIN: usize = 4;
/// The format has no match begin this near a block's end, or reach into its last bytes.
const UNSEARCHED_TAIL: usize = 12;
const LITERAL_TAIL: usize = 5;
const HASH_BITS: u32 = 15;
/// No match begins at a block's last position.
const NOWHERE: u16 = u16::MAX;

/// Finds matches by chains of the earlier positions that begin with the same hash.
pub(super) struct Search {
    /// How many candidates are tried for each position.
    depth: usize,
    newest: Box<[u16]>,
    /// For each position so far, the one before it in its chain.
    earlier: Vec<u16>,
}

#[derive(Clone, Copy)]
struct Match {
    distance: u16,
    len: usize,
}

impl Search {
    /// As in liblz4, the levels above 12 do no more than that one.
    pub(super) fn new(level: u32) -> Self {
        let newest = vec![NOWHERE; 1 << HASH_BITS].into();
        Self { depth: 1 << level.clamp(1, 12), newest, earlier: Vec::new() }
    }

    /// Appends the compressed form of a block of at most 64 KiB.
    pub(super) fn append(&mut self, block: &[u8], out: &mut Vec<u8>) {
        self.newest.fill(NOWHERE);
        self.earlier.clear();
        let (mut written, mut at) = (0, 0);
        while at + UNSEARCHED_TAIL < block.len() {
            let mut best = self.longer_than(MATCH_LEN_MIN - 1, block, at);
            // One more literal is worth a longer match.
            while let Some(better) = best.and_then(|best| self.longer_than(best.len, block, at + 1))
            {
                (best, at) = (Some(better), at + 1);
            }
            match best {
                Some(found) => {
                    put_sequence(&block[written..at], best, out);
                    at += found.len;
                    written = at;
                }
                None => at += 1,
            }
        }
        put_sequence(&block[written..], None, out);
    }

    fn longer_than(&mut self, mut len: usize, block: &[u8], at: usize) -> Option<Match> {
        if at + UNSEARCHED_TAIL >= block.len() {
            return None;
        }
        for position in self.earlier.len()..=at {
            let start = u32::from_le_bytes(*block[position..].first_chunk()?);
            let hash = start.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS);
            self.earlier.push(std::mem::replace(&mut self.newest[hash as usize], position as u16));
        }
        let (wanted, mut best) = (&block[at..block.len() - LITERAL_TAIL], None);
        let mut candidate = self.earlier[at];
        for _ in 0..self.depth {
            if candidate == NOWHERE || len >= wanted.len() {
                break;
            }
            let offered = &block[candidate.into()..];
            if offered[len] == wanted[len] {
                let common = offered.iter().zip(wanted).take_while(|(a, b)| a == b).count();
                if common > len {
                    (len, best) =
                        (common, Some(Match { distance: at as u16 - candidate, len: common }));
                }
            }
            candidate = self.earlier[usize::from(candidate)];
        }
        best
    }
}

fn put_sequence(literals: &[u8], found: Option<Match>, out: &mut Vec<u8>) {
    let surplus = found.map_or(0, |found| found.len - MATCH_LEN_MIN);
    out.push((literals.len().min(15) << 4 | surplus.min(15)) as u8);
    put_rest_of_len(literals.len(), out);
    out.extend_from_slice(literals);
    if let Some(found) = found {
        out.extend_from_slice(&found.distance.to_le_bytes());
        put_rest_of_len(surplus, out);
    }
}

/// What did not fit the four bits of the sequence's first byte.
fn put_rest_of_len(len: usize, out: &mut Vec<u8>) {
    if let Some(rest) = len.checked_sub(15) {
        out.resize(out.len() + rest / 255, 255);
        out.push((rest % 255) as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_any_length_and_variety_come_back_and_end_in_literals() {
        let (mut random, mut search) = (fastrand::Rng::with_seed(1), Search::new(4));
        for len in (0..600).chain(65_530..=65_536) {
            for letters in [1, 2, 5, 255] {
                let block: Vec<u8> = (0..len).map(|_| random.u8(..letters)).collect();
                let mut packed = Vec::new();
                search.append(&block, &mut packed);
                assert_eq!(lz4_flex::block::decompress(&packed, len).unwrap(), block);
                assert!(packed.ends_with(&block[len.saturating_sub(LITERAL_TAIL)..]));
            }
        }
    }
}
