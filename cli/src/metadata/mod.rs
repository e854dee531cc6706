//! `kuring metadata`: a cluster's brokers and topics, or the step at which connecting fails.

mod diagnosis;
mod view;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use clap::value_parser;
use kuring::{Error, ErrorKind, Producer};
use serde_json::json;

use self::diagnosis::Problem;
use self::view::View;
use crate::console;
use crate::target::{Opened, Target};

const AFTER_HELP: &str = "\
If it cannot connect, it names the step that fails: DNS, TCP, TLS, SASL, Kafka or authorization.

Examples:
  kuring metadata --bootstrap-server localhost:9092
  kuring metadata --command-config client.properties --topic orders --topic audit
  kuring metadata --bootstrap-server localhost:9092 --json | jq '.topics[].name'";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[command(mut_arg("embedded", |embedded| embedded.help("Ask an empty broker inside this process")))]
pub(crate) struct Flags {
    #[command(flatten)]
    target: Target,

    /// Show this topic instead of all, without creating it; may be repeated
    #[arg(long = "topic", value_name = "NAME")]
    topics: Vec<String>,

    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,

    /// How long to keep trying for each answer
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    timeout_ms: i32,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let mut settings = flags.target.settings()?;
    // To connect with it would fence its producer.
    settings.remove("transactional.id");
    // To open an application's buffer file would send its records.
    settings.remove("buffer.path");
    settings.set("max.block.ms", &flags.timeout_ms.to_string());
    // Asking must leave no trace: neither a topic nor a producer id.
    for key in ["allow.auto.create.topics", "enable.idempotence", "enable.gapless.guarantee"] {
        settings.set(key, "false");
    }
    let Opened { builder, config, embedded: _embedded } = settings.open()?;
    let producer = builder.build()?;

    let view = match ask(&producer, &flags.topics) {
        Ok(view) => view,
        Err(error) if error.kind() == ErrorKind::InvalidTopic => return Err(error.into()),
        Err(error) => {
            // Its warnings must not come after the verdict.
            drop(producer);
            let problem = Problem::of_connecting(&error, &config.bootstrap);
            console::note(&problem);
            if flags.json {
                console::print(json!({ "error": problem.to_json() }));
            }
            return Ok(ExitCode::FAILURE);
        }
    };
    console::print(if flags.json { view.to_json().to_string() } else { view.to_tables() });
    let mut status = ExitCode::SUCCESS;
    for problem in view.topics.values().filter_map(|topic| topic.as_ref().err()) {
        console::note(problem);
        status = ExitCode::FAILURE;
    }
    Ok(status)
}

fn ask(producer: &Producer, names: &[String]) -> Result<View, Error> {
    // Opened together, they share a request.
    let named = names.iter().map(|name| producer.topic(name)).collect::<Result<Vec<_>, _>>()?;
    let cluster = producer.cluster()?;
    let mut topics = BTreeMap::new();
    if named.is_empty() {
        topics.extend(producer.list_topics()?.into_iter().map(|(name, found)| (name, Ok(found))));
    }
    for topic in named {
        let found = match producer.partitions_for(topic.name()) {
            Ok(partitions) => Ok(partitions),
            Err(error) if error.broker_code().is_some() => Err(Problem::of_topic(&error)),
            Err(error) => return Err(error),
        };
        topics.insert(topic.name().to_owned(), found);
    }
    Ok(View { cluster, topics })
}
