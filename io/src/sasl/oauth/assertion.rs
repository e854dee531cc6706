//! Assertions (RFC 7523): JWTs that a client shows a token endpoint in place of a secret.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kuring_core::config;
use kuring_core::types::error::Cause;
use serde_json::Value;

use super::jwt::{self, Claims};
use super::stored::Stored;
use crate::net::tls;
use crate::sasl::text_file::TextFile;
use crate::security::revealed;

const KEY_FILE: &str = "sasl.oauthbearer.assertion.private.key.file";
const KEY_PEM: &str = "sasl.oauthbearer.assertion.private.key.pem";

pub(super) enum Assertion {
    Stored(Stored),
    /// Its key and template are read at each signing, so that they can be replaced.
    Signed(Box<config::Assertion>),
}

impl Assertion {
    pub(super) fn new(settings: &config::Assertion) -> Result<Self, Cause> {
        const FILE: &str = "sasl.oauthbearer.assertion.file";
        match &settings.path {
            Some(path) => Ok(Self::Stored(Stored::File(TextFile::new(FILE, path)))),
            None if settings.key_path.is_some() == settings.key_pem.is_some() => {
                Err(format!("an assertion needs one of {FILE}, {KEY_FILE} and {KEY_PEM}").into())
            }
            None => Ok(Self::Signed(settings.clone().into())),
        }
    }

    pub(super) fn make(&self) -> Result<String, Cause> {
        match self {
            Self::Stored(stored) => stored.read(),
            Self::Signed(settings) => {
                let (header, claims) = contents(settings)?;
                let unsigned = jwt::unsigned(header, claims);
                let signature = sign(settings, unsigned.as_bytes())?;
                Ok(format!("{unsigned}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
            }
        }
    }
}

/// The header and the claims. Each layer replaces what it shares with those before it.
fn contents(settings: &config::Assertion) -> Result<(Claims, Claims), Cause> {
    let (mut header, mut claims) = template(
        "sasl.oauthbearer.assertion.jwt.template.file",
        &settings.librdkafka_template_path,
    )?;
    let given =
        [("iss", &settings.issuer), ("sub", &settings.subject), ("aud", &settings.audience)];
    for (name, value) in given {
        claims.extend(value.as_deref().map(|value| (name.to_owned(), value.into())));
    }
    let (java_header, java_claims) =
        template("sasl.oauthbearer.assertion.template.file", &settings.java_template_path)?;
    header.extend(java_header);
    claims.extend(java_claims);

    header.insert("alg".into(), if settings.is_es256 { "ES256" } else { "RS256" }.into());
    header.insert("typ".into(), "JWT".into());
    let now = jwt::unix_time().as_secs();
    claims.insert("iat".into(), now.into());
    claims.insert("exp".into(), (now + u64::from(settings.valid_for_secs)).into());
    claims.insert("nbf".into(), now.saturating_sub(settings.backdated_secs.into()).into());
    if settings.has_id {
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| format!("the system gives no random numbers: {error}"))?;
        let id = uuid::Builder::from_random_bytes(random).into_uuid();
        claims.insert("jti".into(), id.to_string().into());
    }
    Ok((header, claims))
}

fn template(key: &'static str, path: &Option<String>) -> Result<(Claims, Claims), Cause> {
    let Some(path) = path else { return Ok(Default::default()) };
    let file = TextFile::new(key, path);
    let json = serde_json::from_str(&file.read()?)
        .map_err(|error| file.problem(format!("is not JSON: {error}")).with_source(error))?;
    let misshapen = || file.problem(r#"must have the form {"header": {...}, "payload": {...}}"#);
    let Value::Object(mut json) = json else { return Err(misshapen()) };
    let mut part = |name| match json.remove(name) {
        None | Some(Value::Null) => Ok(Claims::new()),
        Some(Value::Object(part)) => Ok(part),
        Some(_) => Err(misshapen()),
    };
    Ok((part("header")?, part("payload")?))
}

fn sign(settings: &config::Assertion, message: &[u8]) -> Result<Vec<u8>, Cause> {
    let (source, pem) = match &settings.key_path {
        Some(path) => (KEY_FILE, TextFile::new(KEY_FILE, path).read()?),
        // A variable or a file without escapes has its line ends as two characters.
        None => (KEY_PEM, revealed(&settings.key_pem).unwrap_or_default().replace("\\n", "\n")),
    };
    let der =
        tls::private_key_der(pem.as_bytes(), revealed(&settings.passphrase)).map_err(|why| {
            let passphrase = "sasl.oauthbearer.assertion.private.key.passphrase";
            let text = why.to_string().replace("ssl.key.password", passphrase);
            Cause::new(format!("{source}: {text}")).with_source(why)
        })?;
    let random = SystemRandom::new();
    let signature = if settings.is_es256 {
        let key = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, &der).ok();
        key.and_then(|key| Some(key.sign(&random, message).ok()?.as_ref().to_vec()))
    } else {
        RsaKeyPair::from_pkcs8(&der).ok().and_then(|key| {
            let mut signature = vec![0; key.public_modulus_len()];
            key.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).ok().map(|()| signature)
        })
    };
    signature.ok_or_else(|| {
        Cause::new(format!(
            "{source} does not suit sasl.oauthbearer.assertion.algorithm: RS256 takes an RSA key \
             of 2,048 to 8,192 bits, and ES256 an EC key on P-256"
        ))
    })
}
