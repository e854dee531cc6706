//! Building from a map and from the environment, and building twice.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc;

use kuring::{Builder, TopicView};
use kuring_testkit::Cluster;

use crate::support::*;

/// Runs `body` in a process that has these variables.
fn with_variables(variables: &[(&str, &str)], body: impl FnOnce()) {
    alone_after(|command| _ = command.envs(variables.iter().copied()), body);
}

fn keys(builder: &Builder) -> String {
    let shown = format!("{builder:?}");
    shown[shown.find('[').unwrap() + 1..shown.find(']').unwrap()].replace('"', "")
}

#[test]
fn a_map_gives_every_setting() {
    let cluster = Cluster::start(1).unwrap();
    let options = HashMap::from([
        ("bootstrap.servers".to_owned(), cluster.bootstrap()),
        ("acks".to_owned(), "0".to_owned()),
    ]);
    let ordered: BTreeMap<_, _> = options.clone().into_iter().collect();
    for builder in [Builder::new().set_all(&options), ordered.into_iter().collect()] {
        let producer = builder.build().unwrap();
        let written = outcome(producer.send("orders", Record::new("paid")).unwrap()).unwrap();
        assert_eq!(written.offset(), None);
    }
    let error = Builder::new().set_all([("linger.ms", 1)]).build().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["bootstrap.servers is required"]);
}

#[test]
fn variables_give_settings_beside_those_of_other_programs() {
    let variables = [
        ("SHOP_ACKS", " 0\r"),
        ("SHOP_linger.ms", "1"),
        ("shop_client-id", "till"),
        ("SHOP_ENABLED__EVENTS", "0"),
        ("SHOP_BATCH_SIZE", ""),
        ("SHOPPING_RETRIES", "many"),
        ("SHOP_TOPIC", "orders"),
        ("SHOP_PARTITIONS", "6"),
        ("SHOP_OPTS", "-Dpassword=hunter2"),
        ("SHOP_HEAP_OPTS", "-Xmx1G"),
        ("SHOP_DEBUG", "y"),
        ("SHOP_PORT", "tcp://10.0.0.1:9092"),
        ("SHOP_PORT_9092_TCP_ADDR", "10.0.0.1"),
        ("SHOP_SERVICE_HOST", "10.0.0.1"),
        ("SHOP_SSL_PORT", "tcp://10.0.0.2:9093"),
        ("SHOP_SSL_SERVICE_PORT_TCP_CLIENTS", "9093"),
    ];
    with_variables(&variables, || {
        let logs = Logs::capture();
        let builder = Builder::new().env("SHOP_").unwrap();
        assert_eq!(keys(&builder), "acks, enabled_events, linger.ms, client.id");
        let warnings = logs.warnings();
        assert_eq!(warnings.len(), 2, "{warnings:?}");
        assert!(warnings[0].contains("SHOP_PARTITIONS") && warnings[1].contains("SHOP_TOPIC"));
        assert_eq!(keys(&Builder::new().env("SHOP").unwrap()), keys(&builder));

        let cluster = Cluster::start(1).unwrap();
        let offset = |builder: Builder| {
            let producer = builder.set("bootstrap.servers", cluster.bootstrap()).build().unwrap();
            outcome(producer.send("orders", Record::new("paid")).unwrap()).unwrap().offset()
        };
        assert!(offset(builder.set("acks", "all")).is_some());
        assert!(offset(Builder::new().set("acks", "all").env("SHOP_").unwrap()).is_none());
    });
}

#[test]
fn an_error_names_the_variable_and_not_its_value() {
    let variables = [
        ("A_LINGER_MS", "hunter2"),
        ("B_BOOTSTRAP_SERVERS", "localhost:9092, user:hunter2@host"),
        ("C_LINGR_MS", "hunter2"),
        ("D_SSL_ENABLED", "hunter2"),
        ("DD_SASL_ENABLED", "hunter2"),
        ("E_CLIENT_ID", "hunter2"),
        ("E_client.id", "hunter2!"),
        ("G_METADATA_BROKER_LIST", "hunter2:1"),
        ("H_ENABLE_IDEMPOTENCE", "true"),
        ("I_SSL_CA_LOCATION", "/missing/hunter2"),
    ];
    let prepare = |command: &mut std::process::Command| {
        command.envs(variables).env("F_SASL_PASSWORD", OsStr::from_bytes(b"hunter2\xe9"));
        command.env(OsStr::from_bytes(b"H_\xe9"), "1").env("H_NOTE", OsStr::from_bytes(b"\xe9"));
    };
    alone_after(prepare, || {
        let refused = |builder: Builder, prefix: &str, phrases: &[&str]| {
            let builder = builder.set("bootstrap.servers", "127.0.0.1:1");
            let error = builder.env(prefix).and_then(Builder::build).unwrap_err();
            assert_error(&error, ErrorKind::Config, phrases);
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
        };
        refused(Builder::new(), "A_", &["linger.ms=$A_LINGER_MS: expected milliseconds"]);
        refused(Builder::new(), "B_", &["an entry of $B_BOOTSTRAP_SERVERS is not host:port"]);
        refused(Builder::new(), "C_", &["C_LINGR_MS", "did you mean C_LINGER_MS?"]);
        refused(Builder::new(), "DD_", &["$DD_SASL_ENABLED", "unknown setting"]);
        refused(Builder::new(), "D_", &["$D_SSL_ENABLED", "refused"]);
        refused(Builder::new(), "E_", &["E_CLIENT_ID and E_client.id", "disagree"]);
        refused(Builder::new(), "F_", &["F_SASL_PASSWORD is not UTF-8"]);
        refused(Builder::new(), "G_", &["$G_METADATA_BROKER_LIST", "disagree"]);
        refused(Builder::new().set("acks", 1), "H_", &["is from $H_ENABLE_IDEMPOTENCE"]);
        #[cfg(feature = "tls")]
        refused(Builder::new().set("security.protocol", "SSL"), "I_", &["$I_SSL_CA_LOCATION"]);
        refused(Builder::new(), " ", &["prefix"]);
    });
}

#[apply(over_both_drivers)]
fn a_clone_builds_a_second_producer_with_the_same_listener_and_partitioner(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (tell, heard) = mpsc::channel();
    // The listener is not `Sync`, and its one count is for both producers.
    let count = Cell::new(0);
    let builder = rig
        .builder(&[])
        .partitioner(|_: &TopicView<'_>, _: Option<&[u8]>, _: Option<&[u8]>| Some(2))
        .listener(move |token, outcome| {
            count.set(count.get() + 1);
            tell.send((count.get(), token, outcome.result().unwrap().partition())).unwrap();
        });
    let (first, to_first) = rig.start_from(builder.clone());
    let (second, to_second) = std::thread::scope(|scope| {
        scope.spawn(|| rig.start_from(builder.clone().client_id("second"))).join().unwrap()
    });
    drop(builder);

    to_first.send(Record::new("a").token(10)).unwrap();
    first.close(PATIENCE).unwrap();
    to_second.send(Record::new("b").token(20)).unwrap();
    second.close(PATIENCE).unwrap();
    // This ends only if the listener has been dropped with the last producer.
    assert_eq!(heard.iter().collect::<Vec<_>>(), [(1, 10, 2), (2, 20, 2)]);
}

#[test]
fn a_shared_listener_may_send_through_either_of_its_producers() {
    let rig = Rig::new(Driver::POLL, 1);
    let topics = std::sync::Arc::new(std::sync::OnceLock::<[Topic; 2]>::new());
    let (known, (tell, heard)) = (topics.clone(), mpsc::channel());
    let builder = rig.builder(&[("linger.ms", "0")]).listener(move |token, _| match token {
        0..100 => {
            let other = &known.get().unwrap()[(token as usize + 1) % 2];
            other.send(Record::new("").token(token + 1)).unwrap();
        }
        _ => tell.send(token).unwrap(),
    });
    let started = [(); 2].map(|()| rig.start_from(builder.clone()));
    // Each producer starts a relay, so both senders want the listener at once.
    for (token, topic) in
        (0..).zip(topics.get_or_init(|| started.each_ref().map(|it| it.1.clone())))
    {
        topic.send(Record::new("").token(token)).unwrap();
    }
    assert_eq!([(); 2].map(|()| heard.recv_timeout(PATIENCE).unwrap()), [100; 2]);
}

#[cfg(feature = "sasl")]
#[test]
fn a_clone_gets_its_tokens_from_the_same_provider() {
    use kuring_testkit::{SaslConfig, SaslMechanism};

    let accounts = SaslConfig::new(SaslMechanism::OAuthBearer).token("good");
    let cluster = Cluster::builder().sasl(accounts).start().unwrap();
    let (tell, calls) = mpsc::channel();
    let mut count = 0;
    let builder = kuring::Producer::builder(cluster.bootstrap())
        .set_all([("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "OAUTHBEARER")])
        .token_provider(move || {
            count += 1;
            tell.send(count)?;
            Ok(kuring::BearerToken::new("good", std::time::Duration::from_secs(3600)))
        });
    for builder in [builder.clone(), builder] {
        outcome(builder.build().unwrap().send("orders", Record::new("paid")).unwrap()).unwrap();
    }
    assert_eq!(calls.try_iter().collect::<Vec<_>>(), [1, 2]);
}
