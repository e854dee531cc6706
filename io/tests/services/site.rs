//! One test's process, folder and mock HTTP server.
//!
//! AWS's crates and MIT Kerberos read the environment, so each test runs in a process of its own,
//! where every variable of theirs points into the test's folder or at loopback.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{self, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use kuring::{Builder, Producer};
use tracing::Level;

pub(crate) use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services.sh");
const FOLDER: &str = "KURING_TEST_FOLDER";
const MOCK_URL: &str = "AWS_ENDPOINT_URL_STS";

/// The keys of the user `app` in `MskServer.java`.
pub(crate) const APP_KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIDAPP"),
    ("AWS_SECRET_ACCESS_KEY", "app-secret"),
    ("AWS_REGION", "us-west-2"),
];

/// Each is how far its port is from the plain one.
#[derive(Clone, Copy)]
pub(crate) enum Listener {
    Msk = 1,
    Kerberos,
    SaslTls,
    MutualTls,
}

pub(crate) struct Site {
    pub(crate) cluster: crate::Kafka,
    pub(crate) logs: Logs,
    named: Cell<u32>,
}

/// Runs `test` with these variables too, in which `@NAME` is a file of the test's folder.
pub(crate) fn on_site(variables: &[(&str, &str)], test: impl FnOnce(&Site)) {
    let folder = tempfile::tempdir().unwrap();
    let prepare = |command: &mut Command| {
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let is_theirs = ["AWS_", "KRB5", "SSL_CERT"].iter().any(|of| upper.starts_with(of));
            if is_theirs || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        fs::copy(format!("{}/krb5.conf", kdc_folder()), folder.path().join("krb5.conf")).unwrap();
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mock_url = format!("http://{free}");
        let own = [
            (FOLDER, "@"),
            (MOCK_URL, &mock_url),
            ("AWS_ENDPOINT_URL", &mock_url),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "@aws-config"),
            ("AWS_SHARED_CREDENTIALS_FILE", "@aws-credentials"),
            ("KRB5_CONFIG", "@krb5.conf"),
            ("KRB5CCNAME", "@cache"),
            ("KRB5_KTNAME", "@default.keytab"),
            ("KRB5_CLIENT_KTNAME", "@client.keytab"),
        ];
        for (name, value) in own.iter().chain(variables) {
            match value.strip_prefix('@') {
                Some(file) => command.env(name, folder.path().join(file)),
                None => command.env(name, value),
            };
        }
        // The services' authorities are among the system's roots.
        command.env("SSL_CERT_FILE", crate::cluster().certificates().unwrap().join("ca.crt"));
    };
    alone_after(prepare, || {
        let site = Site { cluster: crate::cluster(), logs: Logs::capture(), named: Cell::new(0) };
        test(&site);
        assert_discreet(&site.logs.at_least(Level::TRACE).join("\n"));
    });
}

impl Site {
    /// A path in the test's folder.
    pub(crate) fn path(&self, name: &str) -> String {
        format!("{}{name}", env::var(FOLDER).unwrap())
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// One of the files of `scripts/certificates.sh`.
    pub(crate) fn certificate(&self, name: &str) -> String {
        self.cluster.certificates().unwrap().join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn address(&self, listener: Listener) -> String {
        format!("localhost:{}", self.cluster.addresses()[0].port() + listener as u16)
    }

    /// A new topic that only `user` may write to, so that a write shows who has logged in.
    fn topic_of(&self, user: &str) -> String {
        let topic = self.new_name();
        self.cluster.create_topic(&topic, 1).unwrap();
        self.cluster.allow_only(&format!("User:{user}"), &topic).unwrap();
        topic
    }

    /// Adds a principal to the KDC, with its keys in this file of the test's folder.
    pub(crate) fn principal(&self, keytab: &str, flags: &[&str]) -> String {
        let name = self.new_name();
        self.add_principal(&name, keytab, flags);
        name
    }

    pub(crate) fn add_principal(&self, name: &str, keytab: &str, flags: &[&str]) {
        run(Command::new(SCRIPT).args(["kdc", "add", name, &self.path(keytab)]).args(flags));
    }

    /// Fills the default ticket cache.
    pub(crate) fn kinit(&self, keytab: &str, principal: &str, flags: &[&str]) {
        run(Command::new("kinit").args(flags).args(["-k", "-t", &self.path(keytab), principal]));
    }

    pub(crate) fn builder(&self, properties: &str) -> Builder {
        println!("{properties}");
        Builder::new().properties(properties).unwrap()
    }

    /// A producer, and its topic, to which it has written one record as `user`.
    #[track_caller]
    pub(crate) fn assert_writes_as(&self, user: &str, properties: &str) -> (Producer, Topic) {
        self.assert_builder_writes_as(user, self.builder(properties))
    }

    #[track_caller]
    pub(crate) fn assert_builder_writes_as(
        &self,
        user: &str,
        builder: Builder,
    ) -> (Producer, Topic) {
        let name = self.topic_of(user);
        let producer = builder.build().unwrap();
        let topic = producer.topic(&name).unwrap();
        topic.ready(PATIENCE).unwrap();
        assert_eq!(outcome(send_to(&topic, 0, 0)).unwrap().offset(), Some(0));
        assert_eq!(self.cluster.end_offsets(&name).unwrap(), [1]);
        (producer, topic)
    }

    /// Returns the producer, which goes on trying.
    #[track_caller]
    pub(crate) fn assert_denied(&self, properties: &str, phrases: &[&str]) -> Producer {
        let builder = self.builder(properties).max_block(PATIENCE);
        let shown = format!("{builder:?}");
        let producer = builder.build().unwrap();
        let error = producer.cluster().unwrap_err();
        assert_error(&error, ErrorKind::Authentication, phrases);
        assert_discreet(&format!("{shown} {error} {error:?} {:?}", producer.status()));
        producer
    }

    /// What comes of one record from the Java producer, for each user and properties.
    pub(crate) fn java_sends(&self, cases: &[(&str, &str)]) -> Vec<String> {
        let authority = self.certificate("ca.crt");
        let trust = format!("ssl.truststore.type=PEM\nssl.truststore.location={authority}");
        let arguments =
            cases.iter().flat_map(|(user, text)| [self.topic_of(user), format!("{text}\n{trust}")]);
        let said = run(java("SendOne").args(arguments));
        println!("Java: {said}");
        said.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    }

    /// Whether kcat writes a record as `user`. It has a ticket cache of its own.
    pub(crate) fn kcat_writes_as(&self, user: &str, properties: &str) -> bool {
        let topic = self.topic_of(user);
        self.write("kcat.properties", &format!("{properties}\nmessage.timeout.ms=20000\n"));
        self.write("record", "kcat");
        let mut kcat = Command::new("kcat");
        kcat.args(["-P", "-F", &self.path("kcat.properties"), "-t", &topic, &self.path("record")]);
        println!("{:?}", output(kcat.env("KRB5CCNAME", self.path("kcat-cache"))));
        self.cluster.end_offsets(&topic).unwrap() == [1]
    }

    fn new_name(&self) -> String {
        let number = self.named.replace(self.named.get() + 1);
        format!("test-{}-{}-{number}", unix_millis(), process::id())
    }
}

/// An HTTP server, which is also the STS that AWS's libraries ask.
pub(crate) struct Mock {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` gives the status and the body for a request's text. It serves until the process ends.
    pub(crate) fn start(answer: fn(&str) -> (u16, String)) -> Self {
        let mock = Self { url: env::var(MOCK_URL).unwrap(), requests: Arc::default() };
        let listener = TcpListener::bind(mock.url.strip_prefix("http://").unwrap()).unwrap();
        let requests = mock.requests.clone();
        let serve = move |socket: TcpStream| -> io::Result<()> {
            socket.set_read_timeout(Some(Duration::from_secs(10)))?;
            let (mut reader, mut request) = (BufReader::new(&socket), String::new());
            while reader.read_line(&mut request)? > 2 {}
            let head = request.to_lowercase();
            let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            reader.take(len.map_or(0, |len| len.parse().unwrap())).read_to_string(&mut request)?;
            let (status, body) = answer(&request);
            requests.lock().unwrap().push(request);
            let head = format!("Connection: close\r\nContent-Length: {}", body.len());
            write!(&socket, "HTTP/1.1 {status} Mock\r\n{head}\r\n\r\n{body}")
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = serve(socket)));
        mock
    }

    /// The requests since the last call.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// Every password, key and session token has `-secret` in it.
#[track_caller]
pub(crate) fn assert_discreet(text: &str) {
    assert!(!text.contains("-secret"), "a secret is in: {text}");
}

pub(crate) fn java(class: &str) -> Command {
    let mut command = Command::new(SCRIPT);
    command.args(["java", class]);
    command
}

pub(crate) fn kdc_folder() -> String {
    run(Command::new(SCRIPT).arg("kdc")).trim_end().to_owned()
}

/// Returns what it printed.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = output(command);
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn output(command: &mut Command) -> Output {
    command.stdin(Stdio::null()).output().unwrap()
}

/// Sends records one at a time until `is_done`, and asserts that each is written once.
#[track_caller]
pub(crate) fn write_until(topic: &Topic, what: &str, mut is_done: impl FnMut() -> bool) {
    let mut offset = outcome(send_to(topic, 0, 0)).unwrap().offset().unwrap();
    wait_until(what, || {
        thread::sleep(Duration::from_millis(100));
        let was_done = is_done();
        offset += 1;
        assert_eq!(outcome(send_to(topic, 0, 0)).unwrap().offset(), Some(offset));
        was_done
    });
}
