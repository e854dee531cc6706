//! The server's side of each SASL mechanism: what the messages of a login must hold.
//!
//! It is written from the RFCs and shares no code with kuring's client, so it is a second opinion.

mod scram;

use crate::{SaslConfig, SaslMechanism};

/// Who may log in, and how.
#[derive(Clone, Debug)]
pub(super) struct Accounts {
    pub(super) config: SaslConfig,
    scram: Vec<scram::Credential>,
}

/// A login that is waiting for the client's next message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Exchange {
    Started(SaslMechanism),
    AwaitingProof(scram::Challenge),
    /// The client has been told that its token is invalid, and must acknowledge that.
    TokenRejected,
}

/// What follows from a client's message.
pub(super) enum Step {
    Continue {
        reply: String,
        next: Exchange,
    },
    /// `user` is `None` for a token, because tokens are not read.
    LoggedIn {
        reply: String,
        user: Option<String>,
    },
}

impl Accounts {
    pub(super) fn new(config: SaslConfig) -> Self {
        let scram = config.mechanisms.iter().flat_map(|&mechanism| {
            let users = config.users.iter();
            users.filter_map(move |(name, password)| {
                scram::Credential::derive(mechanism, name, password)
            })
        });
        Self { scram: scram.collect(), config }
    }

    /// Judges one message. An error says why the login fails. SCRAM adds `nonce` to the client's.
    pub(super) fn step(
        &self,
        exchange: &Exchange,
        message: &[u8],
        nonce: &str,
    ) -> Result<Step, &'static str> {
        let message = str::from_utf8(message).map_err(|_| "the message is not UTF-8")?;
        match exchange {
            Exchange::Started(SaslMechanism::Plain) => self.check_password(message),
            Exchange::Started(SaslMechanism::OAuthBearer) => self.check_token(message),
            Exchange::Started(mechanism) => {
                scram::challenge(&self.scram, *mechanism, message, nonce)
            }
            Exchange::AwaitingProof(challenge) => challenge.check_proof(message),
            Exchange::TokenRejected if message == "\x01" => Err(INVALID_TOKEN),
            Exchange::TokenRejected => Err("the client did not acknowledge the token's rejection"),
        }
    }

    /// PLAIN, as in RFC 4616.
    fn check_password(&self, message: &str) -> Result<Step, &'static str> {
        let [acting_as, name, password] = message.split('\0').collect::<Vec<_>>()[..] else {
            return Err("a PLAIN message must have three parts");
        };
        if !self.config.users.iter().any(|user| user.0 == name && user.1 == password) {
            return Err(WRONG_CREDENTIALS);
        }
        if !acting_as.is_empty() && acting_as != name {
            return Err(OTHER_IDENTITY);
        }
        Ok(Step::LoggedIn { reply: String::new(), user: Some(name.to_owned()) })
    }

    /// OAUTHBEARER, as in RFC 7628. Extensions must be well formed, and are otherwise ignored.
    fn check_token(&self, message: &str) -> Result<Step, &'static str> {
        let token = bearer_token(message).ok_or("the OAUTHBEARER message is malformed")?;
        Ok(if self.config.tokens.iter().any(|accepted| accepted == token) {
            Step::LoggedIn { reply: String::new(), user: None }
        } else {
            Step::Continue { reply: INVALID_TOKEN.to_owned(), next: Exchange::TokenRejected }
        })
    }
}

fn bearer_token(message: &str) -> Option<&str> {
    let (_acting_as, pairs) = split_gs2_header(message)?;
    let mut token = None;
    for pair in pairs.strip_prefix('\x01')?.strip_suffix("\x01\x01")?.split('\x01') {
        let (key, value) = pair.split_once('=')?;
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return None;
        }
        if key == "auth" {
            token =
                value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        }
    }
    token.map(|(_, token)| token)
}

/// SCRAM and OAUTHBEARER both begin `n,,` or `n,a=IDENTITY,`, where `n` declines channel binding.
/// Gives the identity that the client asks to act as, and the rest of the message.
fn split_gs2_header(message: &str) -> Option<(Option<&str>, &str)> {
    match message.strip_prefix("n,")?.split_once(',')? {
        ("", rest) => Some((None, rest)),
        (identity, rest) => Some((Some(identity.strip_prefix("a=")?), rest)),
    }
}

const WRONG_CREDENTIALS: &str = "Invalid username or password";
const OTHER_IDENTITY: &str = "the authorization id differs from the username";
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;
