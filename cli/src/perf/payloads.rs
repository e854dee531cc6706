//! The values of generated records.

/// Small enough to stay in the cache, and prime so that every start in it is used.
const STARTS: usize = 131_071;

/// Random letters A to Z. To draw each record's afresh would cost several times more than to send
/// it, so each is the next window on one pool.
pub(super) struct Payloads {
    pool: Vec<u8>,
    len: usize,
    start: usize,
    step: usize,
}

impl Payloads {
    pub(super) fn new(len: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let pool = (0..STARTS + len).map(|_| random.u8(b'A'..=b'Z')).collect();
        Self { pool, len, start: 0, step: (len % STARTS).max(1) }
    }

    #[inline]
    pub(super) fn next(&mut self) -> &[u8] {
        self.start += self.step;
        if self.start >= STARTS {
            self.start -= STARTS;
        }
        &self.pool[self.start..][..self.len]
    }
}
