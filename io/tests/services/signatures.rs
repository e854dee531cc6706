//! kuring and AWS's Java library sign alike. That library cannot be given a time, so kuring's signer
//! is given the time that it used.

#[path = "../../src/sasl/aws/region.rs"]
mod region;
#[path = "../../src/sasl/aws/signing.rs"]
mod signing;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use self::signing::Signer;
use crate::site::*;

type Fields = BTreeMap<String, String>;

const SECRET: &str = "wJalr/K7MDENG+bPxRfi-secret";
const CONFIGURED_REGION: &str = "us-west-2";
/// Nothing connects to them, or looks them up.
const HOSTS: [&str; 9] = [
    "b-1.orders.x1y2z3.c3.kafka.eu-west-1.amazonaws.com",
    "boot-x1y2z3.c2.kafka-serverless.ap-southeast-2.amazonaws.com",
    "b-2.copy-of-us-east-1.x1y2z3.c3.kafka.eu-central-1.amazonaws.com",
    "b-1.orders.x1y2z3.c2.kafka.cn-north-1.amazonaws.com.cn",
    "b-1.orders.x1y2z3.c2.kafka.us-gov-west-1.amazonaws.com",
    "b-1.orders.x1y2z3.c2.kafka.eu-east-9.amazonaws.com",
    "kafka-sa-east-1.example.com",
    "kafka-us-central-1.example.com",
    "127.0.0.1",
];

#[test]
fn payloads_and_tokens_are_those_of_the_java_library() {
    on_site(&[("AWS_REGION", CONFIGURED_REGION)], |_| {
        for session_token in [None, Some("IQoJ+b3/Jp_Z2-lu==")] {
            let mut java = java("MskSamples");
            java.env("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE").env("AWS_SECRET_ACCESS_KEY", SECRET);
            java.envs(session_token.map(|token| ("AWS_SESSION_TOKEN", token)));
            let samples = run(java.args(HOSTS));
            let samples: Vec<&str> = samples.lines().collect();
            assert_eq!(samples.len(), 1 + HOSTS.len());
            let token = session_token.map(str::to_owned);
            let keys = Credentials::new("AKIDEXAMPLE", SECRET, token, None, "test");

            let theirs = of_token(samples[0]);
            let time = time_of(&theirs["X-Amz-Date"]);
            let signer = Signer { keys: keys.clone(), region: CONFIGURED_REGION, time };
            assert_eq!(of_token(&signer.token().unwrap()), theirs);

            for (host, sample) in HOSTS.into_iter().zip(&samples[1..]) {
                let theirs = of_payload(sample.as_bytes());
                let region = region::of_endpoint(host).or_else(|| region::mentioned_in(host));
                let region = region.as_deref().unwrap_or(CONFIGURED_REGION);
                let time = time_of(&theirs["x-amz-date"]);
                let signer = Signer { keys: keys.clone(), region, time };
                assert_eq!(of_payload(&signer.payload(host).unwrap()), theirs);
            }
        }
    });
}

fn of_payload(payload: &[u8]) -> Fields {
    let mut fields: Fields = serde_json::from_slice(payload).unwrap();
    assert!(fields.remove("user-agent").is_some() && fields.contains_key("x-amz-signature"));
    fields
}

/// The values stay as they are encoded. Only Java leaves out the slash of an empty path.
fn of_token(token: &str) -> Fields {
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
    let (address, query) = url.split_once('?').unwrap();
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
    let mut fields: Fields = pairs
        .chain([("address", address.trim_end_matches('/'))])
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    assert!(fields.remove("User-Agent").is_some() && fields.contains_key("X-Amz-Signature"));
    fields
}

/// Of a date such as 20240131T235959Z.
fn time_of(date: &str) -> SystemTime {
    let date = format!("{} {}:{}:{}", &date[..8], &date[9..11], &date[11..13], &date[13..15]);
    let seconds = run(Command::new("date").args(["-u", "+%s", "-d", &date]));
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.trim().parse().unwrap())
}
