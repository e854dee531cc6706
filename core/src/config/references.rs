//! Java's config providers: references such as `${env:POD}` and `${file:/run/db.properties:user}`.
//!
//! This finds each reference in a value, and the provider that `config.providers` declares for it.
//! The caller reads the variable or the file.

use std::collections::BTreeMap;
use std::ops::Range;

use super::keys::is_slip_for;
use super::names::is_secret;
use crate::base::text::quoted;

/// The start of the keys that give a provider its class and its parameters.
pub(super) const PROVIDER_KEYS: &str = "config.providers.";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// Each reference may read a file.
const REFERENCES_MAX: usize = 100;

/// Gives the text that a reference stands for, or says why there is none.
pub type Resolve<'a> = &'a dyn Fn(&Reference<'_>) -> Result<String, String>;

/// A reference to a provider that is declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    /// Where the text is kept.
    pub provider: Provider,
    /// The file or the directory. It is empty for the environment.
    pub path: &'a str,
    /// The variable, the key in that file, or the file in that directory.
    pub name: &'a str,
    /// The provider's [parameter](Provider::parameter), if it is given.
    pub allowed: Option<&'a str>,
}

/// The providers that come with Kafka.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// `EnvVarConfigProvider`.
    Environment,
    /// `FileConfigProvider`.
    File,
    /// `DirectoryConfigProvider`.
    Directory,
}

impl Provider {
    /// The name of the parameter that limits what it may read.
    pub fn parameter(self) -> &'static str {
        match self {
            Self::Environment => "allowlist.pattern",
            Self::File | Self::Directory => "allowed.paths",
        }
    }

    fn class(self) -> &'static str {
        match self {
            Self::Environment => "EnvVarConfigProvider",
            Self::File => "FileConfigProvider",
            Self::Directory => "DirectoryConfigProvider",
        }
    }

    fn of_class(class: &str) -> Option<Self> {
        let all = [Self::Environment, Self::File, Self::Directory];
        match class {
            "io.strimzi.kafka.EnvVarConfigProvider" => Some(Self::Environment),
            _ => all.into_iter().find(|it| class.strip_prefix(PACKAGE) == Some(it.class())),
        }
    }

    /// The provider that people mostly declare under this name.
    fn usually_named(name: &str) -> Option<Self> {
        match &*name.to_ascii_lowercase() {
            "env" | "envvar" | "strimzienv" => Some(Self::Environment),
            "file" | "strimzifile" => Some(Self::File),
            "dir" | "directory" | "strimzidir" => Some(Self::Directory),
            _ => None,
        }
    }
}

/// The providers that some settings declare.
pub(super) struct Providers<'a> {
    declarations: BTreeMap<&'a str, &'a str>,
    resolve: Resolve<'a>,
    references_left: usize,
}

impl<'a> Providers<'a> {
    pub(super) fn new(declarations: BTreeMap<&'a str, &'a str>, resolve: Resolve<'a>) -> Self {
        Self { declarations, resolve, references_left: REFERENCES_MAX }
    }

    /// The value of `key` with its references replaced, or `None` if it has none. As in Java, the
    /// text that replaces one is not searched for more.
    pub(super) fn substitute(
        &mut self,
        key: &str,
        value: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Option<String>, String> {
        // A password or a shell command may hold `${a:b}` by chance. Taking it as written, as Java
        // does, can only fail a login.
        let is_free_text = is_secret(key) || key == "sasl.kerberos.kinit.cmd";
        let (mut text, mut copied, mut has_lookalike) = (String::new(), 0, false);
        for (place, inside) in braces(value) {
            let is_meant = |(name, _): &(&str, &str)| {
                !is_free_text || self.is_declared(name) || Provider::usually_named(name).is_some()
            };
            let Some((name, rest)) = inside.split_once(':').filter(is_meant) else {
                has_lookalike = true;
                continue;
            };
            let found = self.look_up(name, rest).map_err(|problem| {
                let reference = match is_free_text && !self.is_declared(name) {
                    true => format!("${{{name}:...}}"),
                    false => format!("${{{inside}}}"),
                };
                format!("{key}: {} cannot be resolved: {problem}", quoted(&reference))
            })?;
            text.extend([&value[copied..place.start], &found]);
            copied = place.end;
        }
        if has_lookalike {
            warnings.push(format!(
                "{key} has a ${{...}} that names no provider of config.providers, and that is \
                 taken as it is written"
            ));
        }
        Ok((copied > 0).then(|| (text + &value[copied..]).trim().to_owned()))
    }

    fn is_declared(&self, name: &str) -> bool {
        let names = self.declarations.get("config.providers");
        names.is_some_and(|names| names.split(',').any(|declared| declared.trim() == name))
    }

    fn look_up(&mut self, provider_name: &str, rest: &str) -> Result<String, String> {
        self.references_left = self
            .references_left
            .checked_sub(1)
            .ok_or_else(|| format!("settings may have at most {REFERENCES_MAX} references"))?;
        let provider = self.provider(provider_name)?;
        let (path, name) = rest.split_once(':').unwrap_or(("", rest));
        match (provider, path) {
            (Provider::Environment, "") => {}
            (Provider::Environment, _) => {
                return Err("this provider takes ${NAME:VARIABLE}, with no default".into());
            }
            (Provider::File, "") => return Err("this provider takes ${NAME:FILE:KEY}".into()),
            (_, "") => return Err("this provider takes ${NAME:DIRECTORY:FILE}".into()),
            _ => {}
        }
        // A limit that is misspelt would be no limit.
        let key = format!("{PROVIDER_KEYS}{provider_name}.param.{}", provider.parameter());
        let own = format!("{PROVIDER_KEYS}{provider_name}.");
        let is_slip = |typed: &&&str| typed.starts_with(&own) && is_slip_for(typed, &key, 2);
        if let Some(typed) = self.declarations.keys().find(is_slip) {
            return Err(format!(
                "unknown setting {}; did you mean {}?",
                quoted(typed),
                quoted(&key)
            ));
        }
        let allowed = self.declarations.get(&*key).copied();
        (self.resolve)(&Reference { provider, path, name, allowed })
    }

    fn provider(&self, name: &str) -> Result<Provider, String> {
        let class = self.declarations.get(&*format!("{PROVIDER_KEYS}{name}.class"));
        let Some(class) = class.filter(|_| self.is_declared(name)) else {
            let is_plain = name.len() < 64 && name.chars().all(char::is_alphanumeric);
            let name = if is_plain && !name.is_empty() { name } else { "NAME" };
            let class = Provider::usually_named(name).unwrap_or(Provider::Environment).class();
            return Err(format!(
                "its provider is not declared; give the value itself, or list {name} in \
                 config.providers and give a class, as in {PROVIDER_KEYS}{name}.class={PACKAGE}{class}"
            ));
        };
        Provider::of_class(class).ok_or_else(|| {
            format!(
                "kuring cannot run the Java class {}; put the value in a variable or a file, and use \
                 {PACKAGE}EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider",
                quoted(class)
            )
        })
    }
}

pub(super) fn has_reference(value: &str) -> bool {
    braces(value).any(|(_, inside)| inside.contains(':'))
}

/// Each `${...}` of a value: where it is, and what is inside.
fn braces(value: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + value[end..].find("${")?;
        end = start + value[start..].find('}')? + 1;
        Some((start..end, &value[start + 2..end - 1]))
    })
}
