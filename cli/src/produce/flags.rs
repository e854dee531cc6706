//! The flags of `kuring produce`, spelled as kafka-console-producer spells them.

use std::path::PathBuf;

use crate::target::{Target, key_and_value};

#[derive(clap::Args)]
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

    /// How to read a line: parse.key=true, key.separator=TEXT (a tab unless given)
    #[arg(long = "reader-property", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub(super) reader_properties: Vec<(String, String)>,

    /// Wait for each record's outcome before sending the next
    #[arg(long)]
    pub(super) sync: bool,

    #[command(flatten)]
    shorthands: Shorthands,
}

impl Flags {
    /// The target, with the settings that have a flag of their own.
    pub(super) fn target(&self) -> Target {
        let mut target = self.target.clone();
        self.shorthands.apply(&mut target);
        target
    }
}

/// Defines each flag once, with the setting that it stands for. The library checks the values.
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
    message_send_max_retries "COUNT" => "retries",
    metadata_expiry_ms "MS" => "metadata.max.age.ms",
    request_required_acks "ACKS" => "acks",
    request_timeout_ms "MS" => "request.timeout.ms",
    retry_backoff_ms "MS" => "retry.backoff.ms",
    timeout "MS" => "linger.ms",
}
