//! ApiVersions: the first request on every connection.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};
use crate::base::ids::BrokerId;

/// The first version whose answer has the cluster's features.
pub(crate) const FEATURES_FROM: i16 = 3;
/// From this version on, a broker refuses a client that takes it for another (KIP-1242).
pub(crate) const IDENTITY_FROM: i16 = 5;

/// For each request, the newest version that both sides speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    newest: [Option<i16>; Api::ALL.len()],
    pub(crate) features: Features,
}

/// What the cluster has finalized, as far as one broker knew when it answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Features {
    /// It rises with each change, so the view with the highest is the newest.
    pub(crate) epoch: i64,
    /// The level of `transaction.version`.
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

/// `expected` has the ids of the cluster and of the broker that we mean to reach.
pub(crate) fn write_request(mut writer: Writer<'_>, expected: Option<(&str, BrokerId)>) {
    if writer.version >= FEATURES_FROM {
        writer.string("kuring");
        writer.string(env!("CARGO_PKG_VERSION"));
    }
    if writer.version >= IDENTITY_FROM {
        writer.nullable_string(expected.map(|(cluster, _)| cluster));
        writer.i32(expected.map_or(-1, |(_, broker)| broker.0));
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
            let features = features(reader).unwrap_or_default();
            Ok(Response::Agreed(Versions { features, ..versions }))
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

fn features(mut reader: Reader<'_>) -> Result<Features, Malformed> {
    const FINALIZED_EPOCH: usize = 1;
    const FINALIZED_FEATURES: usize = 2;
    reader.skip(4)?; // throttle time
    let epoch = { reader }.tag(FINALIZED_EPOCH)?.map_or(Ok(0), |mut field| field.i64())?;
    let mut level = 0;
    if let Some(mut features) = reader.tag(FINALIZED_FEATURES)? {
        features.structs(|reader| {
            let (name, level_max, _level_min) = (reader.string()?, reader.i16()?, reader.i16()?);
            level = if name == "transaction.version" { level_max } else { level };
            Ok(())
        })?;
    }
    Ok(Features { epoch, transaction_version: level })
}
