//! Certificates and keys, in every form that the settings take.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::Command;

use aws_lc_rs::{hmac, pbkdf2};

use crate::case::Listener::*;
use crate::case::*;

const TRUST_PASSWORD: (&str, &str) = ("ssl.truststore.password", "store-secret");
const STORE_PASSWORD: (&str, &str) = ("ssl.keystore.password", "store-secret");
const KEY_PASSWORD: (&str, &str) = ("ssl.key.password", "key-secret");
const CHAIN: (&str, &str) = ("ssl.certificate.location", "@client.crt");

fn truststore(path: &str) -> (&str, &str) {
    ("ssl.truststore.location", path)
}

fn keystore(path: &str) -> (&str, &str) {
    ("ssl.keystore.location", path)
}

fn key(path: &str) -> (&str, &str) {
    ("ssl.key.location", path)
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let len = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..128] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [&[tag], &len[..], &content].concat()
}

fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    der(0x30, parts)
}

fn oid(hex: &str) -> Vec<u8> {
    der(6, &[&hex::decode(hex).unwrap()])
}

fn openssl(arguments: &[&str]) -> Vec<u8> {
    let made = Command::new("openssl").args(arguments).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    made.stdout
}

#[test]
fn authorities_come_from_each_kind_of_store() {
    let (case, folder) = (Case::new(Driver::io_uring()), tempfile::tempdir().unwrap());
    for name in ["other-ca.crt", "ca.crt", "ca.jks"] {
        fs::copy(case.path(name), folder.path().join(name)).unwrap();
    }
    let text = case.text("other-ca.crt") + &case.text("ca.crt");
    let forms: [&[(&str, &str)]; 8] = [
        &[truststore("@ca.jks"), TRUST_PASSWORD],
        &[truststore("@ca.jks")],
        &[truststore("@ca.p12"), TRUST_PASSWORD],
        &[truststore("@ca.p12"), TRUST_PASSWORD, ("ssl.truststore.type", "pkcs12")],
        &[truststore("@ca.crt"), ("ssl.truststore.type", "PEM")],
        &[("ssl.truststore.certificates", &text), ("ssl.truststore.type", "PEM")],
        &[("ssl.ca.pem", &text)],
        &[("ssl.ca.location", folder.path().to_str().unwrap())],
    ];
    case.assert_all_write(forms.map(|settings| case.bare(Tls, settings)));
}

#[test]
fn the_client_is_known_from_each_kind_of_store() {
    let case = Case::new(Driver::POLL);
    for principal in ["User:CN=client", "User:CN=bare"] {
        case.cluster.allow_only(principal, &case.topic).unwrap();
    }
    let (chain, encrypted) = (case.text("client.crt"), case.text("client-encrypted.key"));
    let forms: [&[(&str, &str)]; 15] = [
        &[keystore("@client.jceks"), STORE_PASSWORD, KEY_PASSWORD, ("ssl.keystore.type", "JCEKS")],
        &[CHAIN, key("@client-pbes1.key"), KEY_PASSWORD],
        &[CHAIN, key("@client-md5.der"), KEY_PASSWORD],
        &[CHAIN, key("@client-old-encryption.key"), KEY_PASSWORD],
        // The broker does not ask for the stranger's issuer.
        &[keystore("@stranger.pem"), ("ssl.keystore.type", "PEM"), CHAIN, key("@client.key")],
        &[keystore("@client.jks"), STORE_PASSWORD, KEY_PASSWORD],
        &[keystore("@client.p12"), STORE_PASSWORD],
        &[keystore("@client-legacy.p12"), STORE_PASSWORD, ("ssl.keystore.type", "PKCS12")],
        &[keystore("@client.pem"), ("ssl.keystore.type", "PEM")],
        &[CHAIN, key("@client.key"), ("ssl.protocol", "TLSv1.2")],
        &[CHAIN, key("@client-pkcs1.key")],
        &[CHAIN, key("@client-encrypted.key"), KEY_PASSWORD],
        &[("ssl.certificate.location", "@bare.crt"), key("@bare-sec1.key")],
        &[
            ("ssl.keystore.certificate.chain", &chain),
            ("ssl.keystore.key", &encrypted),
            KEY_PASSWORD,
        ],
        &[("ssl.certificate.pem", &chain), ("ssl.key.pem", &case.text("client.key"))],
    ];
    case.assert_all_write(forms.map(|settings| case.to(MutualTls, settings)));
}

#[test]
fn pem_works_as_people_save_and_paste_it() {
    let (case, folder) = (Case::new(Driver::POLL), tempfile::tempdir().unwrap());
    let clean = case.text("client.pem");
    let saved = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace('\n', " \t\n\n  "),
        format!("Bag Attributes\n    friendlyName: café\n{}", clean.trim_end()),
    ];
    let files = saved.iter().enumerate().map(|(number, text)| {
        let path = folder.path().join(number.to_string());
        fs::write(&path, text).unwrap();
        case.to(MutualTls, &[keystore(path.to_str().unwrap()), ("ssl.keystore.type", "PEM")])
    });
    // The properties format joins these lines, and Java takes PEM that is all on one.
    let joined = |name| case.text(name).trim_end().replace('\n', " \\\n    ");
    let (chain, key) = (joined("client.crt"), joined("client.key"));
    let pasted = format!("ssl.keystore.certificate.chain={chain}\nssl.keystore.key={key}\n");
    case.assert_all_write(files.chain([case.to(MutualTls, &[]).properties(pasted).unwrap()]));
}

#[test]
fn a_store_that_cannot_be_used_is_named_at_the_start() {
    let (case, huge) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    huge.as_file().set_len(8 << 30).unwrap();
    let (key_text, wrong) = (case.text("client.key"), "wrong-secret");
    let mistakes: [(&[_], &[_]); 16] = [
        (&[truststore("classpath:ca.jks")], &["give a plain path"]),
        (
            &[truststore("@missing.jks")],
            &["ssl.truststore.location", "missing.jks", "cannot be read"],
        ),
        (&[truststore(huge.path().to_str().unwrap())], &["8 MiB"]),
        (&[truststore("@ca.jks"), (TRUST_PASSWORD.0, wrong)], &["ca.jks", TRUST_PASSWORD.0]),
        (&[truststore("@ca.p12")], &["ca.p12", TRUST_PASSWORD.0]),
        (&[truststore("@ca.crt")], &["ssl.truststore.type=PEM"]),
        (&[("ssl.ca.location", "@ca.jks")], &["ssl.ca.location", "must be PEM"]),
        (&[keystore("@client.jks"), (STORE_PASSWORD.0, wrong)], &[STORE_PASSWORD.0]),
        (&[keystore("@client.p12"), (STORE_PASSWORD.0, wrong)], &[STORE_PASSWORD.0]),
        (&[keystore("@client.jks"), STORE_PASSWORD], &[KEY_PASSWORD.0]),
        (&[("ssl.crl.location", "@ca.crt")], &["ssl.crl.location", "X509 CRL"]),
        (&[CHAIN, key("@client-encrypted.key")], &["give ssl.key.password"]),
        (&[CHAIN, key("@client-encrypted.key"), (KEY_PASSWORD.0, wrong)], &["does not open"]),
        (&[CHAIN, key("@client-old-encryption.key"), (KEY_PASSWORD.0, wrong)], &["does not open"]),
        (&[CHAIN, key("@stranger.key")], &["not that of its first certificate"]),
        (&[CHAIN, key(&key_text)], &["ssl.key.location takes a path"]),
    ];
    for (settings, phrases) in mistakes {
        let has_roots = settings[0].0.contains("trust") || settings[0].0.contains(".ca.");
        let builder = if has_roots { case.bare(Tls, settings) } else { case.to(Tls, settings) };
        case.assert_refused_at_start(builder, phrases);
    }
}

/// Bouncy Castle writes BER, with no lengths and with its strings in pieces.
#[test]
fn a_store_may_be_in_ber() {
    let (case, file) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    let der = fs::read(case.path("client.p12")).unwrap();
    let (content_type, len) = (&der[11..22], u16::from_be_bytes([der[28], der[29]]));
    let (content, mac) = der[30..].split_at(len.into());
    let pieces = content.chunks(100).flat_map(|piece| [&[4, piece.len() as u8], piece].concat());
    let (head, string) = ([0x30, 0x80, 2, 1, 3, 0x30, 0x80], [0xa0, 0x80, 0x24, 0x80]);
    let ber = [&head, content_type, &string, &Vec::from_iter(pieces), &[0; 6], mac, &[0; 2]];
    fs::write(&file, ber.concat()).unwrap();
    let store = keystore(file.path().to_str().unwrap());
    case.assert_all_write([case.to(MutualTls, &[store, STORE_PASSWORD])]);
}

/// Adds the MAC of RFC 9579 to a store that has none. OpenSSL writes that only from 3.4 on.
fn with_pbmac1(store: &[u8], password: &str) -> Vec<u8> {
    let (version_and_data, content) = (&store[4..], &store[30..]);
    let (salt, iterations, mut key) = ([7; 16], 2048_u16, [0; 32]);
    let count = u32::from(iterations).try_into().unwrap();
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, count, &salt, password.as_bytes(), &mut key);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), content);

    let (salt, count) = (der(4, &[&salt]), der(2, &[&iterations.to_be_bytes()]));
    let sha256 = sequence(&[&oid("2a864886f70d0209"), &der(5, &[])]);
    let parameters = sequence(&[&salt, &count, &der(2, &[&[32]]), &sha256]);
    let kdf = sequence(&[&oid("2a864886f70d01050c"), &parameters]);
    let algorithm = sequence(&[&oid("2a864886f70d01050e"), &sequence(&[&kdf, &sha256])]);
    let mac = sequence(&[&sequence(&[&algorithm, &der(4, &[tag.as_ref()])]), &salt, &count]);
    sequence(&[version_and_data, &mac])
}

/// The certificates are not encrypted, so only the MAC can tell a wrong password of the store.
#[test]
fn a_pkcs12_store_may_have_pbmac1_and_its_key_another_password() {
    let (case, file) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    let export = "pkcs12 -export -nomac -certpbe NONE -passout pass:key-secret -in";
    let source = case.path("client.pem");
    let unsealed = openssl(&Vec::from_iter(export.split(' ').chain([&*source])));
    let store = keystore(file.path().to_str().unwrap());
    let with = |passwords: &[_]| case.to(MutualTls, &[&[store], passwords].concat());
    let mut sealed = with_pbmac1(&unsealed, STORE_PASSWORD.1);
    fs::write(&file, &sealed).unwrap();

    case.assert_all_write([with(&[STORE_PASSWORD, KEY_PASSWORD])]);
    case.assert_refused_at_start(with(&[STORE_PASSWORD]), &[KEY_PASSWORD.0]);
    let wrong = (STORE_PASSWORD.0, "wrong-secret");
    case.assert_refused_at_start(with(&[wrong, KEY_PASSWORD]), &[STORE_PASSWORD.0]);
    sealed[200] ^= 1;
    fs::write(&file, sealed).unwrap();
    case.assert_refused_at_start(with(&[STORE_PASSWORD, KEY_PASSWORD]), &["damaged"]);
}

#[test]
fn a_folder_with_hashed_names_trusts_only_those() {
    let (case, folder) = (Case::new(Driver::POLL), tempfile::tempdir().unwrap());
    let path = folder.path().to_str().unwrap();
    let add = |name| fs::copy(case.path(name), folder.path().join(name)).unwrap();
    let builder = || case.bare(Tls, &[("ssl.ca.location", path)]);
    add("other-ca.crt");
    openssl(&["rehash", path]);
    add("ca.crt");
    case.assert_denied(builder(), &["not trusted"]);
    openssl(&["rehash", path]);
    case.assert_all_write([builder()]);
}

/// A shell's `<(...)` keeps a secret off the disk.
#[test]
fn what_comes_through_a_pipe_is_read_once() {
    let case = Case::new(Driver::POLL);
    let piped = |text: String| {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        (format!("/dev/fd/{}", reader.as_raw_fd()), reader)
    };
    let (authority, token) = (piped(case.text("ca.crt")), piped(unsigned_token("app", 600)));
    let url = ("sasl.oauthbearer.token.endpoint.url", &*format!("file:{}", token.0));
    case.assert_all_write([case.bare(SaslTls, &[("ssl.ca.location", &authority.0), OAUTH, url])]);
    let warnings = format!("{:?}", case.logs.at_least(tracing::Level::WARN));
    assert!(!warnings.contains("/dev/fd/"), "{warnings}");
}

#[test]
fn the_jvms_truststore_serves_where_no_setting_names_authorities() {
    let case = Case::new(Driver::POLL);
    let with = |settings: &[_], store: &str, password: &str| {
        let name = "-Djavax.net.ssl.trustStore";
        let options = format!("{name}={} {name}Password={password}", case.path(store));
        case.bare(Tls, settings).java_options(options)
    };
    case.assert_all_write([with(&[], "ca.p12", "store-secret"), with(&[], "ca.jks", "")]);
    case.assert_denied(
        with(&[("ssl.ca.location", "@other-ca.crt")], "ca.jks", ""),
        &["not trusted"],
    );
    case.assert_refused_at_start(with(&[], "ca.jks", "wrong-secret"), &["trustStorePassword"]);
    case.assert_denied(with(&[], "missing.jks", ""), &["not trusted"]);
    case.logs.wait_for(&["-Djavax.net.ssl.trustStore", "missing.jks", "passed over"]);
}

#[test]
fn a_keystore_with_no_key_is_a_warning() {
    let case = Case::new(Driver::POLL);
    case.assert_all_write([case.to(Tls, &[keystore("@ca.p12"), STORE_PASSWORD])]);
    case.logs.wait_for(&["ssl.keystore.location", "is it a truststore?"]);
}

#[test]
fn the_parsers_error_is_the_source() {
    let case = Case::new(Driver::POLL);
    let cut = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
    for settings in [[("ssl.ca.pem", cut)], [truststore("@ca.crt")]] {
        let error = case.bare(Tls, &settings).build().unwrap_err();
        assert!(std::error::Error::source(&error).is_some(), "{error}");
    }
}

/// Each file would take minutes or gigabytes, if it were believed.
#[test]
fn a_password_that_takes_too_much_work_is_refused() {
    let (case, file) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    let path = file.path().to_str().unwrap();
    let (bytes, one) = (der(4, &[&[0; 16]]), der(2, &[&[1]]));
    let (huge, negative) = (der(2, &[&[4, 0, 0, 0]]), der(2, &[&[0xff]]));
    let pbes2 = |kdf: &str, parameters: &[&[u8]]| {
        let (kdf, aes) = (sequence(&[&oid(kdf), &sequence(parameters)]), oid("608648016503040102"));
        sequence(&[&oid("2a864886f70d01050d"), &sequence(&[&kdf, &sequence(&[&aes, &bytes])])])
    };
    let pbes1 =
        |count: &[u8]| sequence(&[&oid("2a864886f70d010c0103"), &sequence(&[&bytes, count])]);
    for (algorithm, phrase) in [
        (pbes1(&huge), "iterations"),
        (pbes1(&negative), "iterations"),
        (pbes2("2a864886f70d01050c", &[&bytes, &huge]), "iterations"),
        (pbes2("2b06010401da47040b", &[&bytes, &huge, &one, &one]), "32 MiB"),
    ] {
        fs::write(path, sequence(&[&algorithm, &bytes])).unwrap();
        let builder = case.to(Tls, &[CHAIN, key(path), KEY_PASSWORD]);
        case.assert_refused_at_start(builder, &["ssl.key.location", phrase]);
    }

    let data = sequence(&[&oid("2a864886f70d010701"), &der(0xa0, &[&der(4, &[&sequence(&[])])])]);
    let mac = sequence(&[&sequence(&[&sequence(&[&oid("2b0e03021a")]), &bytes]), &bytes, &huge]);
    fs::write(path, sequence(&[&der(2, &[&[3]]), &data, &mac])).unwrap();
    let builder = case.to(Tls, &[keystore(path), STORE_PASSWORD]);
    case.assert_refused_at_start(builder, &["ssl.keystore.location", "iterations"]);
}

#[test]
fn a_clients_key_may_be_of_the_kinds_that_the_error_names() {
    let cluster = kuring_testkit::Cluster::start(1).unwrap();
    let build = |kind: &str| {
        let options = format!("req -x509 -nodes -subj /CN=client -keyout - -newkey {kind}");
        let pem = String::from_utf8(openssl(&Vec::from_iter(options.split(' ')))).unwrap();
        let settings =
            ["ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem"].map(|key| (key, pem.as_str()));
        Driver::POLL
            .builder(&cluster.bootstrap(), &settings)
            .set("security.protocol", "SSL")
            .build()
    };
    let curve = |name: &str| format!("ec -pkeyopt ec_paramgen_curve:{name}");
    for kind in ["rsa:1024", "rsa:4224", "ed25519", &curve("P-384"), &curve("P-521")] {
        assert!(build(kind).is_ok(), "{kind}");
    }
    for kind in ["rsa:512", "ed448", &curve("secp256k1")] {
        assert_error(&build(kind).unwrap_err(), ErrorKind::Config, &["1024 bits", "P-521"]);
    }
}

/// With no password there is no checksum, and a damaged count would be allocated as it stands.
#[test]
fn a_truststore_with_no_password_is_not_believed_about_its_lengths() {
    let (case, file) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    assert!(case.bare(Tls, &[truststore("@client.jks")]).build().is_ok());
    let whole = fs::read(case.path("client.jks")).unwrap();
    let key_len_at = 12 + 4 + 2 + "client".len() + 8;
    let key_len = u32::from_be_bytes(*whole[key_len_at..].first_chunk().unwrap());
    let (entries_at, chain_len_at) = (8, key_len_at + 4 + key_len as usize);
    for at in [entries_at, key_len_at, chain_len_at] {
        fs::write(&file, [&whole[..at], &[0xff; 4], &whole[at + 4..]].concat()).unwrap();
        let builder = case.bare(Tls, &[truststore(file.path().to_str().unwrap())]);
        case.assert_refused_at_start(builder, &["ssl.truststore.location", "damaged"]);
    }
}

#[test]
fn a_damaged_store_is_an_error_and_no_crash() {
    let (case, file) = (Case::new(Driver::POLL), tempfile::NamedTempFile::new().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["client.jks", "client.p12"] {
        for round in 0..60 {
            let mut bytes = fs::read(case.path(name)).unwrap();
            let at = random.usize(..bytes.len() - 4);
            match round % 2 {
                0 => bytes.truncate(at),
                _ => bytes[at..][..4].iter_mut().for_each(|byte| *byte ^= 0xff),
            }
            fs::write(&file, bytes).unwrap();
            let settings = [keystore(file.path().to_str().unwrap()), STORE_PASSWORD, KEY_PASSWORD];
            case.assert_refused_at_start(case.to(Tls, &settings), &["ssl.keystore.location"]);
        }
    }
}
