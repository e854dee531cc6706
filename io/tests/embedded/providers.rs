//! Config providers, reading real variables and files.

use std::fs;
use std::os::unix::fs::symlink;

use kuring::Builder;

use crate::support::*;

const DECLARED: &str = "config.providers=env,file,dir
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";

/// The id that brokers see for this `client.id`, among these further lines of a file.
fn seen(client_id: &str, lines: &str) -> Result<String, Error> {
    let rig = Rig::new(Driver::POLL, 1);
    let text = format!("{DECLARED}\nclient.id={client_id}\n{lines}");
    let producer = rig.builder(&[]).properties(text)?.build()?;
    producer.topic(&rig.topic)?.ready(PATIENCE)?;
    Ok(rig.cluster.stats().last_client_id().unwrap().to_owned())
}

#[track_caller]
fn assert_unresolved(client_id: &str, lines: &str, phrase: &str) {
    let error = seen(client_id, lines).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["client.id", "cannot be resolved", phrase]);
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

#[test]
fn a_variable_is_read_if_it_is_set_and_allowed() {
    alone_after(
        |command| _ = command.env("POD_NAME", "hunter2"),
        || {
            let allowing =
                |pattern| format!("config.providers.env.param.allowlist.pattern={pattern}");
            assert_eq!(seen("app-${env:POD_NAME}", "").unwrap(), "app-hunter2");
            assert_eq!(seen("${env:POD_NAME}", &allowing("A|POD_.*")).unwrap(), "hunter2");
            assert_unresolved("${env:POD_NAME}", &allowing("POD|NAME"), "does not match");
            assert_unresolved("${env:POD_NAME}", &allowing("("), "cannot be used");
            for name in ["POD_UNSET", "", "A=B"] {
                assert_unresolved(&format!("${{env:{name}}}"), "", "not set");
            }
        },
    );
}

#[test]
fn files_are_read_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    fs::write(folder.path().join("db"), "\u{feff}# ours\r\nuser = caf\u{e9}\r\npw=hunter2")
        .unwrap();
    fs::write(folder.path().join("name"), "\u{feff}billing\r\n").unwrap();
    fs::write(folder.path().join("binary"), b"hunter2\xff").unwrap();
    fs::File::create(folder.path().join("huge")).unwrap().set_len(8 << 30).unwrap();
    let both = format!("${{dir:{at}:name}}.${{file:{at}/db:user}}");
    assert_eq!(seen(&both, "").unwrap(), "billing.caf\u{e9}");
    for (reference, phrase) in [
        (format!("file:{at}/db:other"), "no such key"),
        (format!("file:{at}/missing:user"), "cannot be read"),
        (format!("file:{at}/huge:user"), "1 MiB"),
        (format!("dir:{at}:missing"), "no such file"),
        (format!("dir:{at}:"), "no such file"),
        (format!("dir:{at}:binary"), "not UTF-8"),
        (format!("dir:{at}:huge"), "1 MiB"),
    ] {
        assert_unresolved(&format!("${{{reference}}}"), "", phrase);
    }
}

#[test]
fn nothing_outside_allowed_paths_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let at = folder.path().display();
    for (name, value) in [("open", "fine"), ("open-not", "hunter2")] {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(folder.path().join(name).join("db"), format!("k={value}")).unwrap();
    }
    symlink(folder.path().join("open-not"), folder.path().join("open/link")).unwrap();
    let allowing = |paths: &str| {
        ["file", "dir"]
            .map(|it| format!("config.providers.{it}.param.allowed.paths={paths}\n"))
            .concat()
    };
    let open = allowing(&format!("{at}/open"));
    let both = format!("${{file:{at}/open/db:k}} ${{dir:{at}/open:db}}");
    assert_eq!(seen(&both, &open).unwrap(), "fine k=fine");
    for outside in ["open-not", "open/../open-not", "open/link"] {
        assert_unresolved(&format!("${{file:{at}/{outside}/db:k}}"), &open, "outside");
        assert_unresolved(&format!("${{dir:{at}/{outside}:db}}"), &open, "outside");
    }
    assert_unresolved(&format!("${{dir:{at}/open:../open-not/db}}"), &open, "directly in it");
    assert_unresolved(&both, &allowing("open"), "not an absolute path");
    assert_unresolved(&both, &allowing(&format!("{at}/missing")), "in allowed.paths");
}

#[test]
fn instances_that_share_a_file_each_have_their_own_transactional_id() {
    let (rig, folder) = (Rig::new(Driver::POLL, 1), tempfile::tempdir().unwrap());
    let text = format!("{DECLARED}\ntransactional.id=app-${{dir:{}:pod}}", folder.path().display());
    let builder: Builder = rig.builder(&[]).properties(text).unwrap();
    let start = |pod: &str| {
        fs::write(folder.path().join("pod"), pod).unwrap();
        let producer = builder.clone().build_transactional().unwrap();
        assert_eq!(producer.metrics().client_id, format!("producer-app-{pod}"));
    };
    ["a", "b"].into_iter().for_each(start);
}
