//! Finding the step at which a question to the cluster fails.

use std::fmt;
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use kuring::{Error, ErrorKind};
use kuring_core::config::Address;
use serde_json::{Value, json};

const CONNECT_WAIT_MAX: Duration = Duration::from_secs(2);
const TOPIC_AUTHORIZATION_FAILED: i16 = 29;

/// In the order in which they are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Dns,
    Tcp,
    Tls,
    Sasl,
    /// The peer took the connection, and has given no answer that a broker would.
    Kafka,
    Authorization,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Dns => "DNS",
            Self::Tcp => "TCP",
            Self::Tls => "TLS",
            Self::Sasl => "SASL",
            Self::Kafka => "Kafka",
            Self::Authorization => "authorization",
        }
    }

    /// The library has one kind of error for TLS and SASL, so its first telling word decides.
    fn after_tcp(error: &str) -> Self {
        let step = error.split([' ', ',', ';']).find_map(|word| match word.trim_end_matches(':') {
            "TLS" | "certificate" => Some(Self::Tls),
            "SASL" | "login" | "logged" => Some(Self::Sasl),
            "SASL_AUTHENTICATION_FAILED" | "UNSUPPORTED_SASL_MECHANISM" | "ILLEGAL_SASL_STATE" => {
                Some(Self::Sasl)
            }
            _ => None,
        });
        step.unwrap_or(Self::Kafka)
    }
}

pub(super) struct Problem {
    /// `None` for a topic that the cluster cannot show to anyone.
    step: Option<Step>,
    message: String,
}

impl Problem {
    /// The furthest step that any bootstrap address gets to.
    pub(super) fn of_connecting(error: &Error, bootstrap: &[Address]) -> Self {
        // Only a peer that was reached can have turned us down.
        let unreached =
            (error.kind() != ErrorKind::Authentication).then(|| knock_on_all(bootstrap));
        unreached.flatten().unwrap_or_else(|| {
            let message = error.to_string();
            Self { step: Some(Step::after_tcp(&message)), message }
        })
    }

    pub(super) fn of_topic(error: &Error) -> Self {
        let topic = error.topic().unwrap_or_default();
        if error.broker_code() == Some(TOPIC_AUTHORIZATION_FAILED) {
            let message =
                format!("{error}; it takes an ACL that lets this user describe or write it");
            Self { step: Some(Step::Authorization), message }
        } else if error.kind() == ErrorKind::UnknownTopic {
            Self { step: None, message: format!("topic {topic} does not exist") }
        } else {
            Self { step: None, message: error.to_string() }
        }
    }

    pub(super) fn to_json(&self) -> Value {
        json!({ "step": self.step.map(Step::name), "message": self.message })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = self.step {
            write!(f, "failed at the {} step: ", step.name())?;
        }
        f.write_str(&self.message)
    }
}

/// Why each address fails, if none takes a connection.
fn knock_on_all(addresses: &[Address]) -> Option<Problem> {
    let failures: Vec<Problem> = thread::scope(|scope| {
        let knocks: Vec<_> = addresses.iter().map(|each| scope.spawn(|| knock(each))).collect();
        knocks.into_iter().map(|knock| knock.join().ok().flatten()).collect::<Option<_>>()
    })?;
    let messages: Vec<&str> = failures.iter().map(|failure| &*failure.message).collect();
    let step = failures.iter().map(|failure| failure.step).max()?;
    let advice = match step {
        Some(Step::Dns) => "check the host's name",
        _ => "check the port, that the broker runs, and firewalls",
    };
    Some(Problem { step, message: format!("{}; {advice}", messages.join("; ")) })
}

/// Why the address takes no connection, if that is so.
fn knock(address: &Address) -> Option<Problem> {
    let problem = |step, message| Some(Problem { step: Some(step), message });
    let sockets = match (address.host(), address.port()).to_socket_addrs() {
        Ok(sockets) => sockets,
        Err(error) => return problem(Step::Dns, format!("{address} cannot be resolved: {error}")),
    };
    let refusals = sockets.map(|socket| {
        let error = TcpStream::connect_timeout(&socket, CONNECT_WAIT_MAX).err()?;
        Some(format!("{}: {error}", socket.ip()))
    });
    let refusals = refusals.collect::<Option<Vec<_>>>()?.join(", ");
    problem(Step::Tcp, format!("{address} takes no connection at {refusals}"))
}
