//! ApiVersions: the first request on every connection.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

/// For each request, the newest version that both sides speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    newest: [Option<i16>; Api::ALL.len()],
    /// The level that the cluster has finalized for the feature `transaction.version`.
    pub(crate) transaction_version: i16,
}

impl Versions {
    pub(crate) fn of(&self, api: Api) -> Option<i16> {
        self.newest[api as usize]
    }
}

/// A broker's answer.
#[derive(Debug, PartialEq, Eq)]
pub enum Response {
    /// It understood.
    Agreed(Versions),
    /// It does not know the version that was used, and this older one should be tried.
    TryVersion(i16),
    /// It refused.
    Refused(ErrorCode),
}

pub(crate) fn write_request(mut writer: Writer<'_>) {
    if writer.version >= 3 {
        writer.string("kuring");
        writer.string(env!("CARGO_PKG_VERSION"));
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id.
pub fn parse(bytes: &[u8], version: i16) -> Result<Response, Malformed> {
    let mut reader = Reader::new(bytes, Api::ApiVersions, version)?;
    match reader.error_code()? {
        None => {
            let versions = common_versions(&mut reader)?;
            // Version 1 of the protocol always works, so features that cannot be read do no harm.
            let transaction_version = transaction_version(&mut reader).unwrap_or(0);
            Ok(Response::Agreed(Versions { transaction_version, ..versions }))
        }
        Some(ErrorCode::UNSUPPORTED_VERSION) if version > 0 => {
            // This answer is always in the form of version 0. Since Kafka 2.4 it lists what to use.
            let mut reader = Reader::new(bytes, Api::ApiVersions, 0)?;
            reader.error_code()?;
            let listed = common_versions(&mut reader).ok().and_then(|all| all.of(Api::ApiVersions));
            Ok(Response::TryVersion(listed.filter(|listed| *listed < version).unwrap_or(0)))
        }
        Some(code) => Ok(Response::Refused(code)),
    }
}

fn common_versions(reader: &mut Reader<'_>) -> Result<Versions, Malformed> {
    let mut versions = Versions::default();
    reader.structs(|reader| {
        let (key, oldest, newest) = (reader.i16()?, reader.i16()?, reader.i16()?);
        if let Some(api) = Api::ALL.into_iter().find(|api| api.spec().key == key) {
            let common = newest.min(api.newest());
            versions.newest[api as usize] =
                (common >= oldest.max(api.spec().oldest)).then_some(common);
        }
        Ok(())
    })?;
    Ok(versions)
}

fn transaction_version(reader: &mut Reader<'_>) -> Result<i16, Malformed> {
    const FINALIZED_FEATURES: usize = 2;
    reader.skip(4)?; // throttle time
    let mut level = 0;
    if let Some(mut features) = reader.tag(FINALIZED_FEATURES)? {
        features.structs(|reader| {
            let (name, level_max, _level_min) = (reader.string()?, reader.i16()?, reader.i16()?);
            level = if name == "transaction.version" { level_max } else { level };
            Ok(())
        })?;
    }
    Ok(level)
}
