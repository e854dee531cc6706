//! The files that the settings name, as they are at one moment.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use kuring_core::base::text::quoted;
use kuring_core::config::Tls;
use kuring_core::types::error::Cause;

/// A system's whole bundle of authorities is a few hundred KiB.
const LEN_MAX: usize = 8 << 20;

/// Certificates or a key, and where they came from.
#[derive(PartialEq, Eq)]
pub(super) struct Input {
    /// The setting, with its value if that is a path.
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
}

#[derive(PartialEq, Eq)]
pub(super) struct Files {
    pub(super) truststore: Option<Input>,
    pub(super) authorities: Option<Input>,
    pub(super) revocations: Option<Input>,
    pub(super) keystore: Option<Input>,
    pub(super) chain: Option<Input>,
    pub(super) key: Option<Input>,
}

impl Files {
    pub(super) fn read(tls: &Tls) -> Result<Self, Cause> {
        let read =
            |key, path: &Option<String>| path.as_ref().map(|p| Input::read(key, p)).transpose();
        Ok(Self {
            truststore: read("ssl.truststore.location", &tls.truststore.path)?,
            authorities: read("ssl.ca.location", &tls.ca_path)?,
            revocations: read("ssl.crl.location", &tls.crl_path)?,
            keystore: read("ssl.keystore.location", &tls.keystore.path)?,
            chain: read("ssl.certificate.location", &tls.chain_path)?,
            key: read("ssl.key.location", &tls.key_path)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        let Self { truststore, authorities, revocations, keystore, chain, key } = self;
        [truststore, authorities, revocations, keystore, chain, key]
            .into_iter()
            .all(Option::is_none)
    }
}

impl Input {
    /// A folder reads as its files, one after another.
    pub(super) fn read(key: &str, path: &str) -> Result<Self, Cause> {
        if path.contains("-----BEGIN") {
            return Err(format!("{key} takes a path, and was given PEM text").into());
        }
        let mut input = Self { name: format!("{key}={}", quoted(path)), bytes: Vec::new() };
        match input.append(Path::new(path)) {
            Ok(()) => Ok(input),
            Err(error) => {
                Err(input
                    .explain(Cause::new(format!("it cannot be read: {error}")).with_source(error)))
            }
        }
    }

    /// A message that names the setting and then its problem.
    pub(super) fn explain(&self, problem: Cause) -> Cause {
        Cause::explained(&self.name, Some(problem))
    }

    pub(super) fn parse<T>(
        &self,
        parse: impl FnOnce(&[u8]) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        parse(&self.bytes).map_err(|problem| self.explain(problem))
    }

    fn append(&mut self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            let mut paths: Vec<_> =
                fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
            paths.sort();
            return paths
                .iter()
                .filter(|path| path.is_file())
                .try_for_each(|path| self.append(path));
        }
        let room = LEN_MAX + 1 - self.bytes.len();
        File::open(path)?.take(room as u64).read_to_end(&mut self.bytes)?;
        match self.bytes.len() {
            ..=LEN_MAX => Ok(()),
            _ => Err(io::Error::other("it is larger than 8 MiB; is it the right file?")),
        }
    }
}
