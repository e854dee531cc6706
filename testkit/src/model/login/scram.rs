//! SCRAM, as in RFC 5802 and with its names. Like Kafka, it does not normalize passwords.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha512};

use super::{Exchange, OTHER_IDENTITY, Step, WRONG_CREDENTIALS, split_gs2_header};
use crate::SaslMechanism;

/// What a broker stores for one user and mechanism, in place of the password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Credential {
    hash: Hash,
    user: String,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

/// What a broker remembers between the client's two messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::model) struct Challenge {
    credential: Credential,
    /// The client's final message must repeat its header and the combined nonce, like this.
    expected_echo: String,
    /// The two first messages, which the proof signs.
    transcript: String,
}

impl Credential {
    /// Gives `None` if the mechanism is not SCRAM.
    pub(super) fn derive(mechanism: SaslMechanism, user: &str, password: &str) -> Option<Self> {
        let hash = Hash::of(mechanism)?;
        // The model has no randomness, and these passwords protect nothing.
        let salt = Sha256::digest(user).to_vec();
        let salted_password = hash.pbkdf2(password.as_bytes(), &salt);
        let stored_key = hash.digest(&hash.hmac(&salted_password, "Client Key"));
        let server_key = hash.hmac(&salted_password, "Server Key");
        Some(Self { hash, user: user.to_owned(), salt, stored_key, server_key })
    }
}

/// Answers the client's first message with the user's salt.
pub(super) fn challenge(
    credentials: &[Credential],
    mechanism: SaslMechanism,
    message: &str,
    server_nonce: &str,
) -> Result<Step, &'static str> {
    let (acting_as, bare) = split_gs2_header(message).ok_or(MALFORMED)?;
    let mut attributes = bare.split(',');
    let mut take = |name| attributes.next().and_then(|a| a.strip_prefix(name)).ok_or(MALFORMED);
    let (escaped_user, client_nonce) = (take("n=")?, take("r=")?);
    if client_nonce.is_empty() || !client_nonce.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(MALFORMED);
    }
    if acting_as.is_some_and(|identity| identity != escaped_user) {
        return Err(OTHER_IDENTITY);
    }
    let escape = |user: &str| user.replace('=', "=3D").replace(',', "=2C");
    let credential = credentials
        .iter()
        .find(|known| {
            Some(known.hash) == Hash::of(mechanism) && escape(&known.user) == escaped_user
        })
        .ok_or(WRONG_CREDENTIALS)?;

    let nonce = format!("{client_nonce}{server_nonce}");
    let header = BASE64_STANDARD.encode(&message[..message.len() - bare.len()]);
    let reply = format!("r={nonce},s={},i={ITERATIONS}", BASE64_STANDARD.encode(&credential.salt));
    let challenge = Challenge {
        credential: credential.clone(),
        expected_echo: format!("c={header},r={nonce}"),
        transcript: format!("{bare},{reply}"),
    };
    Ok(Step::Continue { reply, next: Exchange::AwaitingProof(challenge) })
}

impl Challenge {
    /// Checks the client's final message, and answers with the broker's own signature.
    pub(super) fn check_proof(&self, message: &str) -> Result<Step, &'static str> {
        let Credential { hash, user, stored_key, server_key, .. } = &self.credential;
        let (echo, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| MALFORMED)?;
        if echo != self.expected_echo {
            return Err("the final SCRAM message does not repeat the header and the nonce");
        }
        let auth_message = format!("{},{echo}", self.transcript);
        let signature = hash.hmac(stored_key, &auth_message);
        let client_key: Vec<u8> = proof.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        if proof.len() != signature.len() || hash.digest(&client_key) != *stored_key {
            return Err(WRONG_CREDENTIALS);
        }
        let reply = format!("v={}", BASE64_STANDARD.encode(hash.hmac(server_key, &auth_message)));
        Ok(Step::LoggedIn { reply, user: Some(user.clone()) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    fn of(mechanism: SaslMechanism) -> Option<Self> {
        match mechanism {
            SaslMechanism::ScramSha256 => Some(Self::Sha256),
            SaslMechanism::ScramSha512 => Some(Self::Sha512),
            SaslMechanism::Plain | SaslMechanism::OAuthBearer => None,
        }
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }

    fn hmac(self, key: &[u8], text: &str) -> Vec<u8> {
        fn with<D: EagerHash>(key: &[u8], text: &str) -> Vec<u8> {
            let hmac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
            hmac.chain_update(text).finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha256 => with::<Sha256>(key, text),
            Self::Sha512 => with::<Sha512>(key, text),
        }
    }

    fn pbkdf2(self, password: &[u8], salt: &[u8]) -> Vec<u8> {
        use pbkdf2::pbkdf2_hmac_array;
        match self {
            Self::Sha256 => pbkdf2_hmac_array::<Sha256, 32>(password, salt, ITERATIONS).to_vec(),
            Self::Sha512 => pbkdf2_hmac_array::<Sha512, 64>(password, salt, ITERATIONS).to_vec(),
        }
    }
}

/// Kafka's default, and the fewest that its clients accept.
const ITERATIONS: u32 = 4096;
const MALFORMED: &str = "the SCRAM message is malformed";
