//! SCRAM (RFC 5802) as Kafka has it: no channel binding, and the password's bytes as they are.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use kuring_core::base::text::quoted;
use kuring_core::types::error::Cause;

use super::{BoxError, Exchange, Mechanism, Step};
use crate::sys::mutex::lock;

/// The iteration counts that a broker may ask for. Fewer would let it guess the password cheaply,
/// and more would let it waste our CPU. Kafka allows up to 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;
const NONCE_LEN: usize = 24;

pub(super) struct Scram<D>(Arc<Credentials>, PhantomData<fn() -> D>);

struct Credentials {
    /// The user's name, with its commas and equals signs escaped.
    user: String,
    password: String,
    is_delegation_token: bool,
    /// Every broker gives the same salt, so the slow part is done once.
    salted: Mutex<Option<SaltedPassword>>,
}

struct SaltedPassword {
    salt: Vec<u8>,
    iterations: u32,
    key: Vec<u8>,
}

struct ScramExchange<D> {
    credentials: Arc<Credentials>,
    nonce: String,
    stage: Stage,
    hash: PhantomData<D>,
}

enum Stage {
    Start,
    SentClientFirst { first: String },
    SentClientFinal { server_signature: Vec<u8> },
}

impl<D> Scram<D> {
    pub(super) fn new(user: &str, password: &str, is_delegation_token: bool) -> Self {
        let (user, password) = (user.replace('=', "=3D").replace(',', "=2C"), password.to_owned());
        let credentials = Credentials { user, password, is_delegation_token, salted: None.into() };
        Self(Arc::new(credentials), PhantomData)
    }

    fn exchange(&self, nonce: String) -> ScramExchange<D> {
        ScramExchange { credentials: self.0.clone(), nonce, stage: Stage::Start, hash: PhantomData }
    }
}

impl<D: EagerHash + 'static> Mechanism for Scram<D> {
    fn name(&self) -> &str {
        if D::digest([]).len() == 32 { "SCRAM-SHA-256" } else { "SCRAM-SHA-512" }
    }

    fn start(&self, _: &str, _: u16) -> Result<Box<dyn Exchange>, BoxError> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce)
            .map_err(|error| Cause::new(format!("the system gives no random numbers: {error}")))?;
        Ok(Box::new(self.exchange(BASE64_STANDARD.encode(nonce))))
    }
}

impl<D: EagerHash> Exchange for ScramExchange<D> {
    fn answer(&mut self, message: &[u8]) -> Result<Step, BoxError> {
        Ok(self.next_message(message).map_err(Cause::new)?.map_or(Step::Done, Step::Send))
    }
}

impl<D: EagerHash> ScramExchange<D> {
    fn next_message(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let message = str::from_utf8(message).map_err(|_| "its SCRAM message is not text")?;
        if let Some(error) = message.strip_prefix("e=") {
            return Err(format!("it said {}; check the user and the password", quoted(error)));
        }
        let (stage, answer) = match &self.stage {
            Stage::Start => {
                let token =
                    if self.credentials.is_delegation_token { ",tokenauth=true" } else { "" };
                let first = format!("n={},r={}{token}", self.credentials.user, self.nonce);
                let answer = format!("n,,{first}");
                (Stage::SentClientFirst { first }, answer)
            }
            Stage::SentClientFirst { first } => self.prove(first, message)?,
            Stage::SentClientFinal { server_signature } => {
                let given = message.split(',').next().and_then(|field| decode(field, "v="));
                return (given.as_ref() == Some(server_signature)).then_some(None).ok_or_else(
                    || {
                        "it cannot prove that it knows the password, so it may be an impostor"
                            .into()
                    },
                );
            }
        };
        self.stage = stage;
        Ok(Some(answer.into_bytes()))
    }

    fn prove(&self, first: &str, challenge: &str) -> Result<(Stage, String), String> {
        let (nonce, salt, iterations) =
            read_challenge(challenge).ok_or("its SCRAM challenge is malformed")?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err("its SCRAM nonce does not extend ours".into());
        }
        if !ITERATIONS.contains(&iterations) {
            let (least, most) = ITERATIONS.into_inner();
            return Err(format!("it asks for {iterations} iterations, outside {least} to {most}"));
        }
        let mut salted = lock(&self.credentials.salted);
        salted.take_if(|known| (&known.salt, known.iterations) != (&salt, iterations));
        let SaltedPassword { key, .. } = salted.get_or_insert_with(|| {
            let mut key = D::digest([]).to_vec();
            pbkdf2::pbkdf2_hmac::<D>(
                self.credentials.password.as_bytes(),
                &salt,
                iterations,
                &mut key,
            );
            SaltedPassword { salt, iterations, key }
        });

        let last = format!("c=biws,r={nonce}");
        let transcript = format!("{first},{challenge},{last}");
        let client_key = sign::<D>(key, "Client Key");
        let signature = sign::<D>(&D::digest(&client_key), &transcript);
        let proof: Vec<u8> = client_key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
        let server_signature = sign::<D>(&sign::<D>(key, "Server Key"), &transcript);
        Ok((
            Stage::SentClientFinal { server_signature },
            format!("{last},p={}", BASE64_STANDARD.encode(proof)),
        ))
    }
}

fn read_challenge(challenge: &str) -> Option<(&str, Vec<u8>, u32)> {
    let mut fields = challenge.split(',');
    let (nonce, salt) = (fields.next()?.strip_prefix("r=")?, decode(fields.next()?, "s=")?);
    Some((nonce, salt, fields.next()?.strip_prefix("i=")?.parse().ok()?))
}

fn decode(field: &str, prefix: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(field.strip_prefix(prefix)?).ok()
}

fn sign<D: EagerHash>(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

/// Real Kafka shows that an honest exchange works. These show what it never sends.
#[cfg(test)]
mod tests {
    use sha2::Sha256;

    use super::*;

    const CHALLENGE: &str = "r=ourstheirs,s=c2FsdA==,i=4096";

    fn after(scram: &Scram<Sha256>, messages: &[&str]) -> Result<String, String> {
        let mut exchange = scram.exchange("ours".into());
        let mut answers = [""].iter().chain(messages).map(|m| exchange.next_message(m.as_bytes()));
        let last = answers.try_fold(None, |_, answer| answer)?;
        Ok(String::from_utf8(last.unwrap_or_default()).unwrap())
    }

    #[test]
    fn a_name_cannot_add_fields() {
        let scram = Scram::new("a,r=b", "secret", true);
        assert_eq!(after(&scram, &[]).unwrap(), "n,,n=a=2Cr=3Db,r=ours,tokenauth=true");
    }

    #[test]
    fn a_dishonest_broker_is_refused() {
        let scram = Scram::new("app", "secret", false);
        for (messages, phrase) in [
            (&["r=theirs,s=c2FsdA==,i=4096"][..], "nonce"),
            (&["r=ours,s=c2FsdA==,i=4096"], "nonce"),
            (&["r=ourstheirs,s=c2FsdA==,i=1"], "1 iterations"),
            (&["r=ourstheirs,s=c2FsdA==,i=4000000000"], "iterations"),
            (&["m=must,r=ourstheirs,s=c2FsdA==,i=4096"], "malformed"),
            (&["r=ourstheirs,s=!,i=4096"], "malformed"),
            (&[""], "malformed"),
            (&[CHALLENGE, "v=c2FsdA=="], "impostor"),
            (&[CHALLENGE, ""], "impostor"),
            (&[CHALLENGE, "e=invalid-proof\n"], r#""invalid-proof\n""#),
        ] {
            let error = after(&scram, messages).unwrap_err();
            assert!(error.contains(phrase), "{messages:?}: {error}");
        }
    }

    #[test]
    fn a_new_salt_is_not_answered_from_the_old_one() {
        let (used, fresh) =
            (Scram::new("app", "secret", false), Scram::new("app", "secret", false));
        after(&used, &["r=ourstheirs,s=b3RoZXI=,i=4096"]).unwrap();
        assert_eq!(after(&used, &[CHALLENGE]).unwrap(), after(&fresh, &[CHALLENGE]).unwrap());
    }
}
