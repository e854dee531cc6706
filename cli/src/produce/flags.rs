//! The flags of `kuring produce`, spelled as kafka-console-producer spells them.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::feed::Saving;
use crate::target::{Target, key_and_optional_value};

/// Kafka's own reader, by its old and its present name.
const LINE_READERS: [&str; 2] =
    ["kafka.tools.ConsoleProducer$LineMessageReader", "org.apache.kafka.tools.LineMessageReader"];

const AFTER_HELP: &str = "\
Reader properties, with their defaults. A line is headers, then a key, then the value:
  parse.key=false           key.separator=<tab>
  parse.headers=false       headers.delimiter=<tab>
  headers.separator=,       headers.key.separator=:
  null.marker (not set)     ignore.error=false

Examples:
  Try it without Kafka:
    seq 1000 | kuring produce --embedded
  Send a file, compressed:
    kuring produce app.log --bootstrap-server localhost:9092 --topic logs --compression-codec zstd
  Send key:value lines, where NULL deletes its key:
    kuring produce users.txt --bootstrap-server localhost:9092 --topic users \\
      --reader-property parse.key=true --reader-property key.separator=: \\
      --reader-property null.marker=NULL
  Save what fails, and send that later:
    kuring produce app.log --command-config client.properties --topic logs --failed-file left.log
    kuring produce left.log --command-config client.properties --topic logs --failed-file left.log";

#[derive(clap::Args)]
#[command(version, display_name = "kuring", after_help = AFTER_HELP)]
#[command(mut_arg("bootstrap_server", |flag| flag.visible_alias("broker-list")))]
#[command(mut_arg("properties", |flag| flag.visible_alias("producer-property")))]
pub(crate) struct Flags {
    /// Files to send, in order; - or none is standard input
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub(super) files: Vec<PathBuf>,

    /// The topic to write to; required without --embedded
    #[arg(long, required = false, required_unless_present = "embedded")]
    #[arg(default_value_if("embedded", "true", "lines"))]
    pub(super) topic: String,

    #[command(flatten)]
    target: Target,

    /// A properties file that says how to read a line
    #[arg(long, value_name = "FILE")]
    pub(super) reader_config: Option<PathBuf>,

    /// How to read a line, such as parse.key=true, which beats the file; may be repeated
    #[arg(long = "reader-property", visible_alias = "property")]
    #[arg(value_name = "KEY=VALUE", value_parser = key_and_optional_value)]
    pub(super) reader_properties: Vec<(String, String)>,

    /// Only Kafka's own LineMessageReader, which is the default
    #[arg(long = "line-reader", value_name = "CLASS", value_parser = line_reader)]
    _line_reader: Option<()>,

    /// Compress with none, gzip, snappy, lz4 or zstd; gzip if no codec follows
    #[arg(long, value_name = "CODEC", num_args = 0..=1, default_missing_value = "")]
    compression_codec: Option<String>,

    #[command(flatten)]
    pub(super) saving: Saving,

    /// Wait for each record's outcome before sending the next
    #[arg(long, overrides_with = "sync")]
    pub(super) sync: bool,

    #[command(flatten)]
    shorthands: Shorthands,
}

impl Flags {
    /// The target, with the settings that have a flag of their own.
    pub(super) fn target(&self) -> Target {
        let mut target = self.target.clone();
        self.shorthands.apply(&mut target);
        if let Some(codec) = &self.compression_codec {
            target.set("compression.type", if codec.is_empty() { "gzip" } else { codec });
        }
        target
    }
}

fn line_reader(class: &str) -> Result<()> {
    ensure!(
        LINE_READERS.contains(&class),
        "kuring runs no Java classes; leave the flag out, and pipe in what the class would give"
    );
    Ok(())
}

/// Defines each flag once, with the setting that it stands for. The library checks the values.
/// Of two flags for one setting, the one that is later here wins.
macro_rules! shorthands {
    ($($flag:ident $value_name:literal => $key:literal,)*) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = "Single settings, which beat --command-property")]
        struct Shorthands {
            $(
                #[arg(long, value_name = $value_name, allow_negative_numbers = true)]
                #[arg(help = concat!("Sets ", $key))]
                $flag: Option<String>,
            )*
        }

        impl Shorthands {
            fn apply(&self, target: &mut Target) {
                $(if let Some(value) = &self.$flag {
                    target.set($key, value);
                })*
            }
        }
    };
}

shorthands! {
    batch_size "BYTES" => "batch.size",
    max_block_ms "MS" => "max.block.ms",
    max_memory_bytes "BYTES" => "buffer.memory",
    max_partition_memory_bytes "BYTES" => "batch.size",
    message_send_max_retries "COUNT" => "retries",
    metadata_expiry_ms "MS" => "metadata.max.age.ms",
    request_required_acks "ACKS" => "acks",
    request_timeout_ms "MS" => "request.timeout.ms",
    retry_backoff_ms "MS" => "retry.backoff.ms",
    socket_buffer_size "BYTES" => "send.buffer.bytes",
    timeout "MS" => "linger.ms",
}
