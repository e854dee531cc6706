//! GSSAPI, with MIT's KDC.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::site::*;

/// Tickets of 10 s. They are renewed early, which leaves time for it on a loaded machine.
const BRIEF: [&str; 2] = ["-maxlife", "10 seconds"];
const RENEW_EARLY: &str = "sasl.kerberos.ticket.renew.window.factor=0.4";

fn with_keys(site: &Site, keys: &str) -> String {
    let address = site.address(Listener::Kerberos);
    format!("bootstrap.servers={address}\nsecurity.protocol=SASL_PLAINTEXT\n{keys}")
}

fn with_module(site: &Site, options: &str) -> String {
    let module = "com.sun.security.auth.module.Krb5LoginModule";
    with_keys(site, &format!("sasl.jaas.config={module} required serviceName=kafka {options};"))
}

fn keytab_options(site: &Site, keytab: &str, principal: &str) -> String {
    format!("useKeyTab=true keyTab=\"{}\" principal=\"{principal}\"", site.path(keytab))
}

fn keytab_keys(site: &Site, keytab: &str, principal: &str) -> String {
    let path = site.path(keytab);
    with_keys(site, &format!("sasl.kerberos.keytab={path}\nsasl.kerberos.principal={principal}"))
}

/// Counts the tickets for a service that the KDC has given a principal.
fn issued(principal: &str, service: &str) -> impl Fn() -> usize + use<> {
    let log = format!("{}/kdc.log", kdc_folder());
    let phrase = format!("{principal}@KURING.TEST for {service}/");
    move || {
        let log = fs::read_to_string(&log).unwrap();
        log.lines().filter(|line| line.contains("ISSUE") && line.contains(&phrase)).count()
    }
}

/// Gives the principal new keys, so that its earlier keytab is out of date.
fn outdate(site: &Site, principal: &str, new_keytab: &str) {
    let mut kadmin = Command::new("/usr/sbin/kadmin.local");
    kadmin.env("KRB5_KDC_PROFILE", format!("{}/kdc.conf", kdc_folder()));
    run(kadmin.args(["-p", "admin", "ktadd", "-k", &site.path(new_keytab), principal]));
}

#[test]
fn the_options_of_java_log_in_or_fail_as_they_do_there() {
    on_site(&[], |site| {
        let [app, cached, old] = ["app", "cached", "old"].map(|keytab| site.principal(keytab, &[]));
        outdate(site, &old, "new");
        let other_cache = site.path("other-cache");
        site.kinit("cached", &cached, &[]);
        site.kinit("app", &app, &["-c", &other_cache]);
        let keytab = keytab_options(site, "app", &app);
        let cases = [
            (&app, format!("{keytab} storeKey=true doNotPrompt=true client=true"), None),
            (&app, keytab.replace("true", "TRUE").replace("keyTab=\"", "keyTab=\"file:"), None),
            (&app, keytab_options(site, "app", &format!("{app}@KURING.TEST")), None),
            (&cached, "useTicketCache=true renewTGT=true".into(), None),
            (&app, format!("useTicketCache=true ticketCache=\"{other_cache}\""), None),
            // The cache is another principal's, so the keytab serves.
            (&app, format!("useTicketCache=true {keytab}"), None),
            (&app, format!("useTicketCache=true principal=\"{app}\""), Some("another principal's")),
            (&cached, keytab_options(site, "app", &cached), Some("no suitable keys")),
            (&old, keytab_options(site, "old", &old), Some("Preauthentication failed")),
        ]
        .map(|(user, options, problem)| (&**user, with_module(site, &options), problem));

        let surroundings =
            || (fs::read(site.path("cache")).unwrap(), Vec::from_iter(env::vars_os()));
        let before = surroundings();
        for (user, properties, problem) in &cases {
            match problem {
                None => drop(site.assert_writes_as(user, properties)),
                Some(why) => drop(site.assert_denied(properties, &["no Kerberos ticket", why])),
            }
        }
        assert!(before == surroundings());

        let ends = cases.each_ref().map(|case| case.2.map_or("written", |_| "refused"));
        assert_eq!(site.java_sends(&cases.each_ref().map(|case| (case.0, &*case.1))), ends);
    });
}

#[test]
fn the_keys_of_librdkafka_log_in_as_they_do_in_kcat() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let keytab = keytab_keys(site, "app", &app);
        let own_command = format!(
            "sasl.kerberos.principal={app}\nsasl.kerberos.kinit.cmd=true pass-secret && kinit -k \
             -t {} %{{sasl.kerberos.principal}}",
            site.path("app")
        );
        let default_command = "sasl.kerberos.kinit.cmd=kinit -R -t \"%{sasl.kerberos.keytab}\" -k \
            %{sasl.kerberos.principal} || kinit -t \"%{sasl.kerberos.keytab}\" -k \
            %{sasl.kerberos.principal}";
        for properties in
            [format!("{keytab}\n{default_command}"), keytab, with_keys(site, &own_command)]
        {
            site.assert_writes_as(&app, &properties);
            assert!(site.kcat_writes_as(&app, &properties));
            fs::remove_file(site.path("kcat-cache")).unwrap();
        }
        assert!(!Path::new(&site.path("cache")).exists());

        // Each of these leaves only the user's cache.
        let cached = site.principal("cached", &[]);
        site.kinit("cached", &cached, &[]);
        fs::copy(site.path("cache"), site.path("kcat-cache")).unwrap();
        for properties in [
            with_keys(site, "sasl.kerberos.kinit.cmd=echo skipped"),
            keytab_keys(site, "app", &app) + "\nsasl.kerberos.min.time.before.relogin=0",
        ] {
            site.assert_writes_as(&cached, &properties);
            assert!(site.kcat_writes_as(&cached, &properties));
        }
        // kcat does not start with its default command and no keytab.
        site.assert_writes_as(&cached, &with_keys(site, "sasl.kerberos.principal=kafkaclient"));
        site.assert_denied(&keytab_keys(site, "absent", &app), &["absent", "another principal's"]);
    });
}

#[test]
fn a_command_that_hangs_is_stopped_with_its_children() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let command = format!("sleep 120 & echo $! > {}; wait", site.path("child"));
        let keytab = keytab_keys(site, "app", &app);
        site.assert_writes_as(&app, &format!("{keytab}\nsasl.kerberos.kinit.cmd={command}"));
        let child = fs::read_to_string(site.path("child")).unwrap();
        let command_line = format!("/proc/{}/cmdline", child.trim());
        wait_until("sleep has ended", || fs::read(&command_line).unwrap_or_default().is_empty());
    });
}

#[test]
fn a_ticket_that_the_broker_refuses_is_replaced() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        // The KDC knows this service, and the broker has no key for it.
        site.add_principal(&format!("{app}/localhost"), "service", &[]);
        let keytab = keytab_keys(site, "app", &app);
        let properties = format!("{keytab}\nsasl.kerberos.service.name={app}");
        let _producer = site.assert_denied(&properties, &["SASL_AUTHENTICATION_FAILED"]);
        let tickets = issued(&app, &app);
        wait_until("it has got another ticket", || tickets() >= 2);
    });
}

#[test]
fn a_jaas_file_serves_and_a_krb5_conf_of_java_is_warned_of() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let module = "com.sun.security.auth.module.Krb5LoginModule";
        let options = keytab_options(site, "app", &app);
        site.write("jaas.conf", &format!("KafkaClient {{\n{module} required\n{options};\n}};"));
        for (conf, warnings) in [("krb5.conf", 0), ("other.conf", 1)] {
            let options = format!(
                "-Djava.security.auth.login.config={} -Djava.security.krb5.conf={}",
                site.path("jaas.conf"),
                site.path(conf)
            );
            let builder = site.builder(&with_keys(site, "")).java_options(options);
            builder.build().unwrap().cluster().unwrap();
            assert_eq!(site.logs.count(&["set KRB5_CONFIG"]), warnings);
        }
    });
}

#[test]
fn the_default_keytabs_serve() {
    on_site(&[], |site| {
        let app = site.principal("default.keytab", &[]);
        let options = format!("useKeyTab=true principal=\"{app}\"");
        site.assert_writes_as(&app, &with_module(site, &options));
        site.assert_writes_as(&site.principal("client.keytab", &[]), &with_keys(site, ""));
        assert!(!Path::new(&site.path("cache")).exists());
    });
}

/// The broker has each connection log in again every few seconds, and each TGT gets one ticket for
/// it. So by the fifth of those, the first TGT has expired.
#[track_caller]
fn assert_outlasts_its_ticket(site: &Site, user: &str, properties: &str) {
    let (_producer, topic) = site.assert_writes_as(user, &format!("{properties}\n{RENEW_EARLY}"));
    let tickets = issued(user, "kafka");
    write_until(&topic, "five TGTs have been used", || tickets() >= 5);
    assert_eq!(site.logs.warnings(), [""; 0]);
}

fn has_valid_cache() -> bool {
    Command::new("klist").arg("-s").status().unwrap().success()
}

#[test]
fn a_keytab_gets_a_new_ticket_in_time() {
    on_site(&[], |site| {
        let app = site.principal("app", &BRIEF);
        let properties = with_module(site, &keytab_options(site, "app", &app));
        assert_outlasts_its_ticket(site, &app, &properties);
    });
}

#[test]
fn a_cached_ticket_is_renewed_in_time_and_the_cache_is_left_alone() {
    on_site(&[], |site| {
        let app = site.principal("app", &BRIEF);
        site.kinit("app", &app, &["-r", "1h"]);
        let before = fs::read(site.path("cache")).unwrap();
        assert_outlasts_its_ticket(site, &app, &with_module(site, "useTicketCache=true"));
        assert!(before == fs::read(site.path("cache")).unwrap() && !has_valid_cache());
    });
}

#[test]
fn a_ticket_is_renewed_while_nothing_logs_in_and_until_the_producer_goes() {
    on_site(&[], |site| {
        let app = site.principal("app", &BRIEF);
        site.kinit("app", &app, &["-r", "1h"]);
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let builder = site.builder(&with_keys(site, RENEW_EARLY));
        let builder = builder.set("bootstrap.servers", silent.local_addr().unwrap().to_string());
        let producer = builder.build().unwrap();
        let tgts = issued(&app, "krbtgt");
        wait_until("the ticket has been renewed twice", || tgts() >= 3);
        let has_thread = || {
            let mut threads = fs::read_dir("/proc/self/task").unwrap().flatten();
            threads.any(|thread| {
                fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"kuring-kerberos\n")
            })
        };
        assert!(has_thread());
        drop(producer);
        wait_until("the thread has ended", || !has_thread());
    });
}

#[test]
fn a_producer_without_a_ticket_logs_in_after_kinit() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let properties = with_module(site, "useTicketCache=true");
        site.assert_denied(&properties, &["sasl.mechanism=GSSAPI", "run kinit"]);
        site.kinit("app", &app, &["-l", "2s"]);
        wait_until("the ticket has expired", || !has_valid_cache());
        let producer = site.assert_denied(&properties, &["expired", "run kinit"]);
        site.kinit("app", &app, &[]);
        wait_until("it has logged in", || producer.cluster().is_ok());
    });
}

#[test]
fn a_host_that_krb5_conf_rewrites_is_also_tried_as_it_is_written() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let conf = fs::read_to_string(site.path("krb5.conf")).unwrap();
        site.write("krb5.conf", &conf.replace("shortname = \"\"", "shortname = example.test"));
        site.assert_writes_as(&app, &keytab_keys(site, "app", &app));
        let log = fs::read_to_string(format!("{}/kdc.log", kdc_folder())).unwrap();
        assert!(log.contains(&format!("{app}@KURING.TEST for kafka/localhost.example.test")));
    });
}

#[test]
fn each_failure_names_its_cause() {
    on_site(&[], |site| {
        let app = site.principal("app", &[]);
        let keytab = keytab_keys(site, "app", &app);
        site.assert_denied(
            &format!("{keytab}\nsasl.kerberos.service.name=other"),
            &["other/localhost", "not found in Kerberos database", "sasl.kerberos.service.name"],
        );
        site.assert_denied(
            &with_keys(site, "sasl.kerberos.kinit.cmd=true pass-secret; exit 3"),
            &["sasl.kerberos.kinit.cmd", "exit status: 3"],
        );
        for (properties, phrase) in [
            (with_module(site, &keytab_options(site, "absent", &app)), "absent"),
            (with_module(site, "useKeyTab=true"), "keyTab and principal"),
            (with_module(site, "useTicketCache=true") + "\nsasl.kerberos.service.name=b", "differ"),
            (with_keys(site, "sasl.kerberos.kinit.cmd=echo %{pass-secret}"), "may refer only"),
        ] {
            let error = site.builder(&properties).build().unwrap_err();
            assert_error(&error, ErrorKind::Config, &[phrase]);
            assert_discreet(&error.to_string());
        }

        // The port that is kept for the mock has nothing on it.
        let closed = env::var("AWS_ENDPOINT_URL").unwrap().replace("http://", "kdc = ");
        let conf = fs::read_to_string(site.path("krb5.conf")).unwrap();
        let kdc = conf.lines().find(|line| line.contains("kdc = 127")).unwrap();
        site.write("krb5.conf", &conf.replace(kdc, &closed));
        site.assert_denied(&keytab, &["Cannot contact any KDC"]);
    });
}
