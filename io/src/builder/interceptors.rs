//! Giving a whole producer its interceptors.

use super::Builder;
use crate::interceptor::Interceptor;

impl Builder {
    /// Adds an interceptor for every record of the producer, after those that it has.
    ///
    /// It sees the bytes of each record, whichever call sends it, and in transactions too. A typed
    /// record comes to it after the topic's own interceptors and serializers. A value that is in
    /// pieces or written in place is first put together, and so is copied.
    ///
    /// Such a send takes no lock, and once the thread's buffers have grown it allocates nothing.
    /// There are two exceptions: `set_key` and `set_value` allocate, where
    /// [`value_mut`](crate::InterceptedRecord::value_mut) does not, and a record that is written in
    /// place keeps its bytes on the heap if `try_send` hands it back.
    ///
    /// ```
    /// use kuring::{InterceptedRecord, Interceptor, Producer, Record};
    ///
    /// struct MaskDigits;
    ///
    /// impl Interceptor<[u8], [u8]> for MaskDigits {
    ///     fn on_send(&self, record: &mut InterceptedRecord<'_, [u8], [u8]>) {
    ///         record.remove_headers("authorization");
    ///         let bytes = record.value_mut().into_iter().flatten();
    ///         bytes.filter(|byte| byte.is_ascii_digit()).for_each(|digit| *digit = b'#');
    ///     }
    /// }
    ///
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let producer = Producer::builder(cluster.bootstrap()).interceptor(MaskDigits).build()?;
    /// producer.send("payments", Record::new("card 4111"))?.wait()?;
    /// assert_eq!(cluster.records("payments", 0)?[0].value(), Some(&b"card ####"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn interceptor(mut self, interceptor: impl Interceptor<[u8], [u8]>) -> Self {
        self.interceptors = self.interceptors.followed_by(interceptor);
        self
    }
}
