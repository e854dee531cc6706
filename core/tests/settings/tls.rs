//! The `ssl.*` keys of Java and of librdkafka.

use super::{accepted, assert_refused, warnings};

const TLS: &str = "security.protocol=SSL";

#[test]
fn every_key_at_its_default_or_empty_changes_nothing() {
    let defaults = "ssl.cipher.suites=;ssl.enabled.protocols=TLSv1.2,TLSv1.3;\
        ssl.engine.factory.class=;ssl.key.password=;ssl.keymanager.algorithm=SunX509;\
        ssl.keystore.certificate.chain=;ssl.keystore.key=;ssl.keystore.location=;\
        ssl.keystore.password=;ssl.keystore.type=JKS;ssl.protocol=TLSv1.3;ssl.provider=;\
        ssl.secure.random.implementation=;ssl.trustmanager.algorithm=PKIX;\
        ssl.truststore.certificates=;ssl.truststore.location=;ssl.truststore.password=;\
        ssl.truststore.type=JKS;ssl.curves.list=;ssl.sigalgs.list=;ssl.key.location=;ssl.key.pem=;\
        ssl.certificate.location=;ssl.certificate.pem=;ssl.ca.location=probe;ssl.ca.pem=;\
        ssl.ca.certificate.stores=Root;ssl.crl.location=;ssl.providers=;ssl.engine.location=;\
        ssl.engine.id=dynamic;enable.ssl.certificate.verification=true";
    for setting in defaults.split(';') {
        for setting in [setting, setting.split_inclusive('=').next().unwrap()] {
            let settings = format!("{TLS};{setting}");
            assert_eq!(accepted(&settings).security, accepted(TLS).security, "{setting}");
            assert_eq!(warnings(&settings), [""; 0]);
        }
    }
}

#[test]
fn one_file_may_have_the_keys_of_both_clients() {
    let both = "ssl.truststore.location=a;ssl.ca.location=b;ssl.ca.pem=-----END c;\
                ssl.keystore.location=d;ssl.certificate.location=e;ssl.key.location=f";
    let tls = accepted(&format!("{TLS};{both}")).security.tls;
    assert!(tls.truststore.path.is_some() && tls.ca_path.is_some() && tls.ca_pem.is_some());
}

#[test]
fn what_would_trust_differently_is_refused() {
    for (setting, phrase) in [
        ("ssl.engine.factory.class=com.example.Vault", "cannot load an engine"),
        ("ssl.engine.location=/lib/pkcs11.so", "cannot load an engine"),
        ("ssl.providers=fips,base", "FIPS"),
        ("ssl.trustmanager.algorithm=Spiffe", "PKIX"),
        ("ssl.keymanager.algorithm=Spiffe", "SunX509"),
    ] {
        assert_refused(&format!("{TLS};{setting}"), &[setting.split('=').next().unwrap(), phrase]);
    }
}
