//! The tokens of `sasl.mechanism=OAUTHBEARER`.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{INT_MAX, boolean, choice, if_given, millis, number, secret};
use crate::config::{Config, MetadataService, OAuth};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "sasl.oauthbearer.token.endpoint.url",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).token_url = v),
        help: "Where tokens come from: an `https:` or `http:` endpoint, which needs the cargo \
               feature `oidc`, or a `file:` that holds one. As in librdkafka, no scheme means \
               `http`.",
    },
    Setting {
        key: "sasl.oauthbearer.client.credentials.client.id",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).client_id = v),
        help: "The client's id at that endpoint. It beats the login module's `clientId`.",
    },
    Setting {
        key: "sasl.oauthbearer.client.credentials.client.secret",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).client_secret = v),
        help: "Its secret. It beats `clientSecret`.",
    },
    Setting {
        key: "sasl.oauthbearer.scope",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).scope = v),
        help: "The scope to ask that endpoint for. It beats `scope`.",
    },
    Setting {
        key: "sasl.oauthbearer.header.urlencode",
        default: Value("false"),
        apply: |c, v| boolean(or(v, "false")).map(|v| oauth(c).encodes_credentials = v),
        help: "Whether to form-encode the id, the secret and the scope. Otherwise they go as \
               written.",
    },
    Setting {
        key: "sasl.oauthbearer.jwt.retriever.class",
        default: Described("`DefaultJwtRetriever`"),
        apply: |c, v| if_given(v).map(|v| oauth(c).retriever_class = v),
        help: "Kafka's `JwtBearerJwtRetriever` chooses the jwt-bearer grant. Its other three go \
               by the URL.",
    },
    Setting {
        key: "sasl.oauthbearer.grant.type",
        default: Value("client_credentials"),
        apply: |c, v| {
            choice(or(v, "client_credentials"), GRANTS).map(|v| oauth(c).is_jwt_bearer_grant = v)
        },
        help: "librdkafka's: that, or `urn:ietf:params:oauth:grant-type:jwt-bearer`.",
    },
    Setting {
        key: "sasl.oauthbearer.method",
        default: Value("default"),
        apply: |c, v| {
            choice(or(v, "default"), &[("oidc", true), ("default", false)])
                .map(|v| oauth(c).is_oidc_method = v)
        },
        help: "librdkafka's `oidc` or `default`. The endpoint is used with either.",
    },
    Setting {
        key: "sasl.oauthbearer.metadata.authentication.type",
        default: Value("none"),
        apply: |c, v| {
            choice(or(v, "none"), METADATA_SERVICES).map(|v| oauth(c).metadata_service = v)
        },
        help: "librdkafka's: `azure_imds` asks Azure's instance metadata service. `aws_iam` \
               needs a token provider, as it does there.",
    },
    Setting {
        key: "sasl.oauthbearer.extensions",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).extensions = v),
        help: "librdkafka's: `KEY=VALUE` pairs with commas between, sent with every token.",
    },
    Setting {
        key: "enable.sasl.oauthbearer.unsecure.jwt",
        default: Value("false"),
        apply: |c, v| boolean(or(v, "false")).map(|v| oauth(c).makes_unsecured_tokens = v),
        help: "librdkafka's: make unsigned tokens, for a broker in development.",
    },
    Setting {
        key: "sasl.oauthbearer.config",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).librdkafka_config = v),
        help: "librdkafka's: the claims of those tokens, as in `principal=app`, or the `query` \
               for `azure_imds`.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.file",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.path = v),
        help: "A file that holds a signed JWT, to show the endpoint in place of a secret.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.private.key.file",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.key_path = v),
        help: "The key in PEM with which to sign such a JWT for each request.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.private.key.pem",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).assertion.key_pem = v),
        help: "librdkafka's: the same as text.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.private.key.passphrase",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).assertion.passphrase = v),
        help: "It opens that key.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.algorithm",
        default: Value("RS256"),
        apply: |c, v| {
            choice(or(v, "RS256"), &[("RS256", false), ("ES256", true)])
                .map(|v| oauth(c).assertion.is_es256 = v)
        },
        help: "`RS256` or `ES256`.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.iss",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.issuer = v),
        help: "The JWT's issuer. Giving it chooses an assertion over a client secret.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.sub",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.subject = v),
        help: "Its subject.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.aud",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.audience = v),
        help: "Its audience.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.exp.seconds",
        default: Value("300"),
        apply: |c, v| {
            number(or(v, "300"), 0..=INT_MAX as u32).map(|v| oauth(c).assertion.valid_for_secs = v)
        },
        help: "How long it is valid.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.nbf.seconds",
        default: Value("60"),
        apply: |c, v| {
            number(or(v, "60"), 0..=INT_MAX as u32).map(|v| oauth(c).assertion.backdated_secs = v)
        },
        help: "How long before its signing it is valid.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.claim.jti.include",
        default: Value("false"),
        apply: |c, v| boolean(or(v, "false")).map(|v| oauth(c).assertion.has_id = v),
        help: "Whether it has a random id.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.template.file",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.java_template_path = v),
        help: "A JSON file with a `header` and a `payload` for it. Its claims beat the keys \
               above.",
    },
    Setting {
        key: "sasl.oauthbearer.assertion.jwt.template.file",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| oauth(c).assertion.librdkafka_template_path = v),
        help: "librdkafka's: the same, but the keys above beat its claims.",
    },
    Setting {
        key: "https.ca.location",
        default: Described("the system's roots"),
        apply: |c, v| if_given(v).map(|v| oauth(c).ca_path = v),
        help: "librdkafka's: as `ssl.ca.location`, for the token endpoint.",
    },
    Setting {
        key: "https.ca.pem",
        default: Described("none"),
        apply: |c, v| secret(v).map(|v| oauth(c).ca_pem = v),
        help: "librdkafka's: the same as PEM text.",
    },
    Setting {
        key: "sasl.login.connect.timeout.ms",
        default: Described("20000"),
        apply: |c, v| timeout(v).map(|v| oauth(c).connect_timeout = v),
        help: "How long connecting to the token endpoint may take. 0 sets no limit.",
    },
    Setting {
        key: "sasl.login.read.timeout.ms",
        default: Described("20000"),
        apply: |c, v| timeout(v).map(|v| oauth(c).read_timeout = v),
        help: "Likewise, for its answer to begin, and again to end.",
    },
    Setting {
        key: "sasl.login.retry.backoff.ms",
        default: Value("100"),
        apply: |c, v| millis(or(v, "100"), 0).map(|v| oauth(c).retry_backoff.base = v),
        help: "The wait after a failure to get a token. It doubles each time.",
    },
    Setting {
        key: "sasl.login.retry.backoff.max.ms",
        default: Value("10000"),
        apply: |c, v| millis(or(v, "10000"), 0).map(|v| oauth(c).retry_backoff.max = v),
        help: "The longest such wait, and how long logins wait for an endpoint that is down.",
    },
    Setting {
        key: "sasl.login.refresh.window.factor",
        default: Value("0.8"),
        apply: |c, v| {
            per_mille(or(v, "0.8"), 0.5..=1.0).map(|v| oauth(c).refresh.factor_per_mille = v)
        },
        help: "The share of a token's lifetime after which it is renewed. While this and the \
               next three have their defaults, that is two thirds.",
    },
    Setting {
        key: "sasl.login.refresh.window.jitter",
        default: Value("0.05"),
        apply: |c, v| {
            per_mille(or(v, "0.05"), 0.0..=0.25).map(|v| oauth(c).refresh.jitter_per_mille = v)
        },
        help: "The most that is added to that share at random.",
    },
    Setting {
        key: "sasl.login.refresh.min.period.seconds",
        default: Value("60"),
        apply: |c, v| number(or(v, "60"), 0..=900).map(|v| oauth(c).refresh.min_period_secs = v),
        help: "The least time before a renewal, if the lifetime has room for this and the next.",
    },
    Setting {
        key: "sasl.login.refresh.buffer.seconds",
        default: Value("300"),
        apply: |c, v| number(or(v, "300"), 0..=3600).map(|v| oauth(c).refresh.buffer_secs = v),
        help: "The least time that a token has left at its renewal, likewise.",
    },
    for_validation("sasl.oauthbearer.allow.unverified.audience"),
    for_validation("sasl.oauthbearer.allow.unverified.issuer"),
    for_validation("sasl.oauthbearer.clock.skew.seconds"),
    for_validation("sasl.oauthbearer.expected.audience"),
    for_validation("sasl.oauthbearer.expected.issuer"),
    for_validation("sasl.oauthbearer.jwks.endpoint.refresh.ms"),
    for_validation("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms"),
    for_validation("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms"),
    for_validation("sasl.oauthbearer.jwks.endpoint.url"),
    for_validation("sasl.oauthbearer.jwt.validator.class"),
    for_validation("sasl.oauthbearer.scope.claim.name"),
    for_validation("sasl.oauthbearer.sub.claim.name"),
];

const GRANTS: &[(&str, bool)] =
    &[("client_credentials", false), ("urn:ietf:params:oauth:grant-type:jwt-bearer", true)];
const METADATA_SERVICES: &[(&str, Option<MetadataService>)] = &[
    ("none", None),
    ("azure_imds", Some(MetadataService::AzureImds)),
    ("aws_iam", Some(MetadataService::AwsIam)),
];

const fn for_validation(key: &'static str) -> Setting {
    let help = "No effect: the broker validates the token.";
    Setting { key, default: Described("any"), apply: |_, _| Ok(()), help }
}

fn oauth(config: &mut Config) -> &mut OAuth {
    &mut config.security.sasl.oauth
}

/// A key that is left empty has its default.
fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

fn timeout(text: &str) -> Result<Option<Duration>, String> {
    let limit = |millis| Duration::from_millis(if millis == 0 { INT_MAX } else { millis } as u64);
    if_given(text)?.map(|text| number(&text, 0..=INT_MAX).map(limit)).transpose()
}

fn per_mille(text: &str, range: RangeInclusive<f64>) -> Result<u16, String> {
    let share = text.parse().ok().filter(|share| range.contains(share));
    let expected = || format!("expected a number from {} to {}", range.start(), range.end());
    share.map(|share| (share * 1e3).round() as u16).ok_or_else(expected)
}
