//! Choosing a protocol, and TLS.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{boolean, choice, if_given, secret};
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
        help: "`JKS`, `PKCS12`, `JCEKS` or `PEM`. Each of the first three reads the others too.",
    },
    Setting {
        key: "ssl.truststore.certificates",
        default: Described("none"),
        apply: |c, v| pem(v).map(|v| c.security.tls.truststore_pem = v),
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
        key: "ssl.ca.pem",
        default: Described("none"),
        apply: |c, v| pem(v).map(|v| c.security.tls.ca_pem = v),
        help: "librdkafka's: authorities as PEM text, besides those of `ssl.ca.location`.",
    },
    Setting {
        key: "ssl.crl.location",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.crl_path = v),
        help: "librdkafka's: a file of revocation lists. A broker is refused if it is in one, or if \
               its issuer has no current list there.",
    },
    Setting {
        key: "enable.ssl.certificate.verification",
        default: Value("true"),
        apply: |c, v| boolean(or(v, "true")).map(|v| c.security.tls.trusts_anyone = !v),
        help: "librdkafka's: `false` accepts any certificate for any host, with a warning. Whoever \
               is on the network path can then pose as a broker.",
    },
    Setting {
        key: "ssl.keystore.location",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.security.tls.keystore.path = v),
        help: "The file of the client's keys and certificates.",
    },
    Setting {
        key: "ssl.keystore.password",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| c.security.tls.keystore.password = v),
        help: "For a keystore that is not PEM.",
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
        help: "The client's key as PEM text: PKCS#8, PKCS#1 or SEC1, which may be encrypted.",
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
        help: "For an encrypted PEM key, or a key whose password is not its store's.",
    },
    Setting {
        key: "ssl.keymanager.algorithm",
        default: Value("SunX509"),
        apply: |c, v| {
            choice(or(v, "SunX509"), &[("SunX509", false), ("PKIX", true), ("NewSunX509", true)])
                .map(|v| c.security.tls.ranks_keys = v)
        },
        help: "Of several keys in a store, `PKIX` prefers one whose certificate is current and for \
               a client.",
    },
    Setting {
        key: "ssl.endpoint.identification.algorithm",
        default: Value("https"),
        apply: |c, v| {
            choice(or(v, "none"), &[("https", true), ("none", false)])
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
            choice(
                or(v, "TLS"),
                &[("TLSv1.3", true), ("TLSv1.2", false), ("TLS", true), ("SSL", true)],
            )
            .map(|v| c.security.tls.allows_1_3 &= v)
        },
        help: "The newest version to use.",
    },
    Setting {
        key: "ssl.cipher.suites",
        default: Described("all of rustls's"),
        apply: |c, v| names(v).map(|v| c.security.tls.cipher_suites = v),
        help: "By their standard names, as in `TLS_AES_128_GCM_SHA256`, or for TLS 1.2 in OpenSSL's \
               notation, as in `HIGH:!aNULL`. Those that rustls lacks are passed over.",
    },
    Setting {
        key: "ssl.curves.list",
        default: Described("rustls's"),
        apply: |c, v| names(v).map(|v| c.security.tls.curves = v),
        help: "librdkafka's: the groups for key exchange, as in `X25519:P-256`.",
    },
    Setting {
        key: "ssl.sigalgs.list",
        default: Described("all"),
        apply: |c, v| names(v).map(|v| c.security.tls.signature_schemes = v),
        help: "librdkafka's: how a broker may sign the handshake, as in `ECDSA+SHA256:RSA-PSS+SHA256`.",
    },
    Setting {
        key: "ssl.trustmanager.algorithm",
        default: Value("PKIX"),
        apply: |_, v| {
            let names = ["PKIX", "SunPKIX", "X509", "X.509", "SunX509"];
            choice(or(v, "PKIX"), &names.map(|name| (name, ())))
        },
        help: "Each of the JDK's own is taken as `PKIX`.",
    },
    Setting {
        key: "ssl.provider",
        default: Described("none"),
        apply: |_, v| not_fips(v),
        help: "It has no effect, since the cryptography is aws-lc's. One for FIPS is refused.",
    },
    Setting {
        key: "ssl.providers",
        default: Described("none"),
        apply: |_, v| not_fips(v),
        help: "librdkafka's: as `ssl.provider`. Old ciphers of keys and stores need no `legacy`.",
    },
    Setting {
        key: "ssl.engine.factory.class",
        default: Described("none"),
        apply: |_, v| no_engine(if v == JAVAS_OWN_ENGINE { "" } else { v }),
        help: "Only Java's own `DefaultSslEngineFactory`.",
    },
    Setting {
        key: "ssl.engine.location",
        default: Described("none"),
        apply: |_, v| no_engine(v),
        help: "librdkafka's: it must be empty.",
    },
    Setting {
        key: "ssl.engine.id",
        default: Value("dynamic"),
        apply: |_, _| Ok(()),
        help: "librdkafka's: it has no effect.",
    },
    Setting {
        key: "ssl.secure.random.implementation",
        default: Described("none"),
        apply: |_, _| Ok(()),
        help: "It has no effect, since random numbers are aws-lc's.",
    },
    Setting {
        key: "ssl.ca.certificate.stores",
        default: Value("Root"),
        apply: |_, _| Ok(()),
        help: "librdkafka's: it has no effect outside Windows.",
    },
];

const JAVAS_OWN_ENGINE: &str = "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory";

fn or<'a>(text: &'a str, if_empty: &'a str) -> &'a str {
    if text.is_empty() { if_empty } else { text }
}

fn is_pem(text: &str) -> Result<bool, String> {
    let types = [("JKS", false), ("PKCS12", false), ("PEM", true), ("JCEKS", false)];
    choice(or(text, "JKS"), &types)
}

fn not_fips(providers: &str) -> Result<(), String> {
    if providers.to_ascii_lowercase().contains("fips") {
        return Err("kuring's cryptography is not a FIPS module; remove the key, or give such a \
                    provider to Builder::rustls_0_23_config"
            .into());
    }
    Ok(())
}

fn no_engine(engine: &str) -> Result<(), String> {
    if !engine.is_empty() {
        return Err("kuring cannot load an engine, which may trust differently; give its \
                    certificates in ssl.truststore.location and ssl.keystore.location, or use \
                    Builder::rustls_0_23_config"
            .into());
    }
    Ok(())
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
    let text = or(text, "TLSv1.2,TLSv1.3");
    let has = |version: &str| list(text).any(|listed| listed.eq_ignore_ascii_case(version));
    let tls = &mut config.security.tls;
    (tls.allows_1_2, tls.allows_1_3) = (has("TLSv1.2"), has("TLSv1.3"));
    let has_either = tls.allows_1_2 || tls.allows_1_3;
    has_either.then_some(()).ok_or_else(|| "expected TLSv1.2, TLSv1.3 or both".into())
}

fn names(text: &str) -> Result<Vec<String>, String> {
    Ok(list(text).map(str::to_owned).collect())
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ':', ' ']).map(str::trim).filter(|entry| !entry.is_empty())
}
