//! What a client has sent, without what differs between two runs: times, random ids and order.

use std::collections::BTreeSet;
use std::process::Command;

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::case::*;
use crate::token_endpoint::header;

#[derive(Debug, PartialEq)]
pub(crate) struct Observed {
    /// Each request to the endpoint: its first line, its headers and its fields, still encoded.
    requests: Vec<BTreeSet<String>>,
    /// The token and the extensions of the first OAUTHBEARER login.
    login: BTreeSet<String>,
}

impl Observed {
    pub(crate) fn new(case: &Case, requests: &[String], sent_to_broker: &[u8]) -> Self {
        let parts_of = |request: &String| {
            let (head, form) = request.split_once("\r\n\r\n").unwrap();
            let headers = ["authorization", "accept", "content-type"];
            // After a redirect Java's GET has the JDK's own `Accept`.
            let counts = |name: &&str| !(head.starts_with("GET") && *name == "accept");
            let headers = headers.into_iter().filter(counts);
            let headers = headers.map(|name| format!("{name}: {:?}", header(head, name)));
            let first_line = head.lines().next().unwrap().to_owned();
            form.split('&')
                .map(|pair| steady(case, pair))
                .chain(headers)
                .chain([first_line])
                .collect()
        };
        let sent = String::from_utf8_lossy(sent_to_broker);
        let login = sent.split_once("n,,\x01").and_then(|(_, rest)| rest.split_once("\x01\x01"));
        let pairs = login.into_iter().flat_map(|(login, _)| login.split('\x01'));
        Self {
            requests: requests.iter().map(parts_of).collect(),
            login: pairs.map(|pair| steady(case, pair)).collect(),
        }
    }
}

/// If the pair ends in a JWT, this checks its signature and spells it out.
fn steady(case: &Case, pair: &str) -> String {
    let Some(at) = pair.find("eyJ") else { return pair.to_owned() };
    let (signed, signature) = pair[at..].rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let (header, claims) = signed.split_once('.').unwrap();
    let [header, mut claims] =
        [header, claims].map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
    let verify = |algorithm: &'static dyn VerificationAlgorithm, key| {
        let arguments = ["pkey", "-pubout", "-outform", "DER", "-in", &case.path(key)];
        let public = Command::new("openssl").args(arguments).output().unwrap().stdout;
        UnparsedPublicKey::new(algorithm, public).verify(signed.as_bytes(), &decode(signature))
    };
    match header["alg"].as_str().unwrap() {
        "RS256" => verify(&RSA_PKCS1_2048_8192_SHA256, "client.key").unwrap(),
        "ES256" => verify(&ECDSA_P256_SHA256_FIXED, "broker.key").unwrap(),
        other => assert_eq!(other, "none"),
    }
    let issued_at = claims["iat"].as_f64().unwrap();
    assert!((issued_at - unix_millis() as f64 / 1e3).abs() < 600.0, "{claims}");
    for (name, value) in claims.as_object_mut().unwrap() {
        match &**name {
            "iat" | "nbf" | "exp" => {
                *value = ((value.as_f64().unwrap() - issued_at).round() as i64).into()
            }
            "jti" => *value = value.as_str().unwrap().len().into(),
            _ => {}
        }
    }
    format!("{}{header}.{claims}", &pair[..at])
}
