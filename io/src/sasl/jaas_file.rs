//! Takes the login modules from a JAAS file, if the settings name one and give no login themselves.

use std::env;

use kuring_core::config::{MechanismName, Sasl, client_modules};
use kuring_core::types::error::Cause;

use super::text_file::{TextFile, path_in_url};

const KEY: &str = "java.security.auth.login.config";

pub(super) fn load(settings: &mut Sasl) -> Result<(), Cause> {
    let has_login = !settings.modules.is_empty() || settings.username.is_some();
    let location = settings.jaas_path.as_deref().or(settings.system_property(KEY));
    let Some(location) = location.filter(|it| !has_login && !it.is_empty()) else { return Ok(()) };
    // A second equals sign tells Java to read no other file.
    let location = location.strip_prefix('=').unwrap_or(location);
    let file = TextFile::new(KEY, path_in_url(location).unwrap_or(location));
    let modules = client_modules(&file.read()?, |name| property(settings, name))
        .map_err(|(line, problem)| file.problem(format_args!("fails at line {line}: {problem}")))?;
    match modules {
        Some(modules) => settings
            .use_modules(modules)
            .map_err(|problem| file.problem(format_args!("has a bad login: {problem}"))),
        // The file may be a broker's, and these settings need nothing from it.
        None if settings.mechanism == MechanismName::OAuthBearer => Ok(()),
        None => Err(file.problem(
            "has no section KafkaClient with a login module in it; add one, or give \
             sasl.jaas.config",
        )),
    }
}

/// A system property that was given, or one that every JVM has.
fn property(settings: &Sasl, name: &str) -> Option<String> {
    settings.system_property(name).map(str::to_owned).or_else(|| match name {
        "user.home" => env::home_dir()?.into_os_string().into_string().ok(),
        "user.dir" => env::current_dir().ok()?.into_os_string().into_string().ok(),
        "user.name" => env::var("USER").or_else(|_| env::var("LOGNAME")).ok(),
        "java.io.tmpdir" => Some("/tmp".to_owned()),
        "file.separator" => Some("/".to_owned()),
        _ => None,
    })
}
