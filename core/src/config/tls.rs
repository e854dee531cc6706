//! What the settings say of TLS, and the rules between them.

use super::Secret;

/// The `ssl.*` settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Tls {
    pub truststore: Store,
    pub truststore_pem: Option<Secret>,
    pub ca_path: Option<String>,
    pub ca_pem: Option<Secret>,
    pub crl_path: Option<String>,
    pub trusts_anyone: bool,
    pub keystore: Store,
    pub chain_path: Option<String>,
    pub chain_pem: Option<Secret>,
    pub key_path: Option<String>,
    pub key_pem: Option<Secret>,
    pub key_password: Option<Secret>,
    pub ranks_keys: bool,
    pub checks_names: bool,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    pub cipher_suites: Vec<String>,
    pub curves: Vec<String>,
    pub signature_schemes: Vec<String>,
}

/// A truststore or a keystore.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the table documents each setting once")]
pub struct Store {
    pub path: Option<String>,
    pub password: Option<Secret>,
    pub is_pem: bool,
    /// Whether a `javax.net.ssl.*` system property names it, and no setting.
    pub is_of_jvm: bool,
}

impl Tls {
    /// Whether some setting says which authorities to trust.
    pub fn has_authorities(&self) -> bool {
        [&self.truststore.path, &self.ca_path].into_iter().any(Option::is_some)
            || [&self.truststore_pem, &self.ca_pem].into_iter().any(Option::is_some)
    }

    /// Whether some setting gives a certificate, a key or a revocation list.
    pub fn has_material(&self) -> bool {
        let paths = [&self.keystore.path, &self.crl_path, &self.chain_path, &self.key_path];
        self.has_authorities()
            || paths.into_iter().any(Option::is_some)
            || [&self.chain_pem, &self.key_pem].into_iter().any(Option::is_some)
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let has_chain = self.chain_path.is_some() || self.chain_pem.is_some();
        let has_key = self.key_path.is_some() || self.key_pem.is_some();
        // Both clients use a keystore before anything else.
        let has_store = self.keystore.path.is_some();
        if self.truststore.path.is_some() && self.truststore_pem.is_some() {
            Err("give only one of ssl.truststore.location and ssl.truststore.certificates")
        } else if has_key && !has_chain && !has_store {
            Err("the client's key has no certificate; give ssl.certificate.location or \
                 ssl.keystore.certificate.chain")
        } else if has_chain && !has_key && !has_store {
            Err("the client's certificate has no key; give ssl.key.location or ssl.keystore.key")
        } else if !(self.allows_1_2 || self.allows_1_3) {
            Err("ssl.protocol=TLSv1.2 rules out all of ssl.enabled.protocols; remove one of them")
        } else {
            Ok(())
        }
    }
}
