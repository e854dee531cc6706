//! Reads `cases.txt`, whose head explains it.

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) type Settings = BTreeMap<&'static str, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    Java,
    Kcat,
}

#[derive(Clone, Copy)]
pub(crate) struct Listener {
    pub(crate) certificate: &'static str,
    pub(crate) host: &'static str,
    pub(crate) client_auth: &'static str,
    pub(crate) port: u16,
}

pub(crate) struct Case {
    pub(crate) line: &'static str,
    listener: Listener,
}

pub(crate) fn base_port() -> u16 {
    std::env::var("KAFKA_PORT").map_or(19000, |port| port.parse().unwrap())
}

pub(crate) fn read() -> (Vec<Case>, Vec<Listener>) {
    let lines = include_str!("cases.txt").lines();
    let mut listeners = BTreeMap::new();
    let case = |line: &'static str| {
        let name = line.split(' ').next().unwrap();
        let (rest, client_auth) = name.split_once('+').unwrap_or((name, "none"));
        let (certificate, host) = rest.split_once('@').unwrap_or((rest, "localhost"));
        let port = base_port() + 11 + listeners.len() as u16;
        let new = Listener { certificate, host, client_auth, port };
        Case { line, listener: *listeners.entry(name).or_insert(new) }
    };
    let cases = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(case).collect();
    (cases, listeners.into_values().collect())
}

impl Case {
    /// Whether the client writes its record, and whether kuring does with the same settings.
    pub(crate) fn expected(&self, client: Client) -> Option<[bool; 2]> {
        match self.line.split_whitespace().nth(1 + client as usize).unwrap() {
            "yes" => Some([true, true]),
            "no" => Some([false, false]),
            "yes!" => Some([true, false]),
            "no!" => Some([false, true]),
            "-" => None,
            other => panic!("{other} is no verdict, in {}", self.line),
        }
    }

    pub(crate) fn settings(&self, client: Client, folder: &Path) -> Settings {
        let given = self.line.split_whitespace().skip(3).map(|pair| pair.split_once('=').unwrap());
        let names_trust = self.line.contains("trust=") || self.line.contains("truststore.location");
        let given = (!names_trust).then_some(("trust", "ca.crt")).into_iter().chain(given);
        let spelled = given.flat_map(|(key, value)| match (key, client) {
            ("trust", Client::Java) => {
                vec![("ssl.truststore.location", value), ("ssl.truststore.type", "PEM")]
            }
            ("trust", Client::Kcat) => vec![("ssl.ca.location", value)],
            ("pem", Client::Java) => {
                vec![("ssl.keystore.location", value), ("ssl.keystore.type", "PEM")]
            }
            ("pem", Client::Kcat) => {
                vec![("ssl.key.location", value), ("ssl.certificate.location", value)]
            }
            ("store", _) => {
                vec![("ssl.keystore.location", value), ("ssl.keystore.password", "store-secret")]
            }
            ("names", Client::Java) => vec![("ssl.endpoint.identification.algorithm", "")],
            ("names", Client::Kcat) => vec![("ssl.endpoint.identification.algorithm", "none")],
            ("ssl.truststore.location", _) => {
                vec![(key, value), ("ssl.truststore.password", "store-secret")]
            }
            _ => vec![(key, value)],
        });
        let Listener { host, port, .. } = self.listener;
        let mut settings = Settings::from([
            ("bootstrap.servers", format!("{host}:{port}")),
            ("security.protocol", "SSL".into()),
            ("enable.idempotence", "false".into()),
        ]);
        for (key, value) in spelled {
            let path = key.ends_with(".location").then(|| folder.join(value));
            if let Some(path) = &path {
                assert!(path.exists(), "{}: there is no {value}", self.line);
            }
            settings.insert(key, path.map_or(value.into(), |path| path.display().to_string()));
        }
        if client == Client::Kcat && self.listener.host == "localhost" {
            // The broker is not on `::1`, and kcat gives up at the first address that fails.
            settings.insert("broker.address.family", "v4".into());
        }
        settings
    }
}
