//! `sasl.kerberos.kinit.cmd`, which is a shell command in librdkafka.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use kuring_core::config::{Kerberos, Secret};
use rustix::process::{Pid, Signal, kill_process_group};

use super::krb5::PrivateCache;

const OF_LIBRDKAFKA: &str = "kinit -R -t \"%{sasl.kerberos.keytab}\" -k %{sasl.kerberos.principal} \
                             || kinit -t \"%{sasl.kerberos.keytab}\" -k %{sasl.kerberos.principal}";
const TIMEOUT: Duration = Duration::from_secs(30);

/// The command with its `%{...}` filled in, unless it only does what the library does for us.
pub(super) fn command(keys: &Kerberos, principal: &str) -> Result<Option<Secret>, String> {
    let Some(text) = keys.kinit_command.as_ref().map(Secret::reveal) else { return Ok(None) };
    let is_path_of_java = text.ends_with("kinit") && !text.contains(' ');
    if is_path_of_java || text == OF_LIBRDKAFKA {
        return Ok(None);
    }
    let mut parts = text.split("%{");
    let mut command = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (value, rest) = match part.split_once('}') {
            Some(("sasl.kerberos.keytab", rest)) => (keys.keytab.as_deref().unwrap_or(""), rest),
            Some(("sasl.kerberos.principal", rest)) => {
                (keys.principal.as_deref().unwrap_or(principal), rest)
            }
            Some(("sasl.kerberos.service.name", rest)) => {
                (keys.service_name.as_deref().unwrap_or("kafka"), rest)
            }
            _ => {
                return Err("sasl.kerberos.kinit.cmd may refer only to %{sasl.kerberos.keytab}, \
                            %{sasl.kerberos.principal} and %{sasl.kerberos.service.name}; write \
                            any other value out"
                    .into());
            }
        };
        command.extend([value, rest]);
    }
    Ok(Some(Secret::new(command)))
}

/// Runs the command with a ticket cache in a temporary folder, and takes its tickets into memory.
/// Its output is dropped, since a shell's errors repeat the command, which may have a password.
pub(super) fn run(command: &Secret) -> Result<PrivateCache, String> {
    let folder = tempfile::tempdir().map_err(|error| format!("no temporary folder: {error}"))?;
    let cache = format!("FILE:{}", folder.path().join("tickets").display());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command.reveal()]).env("KRB5CCNAME", &cache);
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let ending = finish(&mut shell);
    // The ending alone does not decide: a program that ignores SIGCHLD never learns it.
    PrivateCache::copy_of(Some(&cache), None).map_err(|_| match ending {
        Ok(status) => format!("it got no ticket ({status}); run it by hand to see why"),
        Err(error) => format!("it could not be run to its end: {error}"),
    })
}

fn finish(command: &mut Command) -> io::Result<ExitStatus> {
    let (mut child, began) = (command.process_group(0).spawn()?, Instant::now());
    while began.elapsed() < TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(10));
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait()?;
    Err(io::Error::other(format!("it was stopped after {TIMEOUT:?}")))
}
