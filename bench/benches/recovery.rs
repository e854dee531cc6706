//! Times `build` on a buffer file that a dead process has left full, and on an empty one.
//!
//! `cargo bench -p kuring-bench --bench recovery -- /dev/shm 32 4096` gives the folder, and the sizes
//! of `buffer.memory` in MiB. The file is still in the page cache, as it is after a crash.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, process};

use anyhow::{Context, Result, bail, ensure};
use kuring::{BufferReader, Builder, Producer, Record};
use kuring_bench::Pool;
use kuring_testkit::{Cluster, Fault};

const TOPIC: &str = "spool";
const PARTITIONS: i32 = 16;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).filter(|it| it != "--bench").collect();
    match &arguments[..] {
        [role, bootstrap, path, mib] if role == "fill" => {
            fill_and_die(builder(bootstrap, path.as_ref(), mib))
        }
        [folder, sizes @ ..] if !sizes.is_empty() => {
            sizes.iter().try_for_each(|mib| measure(folder.as_ref(), mib.parse()?))
        }
        _ => bail!("give a folder, and then sizes in MiB, such as /dev/shm 32 4096"),
    }
}

fn builder(bootstrap: &str, path: &Path, bytes: impl std::fmt::Display) -> Builder {
    Producer::builder(bootstrap)
        .set("buffer.path", path.display())
        .set("buffer.memory", bytes)
        .set("delivery.timeout.ms", 3_600_000)
        .listener(|_, _| ())
}

fn measure(folder: &Path, mib: u64) -> Result<()> {
    let cluster = Cluster::builder().count_only(true).start()?;
    cluster.create_topic(TOPIC, PARTITIONS)?;
    cluster.inject(Fault::never_answer().times(usize::MAX))?;
    let folder = tempfile::tempdir_in(folder).context("cannot write to the folder")?;
    let path = folder.path().join("buffer");
    let time_build = || {
        let start = Instant::now();
        let producer = builder(&cluster.bootstrap(), &path, mib << 20).build()?;
        let millis = start.elapsed().as_secs_f64() * 1e3;
        // It reports the records that it leaves.
        let _ = producer.close(Duration::ZERO);
        anyhow::Ok(millis)
    };
    let (new, empty) = (time_build()?, time_build()?);

    let mut child = Command::new(env::current_exe()?);
    child.args(["fill", &cluster.bootstrap()]).arg(&path).arg((mib << 20).to_string());
    ensure!(child.status()?.success(), "the process that fills the file failed");
    let records: u64 =
        BufferReader::open(&path)?.inventory()?.runs().map(|run| u64::from(run.count())).sum();
    let full = time_build()?;
    println!(
        "{mib} MiB: {new:.1} ms to create, {empty:.1} ms to open empty, {full:.1} ms to recover \
         {records} records of 100 bytes"
    );
    Ok(())
}

fn fill_and_die(builder: Builder) -> Result<()> {
    let (producer, pool) = (builder.set("max.block.ms", 1000).build()?, Pool::new(100));
    let topic = producer.topic(TOPIC)?;
    topic.ready(Duration::from_secs(60))?;
    let record = |number| Record::new(pool.value(number)).token(number);
    let accepted = (0..).take_while(|number| topic.send(record(*number)).is_ok()).count();
    process::exit((accepted == 0).into())
}
