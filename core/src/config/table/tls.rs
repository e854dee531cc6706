//! Choosing a protocol, and TLS.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{choice, if_given, secret};
use crate::config::{Config, Secret};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "security.protocol",
        default: Value("PLAINTEXT"),
        apply: |c, v| {
            let protocols = [
                ("PLAINTEXT", (false, false)),
                ("SSL", (true, false)),
                ("SASL_PLAINTEXT", (false, true)),
                ("SASL_SSL", (true, true)),
            ];
            choice(v, &protocols).map(|v| (c.security.uses_tls, c.security.uses_sasl) = v)
        },
        help: "`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`. An `ssl.*` or `sasl.*` key that \
               it leaves unused is ignored with a warning.",
    },
    Setting {
        key: "ssl.truststore.location",
        default: Described("the system's roots"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.truststore.path = v),
        help: "The file of the authorities to trust.",
    },
    Setting {
        key: "ssl.truststore.password",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| c.security.tls.truststore.password = v),
        help: "A JKS truststore can be read without it, and its checksum is then not checked.",
    },
    Setting {
        key: "ssl.truststore.type",
        default: Value("JKS"),
        apply: |c, v| is_pem(v).map(|v| c.security.tls.truststore.is_pem = v),
        help: "`JKS`, `PKCS12` or `PEM`. As in Java, each of the first two reads the other too.",
    },
    Setting {
        key: "ssl.truststore.certificates",
        default: Described("none"),
        apply: |c, v| pem(v).map(|v| c.security.tls.ca_pem = v),
        help: "The authorities as PEM text, in place of a file.",
    },
    Setting {
        key: "ssl.ca.location",
        default: Described("none"),
        apply: |c, v| {
            if_given(v).map(|v| c.security.tls.ca_path = v.filter(|path| path != "probe"))
        },
        help: "librdkafka's: a PEM file or a folder of them, or `probe` for the system's roots.",
    },
    Setting {
        key: "ssl.keystore.location",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.keystore.path = v),
        help: "The file of the client's key and certificates. It must hold one key.",
    },
    Setting {
        key: "ssl.keystore.password",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| c.security.tls.keystore.password = v),
        help: "For a JKS or PKCS#12 keystore.",
    },
    Setting {
        key: "ssl.keystore.type",
        default: Value("JKS"),
        apply: |c, v| is_pem(v).map(|v| c.security.tls.keystore.is_pem = v),
        help: "As `ssl.truststore.type`.",
    },
    Setting {
        key: "ssl.keystore.certificate.chain",
        default: Described("none"),
        apply: |c, v| pem(v).map(|v| c.security.tls.chain_pem = v),
        help: "The client's certificate and then its issuers, as PEM text.",
    },
    Setting {
        key: "ssl.keystore.key",
        default: Described("none"),
        apply: |c, v| pem(v).map(|v| c.security.tls.key_pem = v),
        help: "The client's key as PEM text: PKCS#8, which may be encrypted, PKCS#1 or SEC1.",
    },
    Setting {
        key: "ssl.certificate.location",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.chain_path = v),
        help: "librdkafka's: the client's certificates in a PEM file.",
    },
    Setting {
        key: "ssl.key.location",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.key_path = v),
        help: "librdkafka's: the client's key in a PEM file.",
    },
    Setting {
        key: "ssl.key.password",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| c.security.tls.key_password = v),
        help: "For an encrypted PEM key, or a JKS key whose password is not its store's. A PKCS#12 \
               key must have its store's password.",
    },
    Setting {
        key: "ssl.endpoint.identification.algorithm",
        default: Value("https"),
        apply: |c, v| {
            choice(if v.is_empty() { "none" } else { v }, &[("https", true), ("none", false)])
                .map(|v| c.security.tls.checks_names = v)
        },
        help: "Empty or `none` accepts a trusted certificate whatever host it names.",
    },
    Setting {
        key: "ssl.enabled.protocols",
        default: Value("TLSv1.2,TLSv1.3"),
        apply: enabled_protocols,
        help: "Older versions in the list are passed over.",
    },
    Setting {
        key: "ssl.protocol",
        default: Value("TLSv1.3"),
        apply: |c, v| {
            choice(v, &[("TLSv1.3", true), ("TLSv1.2", false), ("TLS", true)])
                .map(|v| c.security.tls.allows_1_3 &= v)
        },
        help: "The newest version to use.",
    },
    Setting {
        key: "ssl.cipher.suites",
        default: Described("all of rustls's"),
        apply: |c, v| {
            c.security.tls.cipher_suites = list(v).map(str::to_ascii_uppercase).collect();
            Ok(())
        },
        help: "By their standard names, as in `TLS_AES_128_GCM_SHA256`. Those that rustls lacks are \
               passed over.",
    },
];

fn is_pem(text: &str) -> Result<bool, String> {
    choice(text, &[("JKS", false), ("PKCS12", false), ("PEM", true)])
}

/// A key that is cut at a line's end must fail here, before its other lines are shown as settings.
fn pem(text: &str) -> Result<Option<Secret>, String> {
    if !text.is_empty() && !text.contains("-----END ") {
        return Err(
            "expected PEM text, up to its -----END line. In a file, end every line but the \
                    last with a backslash"
                .into(),
        );
    }
    secret(text)
}

fn enabled_protocols(config: &mut Config, text: &str) -> Result<(), String> {
    let has = |version: &str| list(text).any(|listed| listed.eq_ignore_ascii_case(version));
    let tls = &mut config.security.tls;
    (tls.allows_1_2, tls.allows_1_3) = (has("TLSv1.2"), has("TLSv1.3"));
    let has_either = tls.allows_1_2 || tls.allows_1_3;
    has_either.then_some(()).ok_or_else(|| "expected TLSv1.2, TLSv1.3 or both".into())
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ':']).map(str::trim).filter(|entry| !entry.is_empty())
}
