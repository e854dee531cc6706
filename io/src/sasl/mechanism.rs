//! The traits that every SASL mechanism is written on.

use std::error::Error;
use std::fmt;

/// A way to log in. Give it to [`Builder::sasl_mechanism`](crate::Builder::sasl_mechanism).
///
/// Each login runs on a thread of its own, so any call may block without holding up the sender,
/// other brokers' logins or a close. Logins to several brokers run at once.
///
/// A login that takes too long fails like any connection's setup, and is tried again. Nothing
/// interrupts its call, so that should give up in time: while four calls for one broker have not
/// returned, the next login to it waits.
///
/// ```
/// use std::error::Error;
///
/// use kuring::sasl::{Exchange, Mechanism, Step};
///
/// /// PLAIN, with a password that is read again for each login.
/// struct RotatedPassword;
///
/// impl Mechanism for RotatedPassword {
///     fn name(&self) -> &str {
///         "PLAIN"
///     }
///
///     fn start(&self, _: &str, _: u16) -> Result<Box<dyn Exchange>, Box<dyn Error + Send + Sync>> {
///         Ok(Box::new(RotatedPassword))
///     }
/// }
///
/// impl Exchange for RotatedPassword {
///     fn answer(&mut self, _: &[u8]) -> Result<Step, Box<dyn Error + Send + Sync>> {
///         let password = std::fs::read_to_string("/run/secrets/kafka")?;
///         Ok(Step::SendLast(format!("\0orders\0{}", password.trim()).into_bytes()))
///     }
/// }
///
/// let builder = kuring::Producer::builder("localhost:9093")
///     .set("security.protocol", "SASL_SSL")
///     .sasl_mechanism(RotatedPassword);
/// ```
pub trait Mechanism: Send + Sync + 'static {
    /// Its name in the broker's `sasl.enabled.mechanisms`.
    fn name(&self) -> &str;

    /// Starts a login to a broker. `host` and `port` are those of `bootstrap.servers`, or those that
    /// the broker advertises. If `client.dns.lookup` asks for canonical names, a bootstrap host is
    /// given by that name. It is called for each new connection, and before a session ends.
    ///
    /// # Errors
    /// An error or a panic fails this login, which is tried again after `reconnect.backoff.ms`. The
    /// error's text is logged, so keep secrets out of it. A call that fails for lack of a login has
    /// the error as its [`source`](Error::source).
    fn start(
        &self,
        host: &str,
        port: u16,
    ) -> Result<Box<dyn Exchange>, Box<dyn Error + Send + Sync>>;
}

/// One login. It stays on the thread that [started](Mechanism::start) it.
pub trait Exchange {
    /// Answers the broker's message. The client speaks first, so the first call gets an empty one.
    ///
    /// # Errors
    /// As for [`Mechanism::start`].
    fn answer(&mut self, message: &[u8]) -> Result<Step, Box<dyn Error + Send + Sync>>;

    /// The broker has refused the login, so any cached credentials may be out of date.
    fn refused(&mut self) {}
}

/// What follows a broker's message. A message may have 1 MiB at most, and `Debug` does not show it.
#[non_exhaustive]
pub enum Step {
    /// Send this, and pass the broker's reply to [`Exchange::answer`].
    Send(Vec<u8>),
    /// Send this. The login is complete if the broker takes it, whatever its reply holds.
    SendLast(Vec<u8>),
    /// The broker's message has completed the login.
    Done,
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Send(_) => "Send(..)",
            Self::SendLast(_) => "SendLast(..)",
            Self::Done => "Done",
        })
    }
}
