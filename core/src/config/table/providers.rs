//! Config providers. They are read before any setting is applied, so this is only their entry on the page.

use super::DefaultValue::Described;
use super::Setting;

pub(super) const SETTINGS: &[Setting] = &[Setting {
    key: "config.providers",
    default: Described("none"),
    apply: |_, _| Ok(()),
    help: "The names that a reference such as `${env:POD}` may use. Each needs a \
           `config.providers.NAME.class`, and may have `config.providers.NAME.param.*`; see \
           [configuration.md](configuration.md#config-providers).",
}];
