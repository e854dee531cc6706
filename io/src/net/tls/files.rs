//! The files that the settings name, as they are at one moment.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kuring_core::base::text::quoted;
use kuring_core::config::{Store, Tls};
use kuring_core::types::error::Cause;

/// A system's whole bundle of authorities is a few hundred KiB.
const LEN_MAX: usize = 8 << 20;

/// Certificates or a key, and where they came from.
#[derive(PartialEq, Eq)]
pub(super) struct Input {
    /// The setting, with its value if that is a path.
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
    /// Whether it came through a pipe, as with a shell's `<(...)`, and so can be read only once.
    pub(super) is_piped: bool,
}

/// The names under which the user gave a store, for messages.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "keystores"), allow(dead_code))]
pub(super) struct StoreKeys {
    location: &'static str,
    pub(super) password: &'static str,
    pub(super) kind: &'static str,
}

impl StoreKeys {
    pub(super) fn of_truststore(store: &Store) -> Self {
        match store.is_of_jvm {
            true => Self {
                location: "-Djavax.net.ssl.trustStore",
                password: "-Djavax.net.ssl.trustStorePassword",
                kind: "-Djavax.net.ssl.trustStoreType",
            },
            false => Self {
                location: "ssl.truststore.location",
                password: "ssl.truststore.password",
                kind: "ssl.truststore.type",
            },
        }
    }

    pub(super) fn of_keystore(store: &Store) -> Self {
        match store.is_of_jvm {
            true => Self {
                location: "-Djavax.net.ssl.keyStore",
                password: "-Djavax.net.ssl.keyStorePassword",
                kind: "-Djavax.net.ssl.keyStoreType",
            },
            false => Self {
                location: "ssl.keystore.location",
                password: "ssl.keystore.password",
                kind: "ssl.keystore.type",
            },
        }
    }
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
            truststore: read(
                StoreKeys::of_truststore(&tls.truststore).location,
                &tls.truststore.path,
            )?,
            authorities: read("ssl.ca.location", &tls.ca_path)?,
            revocations: read("ssl.crl.location", &tls.crl_path)?,
            keystore: read(StoreKeys::of_keystore(&tls.keystore).location, &tls.keystore.path)?,
            chain: read("ssl.certificate.location", &tls.chain_path)?,
            key: read("ssl.key.location", &tls.key_path)?,
        })
    }

    /// Whether there are files, and each can be read again. A pipe would be empty, or never open.
    pub(super) fn can_be_watched(&self) -> bool {
        let Self { truststore, authorities, revocations, keystore, chain, key } = self;
        let all = [truststore, authorities, revocations, keystore, chain, key];
        all.iter().any(|input| input.is_some()) && all.into_iter().flatten().all(|it| !it.is_piped)
    }
}

impl Input {
    /// A folder reads as its files, one after another.
    pub(super) fn read(key: &str, path: &str) -> Result<Self, Cause> {
        if path.contains("-----BEGIN") {
            return Err(format!("{key} takes a path, and was given PEM text").into());
        }
        let name = format!("{key}={}", quoted(path));
        let mut input = Self { name, bytes: Vec::new(), is_piped: false };
        match input.append(Path::new(path)) {
            Ok(()) => Ok(input),
            Err(error) => {
                let cause = Cause::new(format!("it cannot be read: {error}{}", path_advice(path)));
                Err(input.explain(cause.with_source(error)))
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
            return files_in(path)?.iter().try_for_each(|path| self.append(path));
        }
        let (file, room) = (File::open(path)?, LEN_MAX + 1 - self.bytes.len());
        self.is_piped |= !file.metadata()?.is_file();
        file.take(room as u64).read_to_end(&mut self.bytes)?;
        match self.bytes.len() {
            ..=LEN_MAX => Ok(()),
            _ => Err(io::Error::other("it is larger than 8 MiB; is it the right file?")),
        }
    }
}

/// OpenSSL trusts only the files that `openssl rehash` has named, so a retired authority may lie
/// beside those. A folder that has none, such as a mounted secret, gives all of its files.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.collect();
    if paths.iter().any(|path| has_hashed_name(path)) {
        paths.retain(|path| has_hashed_name(path));
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

/// As in `5ed36f99.0`, or `5ed36f99.r0` for a revocation list.
fn has_hashed_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split_once('.').is_some_and(|(hash, number)| {
        hash.len() == 8
            && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
            && number.strip_prefix('r').unwrap_or(number).parse::<u32>().is_ok()
    })
}

/// Spring and shells take these forms of a path. Java's client and librdkafka do not.
fn path_advice(path: &str) -> &'static str {
    match ["file:", "classpath:", "~", "\"", "'"].iter().any(|start| path.starts_with(start)) {
        true => "; give a plain path, with no quotes, `~`, `file:` or `classpath:`",
        false => "",
    }
}
