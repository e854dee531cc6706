//! IAM logins, to a broker that checks their signatures.

use std::process::Command;

use crate::site::*;

const ROLE: &str = "awsRoleArn=\"arn:aws:iam::123456789012:role/writer\"";
const REGION: (&str, &str) = APP_KEYS[2];

/// AWS's snippets for AWS_MSK_IAM and for OAUTHBEARER, with these JAAS options.
fn both(site: &Site, options: &str) -> [String; 2] {
    let package = "software.amazon.msk.auth.iam";
    let start =
        format!("bootstrap.servers={}\nsecurity.protocol=SASL_SSL", site.address(Listener::Msk));
    [
        format!(
            "{start}\nsasl.mechanism=AWS_MSK_IAM
             sasl.jaas.config={package}.IAMLoginModule required {options};
             sasl.client.callback.handler.class={package}.IAMClientCallbackHandler"
        ),
        format!(
            "{start}\nsasl.mechanism=OAUTHBEARER
             sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
             required {options};
             sasl.login.callback.handler.class={package}.IAMOAuthBearerLoginCallbackHandler
             sasl.client.callback.handler.class={package}.IAMOAuthBearerLoginCallbackHandler"
        ),
    ]
}

fn profile(name: &str, secret: &str) -> String {
    format!("[{name}]\naws_access_key_id=AKIDPROFILE\naws_secret_access_key={secret}\n")
}

/// Gives the keys of the user `role`: for 4 s to the session `brief`, and never to `barred`.
fn sts(request: &str) -> (u16, String) {
    if request.contains("RoleSessionName=barred") {
        let message = "Not allowed.\nThe request was x-amz-security-token:echoed-secret";
        let error = format!("<Code>AccessDenied</Code><Message>{message}</Message>");
        return (403, format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"));
    }
    let lifetime = if request.contains("RoleSessionName=brief") { "4 seconds" } else { "1 hour" };
    let expiry = run(Command::new("date").args(["-u", "+%FT%TZ", "-d", lifetime]));
    let action = request.split_once("Action=").unwrap().1.split('&').next().unwrap();
    let keys = format!(
        "<AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>\
         <SessionToken>a+b/c-secret==</SessionToken><Expiration>{}</Expiration>",
        expiry.trim()
    );
    let result = format!("<{action}Result><Credentials>{keys}</Credentials></{action}Result>");
    (200, format!("<{action}Response>{result}</{action}Response>"))
}

#[track_caller]
fn assert_one_request(sts: &Mock, phrases: &[&str]) {
    let requests = sts.take();
    assert_eq!(requests.len(), 1, "{requests:?}");
    for phrase in phrases {
        assert!(requests[0].contains(phrase), "{phrase} is not in {requests:?}");
    }
}

#[test]
fn the_broker_takes_and_refuses_the_same_keys_from_kuring_and_java() {
    on_site(&APP_KEYS, |site| {
        let _sts = Mock::start(sts);
        let profiles = profile("right", "profile-secret") + &profile("wrong", "wrong-secret");
        site.write("aws-credentials", &profiles);
        let cases = [
            ("app", "", "written"),
            ("profile", "awsProfileName=\"right\"", "written"),
            ("profile", "awsProfileName=\"wrong\"", "refused"),
            ("app", "awsProfileName=\"absent\"", "written"),
            ("role", &format!("{ROLE} awsStsRegion=\"us-west-2\""), "written"),
        ];
        let cases: Vec<_> = (cases.into_iter())
            .flat_map(|(user, options, end)| both(site, options).map(|text| (user, text, end)))
            .collect();
        for (user, properties, end) in &cases {
            match *end {
                "written" => drop(site.assert_writes_as(user, properties)),
                _ => drop(site.assert_denied(properties, &["wrong signature"])),
            }
        }
        assert_eq!(site.logs.count(&["another identity's", "awsProfileName"]), 2);
        let for_java: Vec<_> = cases.iter().map(|(user, text, _)| (*user, &**text)).collect();
        assert_eq!(site.java_sends(&for_java), Vec::from_iter(cases.iter().map(|case| case.2)));
    });
}

#[test]
fn a_role_is_assumed_as_the_options_say() {
    on_site(&APP_KEYS, |site| {
        let sts = Mock::start(sts);
        let all = "awsRoleSessionName=\"orders\" awsRoleExternalId=\"tenant\" \
                   awsStsRegion=\"eu-west-1\" awsMaxRetries=\"7\" awsDebugCreds=true";
        let own_keys = "awsRoleAccessKeyId=\"AKIDOTHER\" awsRoleSecretAccessKey=\"other-secret\" \
                        awsRoleSessionToken=\"session-secret\"";
        for (options, phrases) in [
            ("", ["RoleSessionName=aws-msk-iam-auth", "Credential=AKIDAPP/", "/aws-global/sts/"]),
            (all, ["RoleSessionName=orders", "ExternalId=tenant", "/eu-west-1/sts/"]),
            (own_keys, ["role%2Fwriter", "Credential=AKIDOTHER/", "token: session-secret"]),
        ] {
            for properties in both(site, &format!("{ROLE} {options}")) {
                site.assert_writes_as("role", &properties);
                assert_one_request(&sts, &phrases);
            }
        }
        assert_eq!(site.logs.warnings(), [""; 0]);
    });
}

#[test]
fn a_role_that_is_refused_gives_way_to_the_default_chain_unless_that_is_forbidden() {
    on_site(&APP_KEYS, |site| {
        let _sts = Mock::start(sts);
        let barred = format!("{ROLE} awsRoleSessionName=\"barred\"");
        for properties in both(site, &format!("{barred} awsAddDefaultProviders=\"false\"")) {
            site.assert_denied(&properties, &["no AWS credentials", "awsRoleArn", "Not allowed"]);
        }
        site.assert_writes_as("app", &both(site, &barred)[0]);
        assert_eq!(site.logs.count(&["another identity's", "Not allowed"]), 1);
    });
}

#[test]
fn a_web_identity_comes_before_the_default_profile_and_keeps_its_session_name() {
    let variables = [
        REGION,
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "@token"),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/pod"),
    ];
    on_site(&variables, |site| {
        let sts = Mock::start(sts);
        site.write("token", "pod-secret");
        site.write("aws-credentials", &profile("default", "profile-secret"));
        for properties in both(site, "") {
            site.assert_writes_as("role", &properties);
            assert_one_request(&sts, &["WebIdentityToken=pod-secret", "Name=aws-msk-iam-auth"]);
        }
    });
}

#[test]
fn temporary_keys_are_replaced_while_records_flow() {
    on_site(&APP_KEYS, |site| {
        let sts = Mock::start(sts);
        for properties in both(site, &format!("{ROLE} awsRoleSessionName=\"brief\"")) {
            let (_producer, topic) = site.assert_writes_as("role", &properties);
            let mut fetches = 0;
            write_until(&topic, "the keys have been replaced twice", || {
                fetches += sts.take().len();
                fetches >= 3
            });
        }
        assert_eq!(site.logs.warnings(), [""; 0]);
    });
}

#[test]
fn a_producer_logs_in_once_missing_or_wrong_keys_are_mended() {
    on_site(&[REGION], |site| {
        for properties in both(site, "") {
            for (file, phrase) in [
                (String::new(), "AWS_ACCESS_KEY_ID"),
                (profile("default", "wrong-secret"), "wrong signature"),
            ] {
                site.write("aws-credentials", &file);
                let producer = site.assert_denied(&properties, &[phrase]);
                site.write("aws-credentials", &profile("default", "profile-secret"));
                wait_until("it has logged in", || producer.cluster().is_ok());
            }
        }
    });
}

#[test]
fn a_missing_region_and_an_unknown_option_are_named() {
    on_site(&APP_KEYS[..2], |site| {
        for properties in both(site, "awsRoleARN=\"misspelt-secret\"") {
            site.assert_denied(&properties, &["AWS_REGION"]);
        }
        assert_eq!(site.logs.count(&["passed over", "awsRoleArn"]), 2);
    });
}

#[test]
fn javas_system_properties_give_keys_a_profile_and_the_region() {
    on_site(&[], |site| {
        site.write(
            "aws-credentials",
            &(profile("default", "wrong-secret") + &profile("mine", "profile-secret")),
        );
        for (user, options) in [
            ("app", "-Daws.accessKeyId=AKIDAPP -Daws.secretAccessKey=app-secret"),
            ("profile", "-Daws.profile=mine"),
        ] {
            for properties in both(site, "") {
                let options = format!("{options} -Daws.region={}", REGION.1);
                site.assert_builder_writes_as(
                    user,
                    site.builder(&properties).java_options(options),
                );
            }
        }
    });
}
