//! The keys and values that the user gave: which of them count, and applying those to a `Config`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::keys::{check_key, is_effective, shown, why_ignored};
use super::names::{implies_librdkafka, setting_of, unprefixed};
use super::references::{PROVIDER_KEYS, Providers, Resolve, has_reference};
use super::table::{
    self, ALIASES, ALSO_OF_BROKER, DefaultValue, LATER_NAME_WINS, ONLY_IN_JAVA, SIGNS_OF_BROKER,
    Setting, covers,
};
use super::{Config, invalid};
use crate::base::text::quoted;
use crate::types::error::Error;

const PROTOCOL: &str = "security.protocol";
const OF_TLS: table::Patterns = &["ssl.*", "enable.ssl.*"];
const OF_SASL: table::Patterns = &["sasl.*", "enable.sasl.*", "https.*"];
/// Far more than any file has that serves every tool at once.
pub const KEYS_MAX: usize = 2000;

/// The last value of each key that takes effect.
pub(super) struct Given<'a> {
    values: BTreeMap<&'a str, Value<'a>>,
    is_for_librdkafka: bool,
}

struct Value<'a> {
    /// With its references resolved.
    text: Cow<'a, str>,
    /// What a message may show, since a reference often stands for a secret.
    written: &'a str,
    place: usize,
}

impl<'a> Given<'a> {
    /// Checks every key, sets aside those that have no effect, and resolves the others' references.
    pub(super) fn new(
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
        resolve: Resolve<'a>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let settings: Vec<_> = settings.into_iter().collect();
        let mut given = Self::checked(&settings)?;
        let mut providers = Providers::new(given.take_declarations(), resolve);
        let of_broker = given.set_aside_for_broker(&settings, warnings);
        given.is_for_librdkafka = settings.iter().map(|(key, _)| key.trim()).any(|key| {
            // Java passes over librdkafka's name, and librdkafka would refuse Java's.
            let setting = setting_of(key);
            let is_overruled = setting != key && ONLY_IN_JAVA.contains(&setting);
            implies_librdkafka(key)
                && !(is_overruled && given.has_key(setting))
                && !of_broker.contains(&key)
        });
        given.set_aside_ignored(warnings);
        given.resolve(|key| key == PROTOCOL, &mut providers, warnings)?;
        given.set_aside_for_protocol(warnings)?;
        given.resolve(|key| key != PROTOCOL, &mut providers, warnings)?;
        given.set_aside_ignored(warnings);
        given.set_aside_empty();
        Ok(given)
    }

    /// Checks a key and its value, as if the other settings gave it effect.
    pub(super) fn check_alone(key: &'a str, value: &'a str) -> Result<(), Error> {
        let mut given = Self::checked(&[(key, value)])?;
        given.values.retain(|_, value| !has_reference(&value.text));
        given.set_aside_empty();
        given.over_defaults(&mut Vec::new()).map(drop)
    }

    /// Whether it takes a `security.protocol` to give the key an effect.
    pub(super) fn depends_on_protocol(key: &str) -> bool {
        is_effective(key) && (covers(OF_TLS, key) || covers(OF_SASL, key))
    }

    /// Whether this very key was given.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Whether a setting was given, by its own key or by an alias.
    pub(super) fn has(&self, setting: &str) -> bool {
        self.has_key(setting)
            || ALIASES.iter().any(|alias| alias.of == setting && self.has_key(alias.key))
    }

    /// Whether some key shows that the settings were written for librdkafka.
    pub(super) fn is_for_librdkafka(&self) -> bool {
        self.is_for_librdkafka
    }

    pub(super) fn over_defaults(&self, warnings: &mut Vec<String>) -> Result<Config, Error> {
        let apply = |config, setting| self.apply(setting, config, warnings);
        table::settings().try_fold(Config::default(), apply)
    }

    fn checked(settings: &[(&'a str, &'a str)]) -> Result<Self, Error> {
        let said = settings.iter().map(|(key, value)| (unprefixed(key.trim()), value.trim()));
        let said: Vec<_> = said.filter(|(key, value)| !is_inherited(key, value)).collect();
        let value = |(place, &(key, written)): (usize, &(&'a str, &'a str))| {
            (key, Value { text: Cow::Borrowed(written), written, place })
        };
        let values: BTreeMap<_, _> = said.iter().enumerate().map(value).collect();
        if values.len() > KEYS_MAX {
            return Err(invalid(format!("settings may have at most {KEYS_MAX} keys")));
        }
        // In the order given, so that a secret's key is refused before stray lines of the secret
        // are shown as unknown keys.
        let mut last = said.iter().enumerate().filter(|(at, (key, _))| values[key].place == *at);
        last.try_for_each(|(_, (key, value))| check_key(key, value))?;
        Ok(Self { values, is_for_librdkafka: false })
    }

    fn take_declarations(&mut self) -> BTreeMap<&'a str, &'a str> {
        let mut declarations = BTreeMap::new();
        self.values.retain(|key, value| {
            let is_declaration = *key == "config.providers" || key.starts_with(PROVIDER_KEYS);
            declarations.extend(is_declaration.then_some((*key, value.written)));
            !is_declaration
        });
        declarations
    }

    /// A broker has three keys that librdkafka also has. In a broker's file they are the broker's, as
    /// they are to Java, unless another key shows that librdkafka is meant. Returns those keys.
    fn set_aside_for_broker(
        &mut self,
        settings: &[(&str, &str)],
        warnings: &mut Vec<String>,
    ) -> &'static [&'static str] {
        let mut others = settings.iter().map(|(key, _)| key.trim());
        if !SIGNS_OF_BROKER.iter().any(|key| self.has_key(key))
            || others.any(|key| implies_librdkafka(key) && !ALSO_OF_BROKER.contains(&key))
        {
            return &[];
        }
        let removed = ALSO_OF_BROKER.iter().filter(|key| self.values.remove(*key).is_some());
        warnings.extend(removed.map(|key| is_ignored(key, "it is among a broker's settings")));
        ALSO_OF_BROKER
    }

    fn set_aside_ignored(&mut self, warnings: &mut Vec<String>) {
        self.values.retain(|key, value| {
            let why = why_ignored(key, &value.text);
            warnings.extend(why.map(|why| is_ignored(key, why)));
            why.is_none()
        });
    }

    /// Left empty, these are not given, and so cannot contradict their aliases.
    fn set_aside_empty(&mut self) {
        let keys = ["bootstrap.servers", "partitioner.class", "transactional.id"];
        self.values.retain(|key, value| !(value.text.is_empty() && keys.contains(key)));
    }

    /// As in Java and librdkafka, the keys of TLS or SASL are not looked at unless it is in use.
    fn set_aside_for_protocol(&mut self, warnings: &mut Vec<String>) -> Result<(), Error> {
        let mut protocol = table::settings().filter(|setting| setting.key == PROTOCOL);
        let apply = |config, setting| self.apply(setting, config, &mut Vec::new());
        let security = protocol.try_fold(Config::default(), apply)?.security;
        for (is_used, keys, protocols) in [
            (security.uses_tls, OF_TLS, "SSL or SASL_SSL"),
            (security.uses_sasl, OF_SASL, "SASL_SSL or SASL_PLAINTEXT"),
        ] {
            let is_unused = |key: &str| !is_used && covers(keys, key);
            let first = self.values.iter().find(|(key, it)| is_unused(key) && !it.text.is_empty());
            warnings.extend(
                first.map(|(key, _)| {
                    format!("{key} has no effect unless {PROTOCOL} is {protocols}")
                }),
            );
            self.values.retain(|key, _| !is_unused(key));
        }
        Ok(())
    }

    fn resolve(
        &mut self,
        is_due: impl Fn(&str) -> bool,
        providers: &mut Providers<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        for (key, value) in self.values.iter_mut().filter(|(key, _)| is_due(key)) {
            if let Some(text) =
                providers.substitute(key, value.written, warnings).map_err(invalid)?
            {
                // A refused key would take a further reference for one that is yet to be resolved.
                check_key(key, &text.replace('$', "?"))?;
                value.text = Cow::Owned(text);
            }
        }
        Ok(())
    }

    /// A setting's names agree if they have the same effect, however their values are spelled.
    fn apply(
        &self,
        setting: &Setting,
        before: Config,
        warnings: &mut Vec<String>,
    ) -> Result<Config, Error> {
        let applied = |key: &str, value: &Value<'_>, apply: table::Apply| {
            let mut after = before.clone();
            let written = match covers(table::SECRETS, setting.key) {
                true => key.to_owned(),
                false => format!("{key}={}", quoted(value.written)),
            };
            match apply(&mut after, &value.text) {
                Ok(()) => Ok((after, written, value.place)),
                Err(problem) => Err(invalid(format!("{written}: {}", value.hide_in(problem)))),
            }
        };
        let aliases = ALIASES.iter().filter(|alias| alias.of == setting.key);
        let mut effects = std::iter::once((setting.key, setting.apply))
            .chain(aliases.map(|alias| (alias.key, alias.apply.unwrap_or(setting.apply))))
            .filter_map(|(key, apply)| Some(applied(key, self.values.get(key)?, apply)));

        let mut winner = match (effects.next(), setting.default) {
            (Some(effect), _) => effect?,
            (None, DefaultValue::Value(written)) => {
                let default = Value { text: Cow::Borrowed(written), written, place: 0 };
                applied(setting.key, &default, setting.apply)?
            }
            (None, DefaultValue::Described(_)) => return Ok(before),
        };
        for effect in effects {
            let mut other = effect?;
            if other.0 == winner.0 {
                continue;
            }
            // Java reads only its own name, and librdkafka takes the later one.
            let tools_differ = other.2 > winner.2 && !ONLY_IN_JAVA.contains(&setting.key);
            let both = format!("{} and {} are one setting under two names", winner.1, other.1);
            if tools_differ && LATER_NAME_WINS.contains(&setting.key) {
                std::mem::swap(&mut winner, &mut other);
            } else if tools_differ {
                return Err(invalid(format!("{both}, and they disagree; remove one")));
            }
            warnings.push(format!("{both}, and {} is ignored", other.1));
        }
        Ok(winner.0)
    }
}

impl Value<'_> {
    /// `problem` without the text of a resolved reference, or any entry of it.
    fn hide_in(&self, problem: String) -> String {
        let Cow::Owned(text) = &self.text else { return problem };
        let parts = std::iter::once(&**text).chain(text.split(',').map(str::trim));
        parts.fold(problem, |problem, part| problem.replace(&quoted(part), "what it stands for"))
    }
}

/// librdkafka's value for a topic that has the producer's codec.
fn is_inherited(key: &str, value: &str) -> bool {
    value.eq_ignore_ascii_case("inherit") && setting_of(key) == "compression.type"
}

fn is_ignored(key: &str, why: &str) -> String {
    format!("the setting {} is ignored: {why}", shown(key))
}
