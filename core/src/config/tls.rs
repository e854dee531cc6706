//! What the settings say of TLS, and the rules between them.

use super::Secret;

/// The `ssl.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Tls {
    pub truststore: Store,
    pub ca_path: Option<String>,
    pub ca_pem: Option<Secret>,
    pub keystore: Store,
    pub chain_path: Option<String>,
    pub chain_pem: Option<Secret>,
    pub key_path: Option<String>,
    pub key_pem: Option<Secret>,
    pub key_password: Option<Secret>,
    pub checks_names: bool,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    pub cipher_suites: Vec<String>,
}

/// A truststore or a keystore.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Store {
    pub path: Option<String>,
    pub password: Option<Secret>,
    pub is_pem: bool,
}

impl Tls {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let count = |given: &[bool]| given.iter().filter(|is_given| **is_given).count();
        let has_store = self.keystore.path.is_some();
        let chains = count(&[has_store, self.chain_path.is_some(), self.chain_pem.is_some()]);
        let keys = count(&[has_store, self.key_path.is_some(), self.key_pem.is_some()]);
        let roots = [self.truststore.path.is_some(), self.ca_path.is_some(), self.ca_pem.is_some()];
        if count(&roots) > 1 {
            Err("give only one of ssl.truststore.location, ssl.truststore.certificates and \
                 ssl.ca.location")
        } else if chains > 1 || keys > 1 {
            Err("the client's certificate or key is given twice; keep ssl.keystore.location, or \
                 ssl.certificate.location and ssl.key.location, or \
                 ssl.keystore.certificate.chain and ssl.keystore.key")
        } else if chains < keys {
            Err("the client's key has no certificate; give ssl.certificate.location or \
                 ssl.keystore.certificate.chain")
        } else if keys < chains {
            Err("the client's certificate has no key; give ssl.key.location or ssl.keystore.key")
        } else if !(self.allows_1_2 || self.allows_1_3) {
            Err("ssl.protocol=TLSv1.2 rules out all of ssl.enabled.protocols; remove one of them")
        } else {
            Ok(())
        }
    }
}
