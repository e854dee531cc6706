//! The value that stands for a prepared transaction in the application's checkpoint, and its text.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::base::ids::ProducerIdAndEpoch;
use crate::base::text::quoted;
use crate::protocol::batch::crc32c;
use crate::types::error::{Error, ErrorKind, Failure};

const PREFIX: &str = "kuring-txn:";
const FORMAT: &str = "1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
/// The most bytes that a request can carry in one name.
const NAME_LEN_MAX: usize = i16::MAX as usize;
/// Room for three such names with every byte escaped.
const TEXT_LEN_MAX: usize = 10 * NAME_LEN_MAX;

/// All that another process needs to commit or abort a transaction. Made by `Transaction::prepare`.
///
/// Save its text, from `to_string`, in your checkpoint, and read it back with `parse`. The text is
/// one line of ASCII with a checksum, and every later release will read it. It holds no secret.
///
/// ```
/// # use kuring_core::types::prepared::PreparedTransaction;
/// let saved = "kuring-txn:1:MkU3OEVBNTcwNTJENDM2Qk:sink-1:v2:1000:7:orders:2:41:2059d459";
/// let prepared: PreparedTransaction = saved.parse()?;
/// assert_eq!(prepared.transactional_id(), "sink-1");
/// assert_eq!(prepared.to_string(), saved);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreparedTransaction {
    pub(crate) cluster_id: String,
    pub(crate) transactional_id: String,
    pub(crate) contents: Contents,
    pub(crate) producer: ProducerIdAndEpoch,
    pub(crate) witness: Option<Witness>,
}

/// Whether the coordinator has heard of a transaction, and under which version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Empty,
    V1,
    V2,
}

/// Where one record of a transaction is. The log there shows how the transaction ended, long after
/// the coordinator has forgotten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Witness {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
}

impl PreparedTransaction {
    /// The `transactional.id` of the producer that prepared it.
    pub fn transactional_id(&self) -> &str {
        &self.transactional_id
    }

    fn from_fields(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.splitn(9, ':').collect();
        let [cluster_id, id, contents, producer_id, epoch, topic, partition, offset] = fields[..]
        else {
            return None;
        };
        let witness = match (topic, partition, offset) {
            ("", "", "") => None,
            _ => Some(Witness {
                topic: unescape(topic).filter(|topic| !topic.is_empty())?,
                partition: partition.parse().ok().filter(|number| *number >= 0)?,
                offset: offset.parse().ok().filter(|offset| *offset >= 0)?,
            }),
        };
        let kinds = [Contents::Empty, Contents::V1, Contents::V2];
        Some(Self {
            cluster_id: unescape(cluster_id)?,
            transactional_id: unescape(id).filter(|id| !id.is_empty())?,
            contents: kinds.into_iter().find(|kind| kind.name() == contents)?,
            producer: ProducerIdAndEpoch::new(producer_id.parse().ok()?, epoch.parse().ok()?)?,
            witness,
        })
    }
}

impl Contents {
    fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::V1 => "v1",
            Self::V2 => "v2",
        }
    }
}

impl fmt::Display for PreparedTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |name| utf8_percent_encode(name, ESCAPED);
        let witness = self.witness.as_ref().map_or("::".to_owned(), |witness| {
            format!("{}:{}:{}", escape(&witness.topic), witness.partition, witness.offset)
        });
        let text = format!(
            "{PREFIX}{FORMAT}:{}:{}:{}:{}:{}:{witness}",
            escape(&self.cluster_id),
            escape(&self.transactional_id),
            self.contents.name(),
            self.producer.id,
            self.producer.epoch,
        );
        write!(f, "{text}:{}", checksum(&text))
    }
}

/// White space and a byte order mark around the text are ignored.
impl FromStr for PreparedTransaction {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |why: &str| {
            let what = format!("cannot read a prepared transaction from {}: {why}", quoted(text));
            Error::from(Failure::new(ErrorKind::Misuse, what))
        };
        if text.len() > TEXT_LEN_MAX {
            return Err(refuse("it is far too long to be one"));
        }
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if !text.starts_with(PREFIX) {
            return Err(refuse(&format!("it does not begin with {PREFIX:?}")));
        }
        let checked = text.rsplit_once(':').filter(|(rest, given)| checksum(rest) == *given);
        let fields = checked.and_then(|(rest, _)| rest.strip_prefix(PREFIX)?.split_once(':'));
        match fields {
            None => Err(refuse("its checksum is wrong, so it was changed or cut short")),
            Some((FORMAT, fields)) => {
                Self::from_fields(fields).ok_or_else(|| refuse("a field is missing or invalid"))
            }
            Some(_) => Err(refuse("it is in a newer format; use the release that wrote it")),
        }
    }
}

fn checksum(text: &str) -> String {
    format!("{:08x}", crc32c(text.as_bytes()))
}

fn unescape(field: &str) -> Option<String> {
    let name = percent_decode_str(field).decode_utf8().ok()?;
    (name.len() <= NAME_LEN_MAX).then(|| name.into_owned())
}
