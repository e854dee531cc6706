//! Every recipe of `docs/services.md` writes a record.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use crate::site::*;

const PAGE: &str = include_str!("../../../docs/services.md");
const GOOGLE_USER: &str = "app@project.iam.gserviceaccount.com";
const CONNECTION_STRING: &str =
    "Endpoint=sb://localhost/;SharedAccessKeyName=send;SharedAccessKey=a+b/c-secret=";

fn unsigned_token() -> String {
    let claims = serde_json::json!({"sub": "service", "exp": unix_millis() / 1000 + 600});
    let [header, claims] =
        [r#"{"alg":"none"}"#, &claims.to_string()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    format!("{header}.{claims}.")
}

/// The client's id and secret may come in the header or in the form.
fn token_endpoint(request: &str) -> (u16, String) {
    let basic = BASE64_STANDARD.encode("service:client-secret");
    if !request.contains(&basic) && !request.contains("client_secret=client-secret") {
        return (401, r#"{"error":"invalid_client"}"#.into());
    }
    (200, serde_json::json!({"access_token": unsigned_token(), "expires_in": 600}).to_string())
}

#[test]
fn every_recipe_writes_a_record() {
    on_site(&APP_KEYS, |site| {
        let endpoint = Mock::start(token_endpoint);
        let principal = site.principal("keytab", &[]);
        site.kinit("keytab", &principal, &[]);
        site.write("token", &unsigned_token());
        let blanks = [
            ("<USER>", "app".into()),
            ("<PASSWORD>", "app-secret".into()),
            ("<TOKEN_URL>", format!("{}/token", endpoint.url)),
            ("<TOKEN_FILE>", site.path("token")),
            ("<CLIENT_ID>", "service".into()),
            ("<CLIENT_SECRET>", "client-secret".into()),
            ("<SCOPE>", "kafka".into()),
            ("<CLUSTER_ID>", "lkc-1".into()),
            ("<POOL_ID>", "pool-1".into()),
            ("<NAMESPACE>", "orders".into()),
            ("<CONNECTION_STRING>", CONNECTION_STRING.into()),
            ("<SERVICE_ACCOUNT_EMAIL>", GOOGLE_USER.into()),
            ("<KEY_IN_BASE64>", "c2Vj+/cmV0-secret==".into()),
            ("<ca.pem>", site.certificate("ca.crt")),
            ("<ca.crt>", site.certificate("ca.crt")),
            ("<service.cert>", site.certificate("client.crt")),
            ("<service.key>", site.certificate("client.key")),
            ("<user.p12>", site.certificate("client.p12")),
            ("<user.password>", "store-secret".into()),
            ("<KEYTAB>", site.path("keytab")),
            ("<PRINCIPAL>", principal.clone()),
        ];

        let sections: Vec<&str> = PAGE.split("\n## ").skip(1).collect();
        assert_eq!(sections.len(), 7);
        for section in sections {
            let blocks = section.split("```properties\n").skip(1);
            let recipes = Vec::from_iter(blocks.map(|block| block.split_once("```").unwrap().0));
            assert!(!recipes.is_empty(), "{section}");
            for recipe in recipes {
                let (listener, user) = match recipe {
                    _ if section.starts_with("Kerberos") => (Listener::SaslTls, &*principal),
                    _ if recipe.contains("msk.auth.iam") => (Listener::Msk, "app"),
                    _ if recipe.contains("protocol=SSL") => (Listener::MutualTls, "CN=client"),
                    _ if recipe.contains("OAUTHBEARER") => (Listener::SaslTls, "service"),
                    _ if recipe.contains("EMAIL>") => (Listener::SaslTls, GOOGLE_USER),
                    _ if recipe.contains("STRING>") => (Listener::SaslTls, "$ConnectionString"),
                    _ => (Listener::SaslTls, "app"),
                };
                let (servers, rest) = recipe.split_once('\n').unwrap();
                assert!(servers.starts_with("bootstrap.servers="));
                let fill =
                    |text: String, (blank, value): &(&str, String)| text.replace(blank, value);
                let rest = blanks.iter().fold(rest.to_owned(), fill);
                assert!(!rest.contains('<'), "a blank is not filled in: {rest}");
                let address = site.address(listener);
                site.assert_writes_as(user, &format!("bootstrap.servers={address}\n{rest}"));
            }
        }
        assert_eq!(site.logs.warnings(), [""; 0]);
    });
}
