//! Kerberos, for `sasl.mechanism=GSSAPI`. Beside another mechanism these keys have no effect.

use super::DefaultValue::Described;
use super::Setting;
use crate::config::parse::{if_given, millis, secret};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "sasl.kerberos.service.name",
        default: Described("`kafka`"),
        apply: |c, v| if_given(v).map(|name| c.security.sasl.kerberos.service_name = name),
        help: "The first part of the brokers' principals. `serviceName` in `sasl.jaas.config` \
               gives it too. GSSAPI needs the cargo feature `kerberos`.",
    },
    Setting {
        key: "sasl.kerberos.keytab",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|path| c.security.sasl.kerberos.keytab = path),
        help: "librdkafka's: the keytab to get tickets with. Without it or a `Krb5LoginModule`, \
               they come from the user's ticket cache.",
    },
    Setting {
        key: "sasl.kerberos.principal",
        default: Described("`kafkaclient`"),
        apply: |c, v| if_given(v).map(|name| c.security.sasl.kerberos.principal = name),
        help: "librdkafka's: whose key to take from that keytab.",
    },
    Setting {
        key: "sasl.kerberos.kinit.cmd",
        default: Described("none"),
        apply: |c, v| secret(v).map(|command| c.security.sasl.kerberos.kinit_command = command),
        help: "librdkafka's: a shell command that is run whenever a ticket is needed, with \
               `KRB5CCNAME` set to a private cache. Its default and Java's path to `kinit` are \
               not run, since kuring gets and renews tickets itself.",
    },
    Setting {
        key: "sasl.kerberos.min.time.before.relogin",
        default: Described("60000"),
        apply: |c, v| {
            optional(v, |v| millis(v, 0)).map(|time| c.security.sasl.kerberos.relogin_min = time)
        },
        help: "A ticket is kept for at least this many milliseconds, if it lasts longer. Without a \
               `Krb5LoginModule`, 0 leaves only the user's ticket cache, as in librdkafka.",
    },
    Setting {
        key: "sasl.kerberos.ticket.renew.window.factor",
        default: Described("0.8"),
        apply: |c, v| {
            optional(v, percent).map(|share| c.security.sasl.kerberos.window_percent = share)
        },
        help: "The share of a ticket's remaining time after which it is renewed.",
    },
    Setting {
        key: "sasl.kerberos.ticket.renew.jitter",
        default: Described("0.05"),
        apply: |c, v| {
            optional(v, percent).map(|share| c.security.sasl.kerberos.jitter_percent = share)
        },
        help: "The largest share that is added to that at random.",
    },
];

fn optional<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

/// Java takes any number as a share.
fn percent(text: &str) -> Result<u8, String> {
    let share = text.parse::<f64>().ok().filter(|share| share.is_finite());
    let share = share.ok_or("expected a number from 0 to 1, such as 0.8")?;
    Ok((share.clamp(0.0, 1.0) * 100.0).round() as u8)
}
