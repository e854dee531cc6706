//! Finds AWS keys where the options of the JAAS line say, in the order of AWS's Java library: a
//! named profile, a role, and then the default chain.

use std::error::Error;
use std::time::Duration;
use std::{env, iter};

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::environment::{
    EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider,
};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials};
use kuring_core::base::text::quoted;
use kuring_core::config::{LoginModule, Sasl};
use kuring_core::types::error::Cause;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

/// For each source of keys.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The Java library's, which a role's trust policy may demand. It must not vary, since MSK refuses a
/// connection that logs in again under another session's name.
const SESSION_NAME: &str = "aws-msk-iam-auth";
const OPTIONS: [&str; 13] = [
    "awsProfileName",
    "awsRoleArn",
    "awsRoleSessionName",
    "awsRoleExternalId",
    "awsRoleAccessKeyId",
    "awsRoleSecretAccessKey",
    "awsRoleSessionToken",
    "awsStsRegion",
    "awsShouldUseFips",
    "awsAddDefaultProviders",
    // These have no effect: a failed fetch is tried again for as long as the producer lives.
    "awsDebugCreds",
    "awsMaxRetries",
    "awsMaxBackOffTimeMs",
];

pub(super) struct CredentialSource {
    module: Option<LoginModule>,
    /// What Java's system properties `aws.*` give.
    keys: Option<Credentials>,
    default_profile: Option<String>,
    region: Option<String>,
    no_logs: Dispatch,
}

impl CredentialSource {
    pub(super) fn new(settings: &Sasl, module_name: &str) -> Self {
        let module = settings.module(module_name);
        let mut names = module.iter().flat_map(|module| module.options()).map(|(name, _)| name);
        // The name is not shown: with a quote out of place, it may be part of a key.
        if names.any(|name| !OPTIONS.contains(&name)) {
            tracing::warn!(
                "sasl.jaas.config has an option that is passed over; those for AWS are {}",
                OPTIONS.join(", ")
            );
        }
        let property =
            |name| settings.system_property(name).filter(|it| !it.is_empty()).map(str::to_owned);
        let keys = property("aws.accessKeyId").zip(property("aws.secretAccessKey"));
        let token = property("aws.sessionToken");
        Self {
            module: module.cloned(),
            keys: keys.map(|(id, secret)| Credentials::new(id, secret, token, None, "JVM")),
            default_profile: property("aws.profile"),
            region: property("aws.region"),
            no_logs: Dispatch::new(NoSubscriber::new()),
        }
    }

    /// Runs code of AWS's crates with logging off, since they log requests and key ids.
    pub(super) fn unlogged<T>(&self, work: impl FnOnce() -> T) -> T {
        tracing::dispatcher::with_default(&self.no_logs, work)
    }

    /// The region that `-Daws.region`, the environment, the profile or the EC2 instance gives.
    pub(super) fn configured_region(&self) -> Result<String, Cause> {
        if let Some(region) = &self.region {
            return Ok(region.clone());
        }
        let region = self.run(async { RegionProviderChain::default_provider().region().await })?;
        region.map(|region| region.to_string()).ok_or_else(|| {
            Cause::new("the brokers' names have no AWS region in them; set the variable AWS_REGION")
        })
    }

    pub(super) fn fetch(&self, cluster_region: &str) -> Result<Credentials, Cause> {
        let mut problems = Vec::new();
        let mut attempt = |source: &str, result: Result<provider::Result, Cause>| {
            let result = result.and_then(|result| result.map_err(|error| described(&error)));
            result.map_err(|problem| problems.push(format!("{source}: {problem}"))).ok()
        };
        let profile = self.option("awsProfileName");
        let role = self.option("awsRoleArn");
        let named = profile
            .and_then(|name| attempt("awsProfileName", self.run(of_profile(name, cluster_region))))
            .or_else(|| attempt("awsRoleArn", self.run(self.of_role(role?, cluster_region))));
        if let Some(keys) = named {
            return Ok(keys);
        }
        if self.option("awsAddDefaultProviders").is_none_or(|value| value == "true") {
            let chain =
                async { self.default_chain(cluster_region).await.provide_credentials().await };
            if let Some(keys) = attempt("the default chain", self.run(chain)) {
                if !problems.is_empty() {
                    tracing::warn!(
                        "the keys of AWS's default chain are used, which may be another identity's \
                         (awsAddDefaultProviders=false forbids that), because of {}",
                        problems.join("; ")
                    );
                }
                return Ok(keys);
            }
        } else if problems.is_empty() {
            problems.push("awsAddDefaultProviders=false needs awsProfileName or awsRoleArn".into());
        }
        Err(Cause::new(format!("there are no AWS credentials: {}", problems.join("; "))))
    }

    async fn of_role(&self, arn: &str, cluster_region: &str) -> provider::Result {
        let region = self.option("awsStsRegion").unwrap_or("aws-global");
        let mut sts =
            aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        if self.option("awsShouldUseFips") == Some("true") {
            sts = sts.use_fips(true);
        }
        let sts = match self.option("awsRoleAccessKeyId").zip(self.option("awsRoleSecretAccessKey"))
        {
            Some((id, secret)) => {
                let token = self.option("awsRoleSessionToken").map(str::to_owned);
                sts.credentials_provider(Credentials::new(id, secret, token, None, "JAAS"))
            }
            None => sts.credentials_provider(self.default_chain(cluster_region).await),
        };
        let mut role = AssumeRoleProvider::builder(arn)
            .configure(&sts.load().await)
            .session_name(self.option("awsRoleSessionName").unwrap_or(SESSION_NAME));
        if let Some(id) = self.option("awsRoleExternalId") {
            role = role.external_id(id);
        }
        role.build().await.provide_credentials().await
    }

    /// Java's chain asks for a web identity (EKS) before the default profile, and Rust's asks after it.
    async fn default_chain(&self, cluster_region: &str) -> CredentialsProviderChain {
        let region = sts_region(cluster_region).await;
        let config = ProviderConfig::without_region().with_region(region.clone());
        let mut web_identity = WebIdentityTokenCredentialsProvider::builder().configure(&config);
        if let (Some(file), Ok(role_arn)) =
            (env::var_os("AWS_WEB_IDENTITY_TOKEN_FILE"), env::var("AWS_ROLE_ARN"))
        {
            web_identity = web_identity.static_configuration(StaticConfiguration {
                web_identity_token_file: file.into(),
                role_arn,
                session_name: env::var("AWS_ROLE_SESSION_NAME")
                    .unwrap_or_else(|_| SESSION_NAME.into()),
            });
        }
        let mut rest = DefaultCredentialsChain::builder().region(region);
        if let Some(name) = &self.default_profile {
            rest = rest.profile_name(name);
        }
        let environment = EnvironmentVariableCredentialsProvider::new();
        let chain = CredentialsProviderChain::first_try("Environment", environment);
        (self.keys.iter())
            .fold(chain, |chain, keys| chain.or_else("SystemProperties", keys.clone()))
            .or_else("WebIdentityToken", web_identity.build())
            .or_else("Default", rest.configure(config).build().await)
    }

    fn option(&self, name: &str) -> Option<&str> {
        self.module.as_ref()?.option(name)
    }

    /// Each call has a runtime of its own, so that no thread or socket is left between fetches.
    fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Cause> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start AWS's client: {error}"))?;
        let limited = async { tokio::time::timeout(TIMEOUT, Box::pin(work)).await };
        let result = self.unlogged(|| runtime.block_on(limited));
        // Dropping it would wait for a DNS lookup that hangs.
        runtime.shutdown_background();
        result.map_err(|_| Cause::new(format!("AWS gave no answer within {TIMEOUT:?}")))
    }
}

async fn of_profile(name: &str, cluster_region: &str) -> provider::Result {
    let config = ProviderConfig::without_region().with_region(sts_region(cluster_region).await);
    let profile = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name);
    profile.build().provide_credentials().await
}

/// The region of the STS that a web identity or a profile's role asks.
async fn sts_region(cluster_region: &str) -> Option<Region> {
    RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else(Region::new(cluster_region.to_owned()))
        .region()
        .await
}

/// Only the first line of each error is shown, and no error is kept as a source: STS may repeat the
/// signed request, with its session token.
fn described(error: &CredentialsError) -> Cause {
    if let CredentialsError::CredentialsNotLoaded(_) = error {
        return Cause::new(
            "none were found; give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile in \
             ~/.aws, or a role to this pod, task or instance",
        );
    }
    let causes = iter::successors(error.source(), |&error| error.source());
    // One of the errors shows STS's message with its line ends escaped.
    let first_line = |text: String| text.replace("\\n", "\n").lines().next().map(str::to_owned);
    let lines: Vec<String> = causes.filter_map(|error| first_line(error.to_string())).collect();
    Cause::new(quoted(&if lines.is_empty() { error.to_string() } else { lines.join(": ") }))
}
