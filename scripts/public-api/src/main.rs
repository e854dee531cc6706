//! Prints the public items in rustdoc's JSON for a crate, one a line.
//!
//! That JSON has only the name of an item that `kuring` re-exports from `kuring-core`. Given that
//! crate's JSON too, this adds the item's variants, fields, methods and traits.

use std::collections::HashSet;
use std::error::Error;

use public_api::tokens::Token;
use public_api::{Builder, PublicItem};

/// Auto traits that stable Rust cannot name.
const UNSTABLE_TRAITS: [&str; 2] = ["marker::Freeze for", "marker::UnsafeUnpin for"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args().skip(1);
    let facade =
        read(&paths.next().ok_or("usage: list-public-api CRATE.json [kuring_core.json]")?)?;
    let inner = paths.next().map(|path| read(&path)).transpose()?.unwrap_or_default();

    let (mut lines, mut exported) = (Vec::new(), HashSet::new());
    for item in &facade {
        let line = item.to_string();
        match line.strip_prefix("pub use kuring::") {
            Some(name) => {
                let root = definition(&inner, name)?;
                let members = family(&inner, root).map(ToString::to_string);
                match root.to_string().strip_prefix("pub mod ") {
                    Some(path) => {
                        lines.extend(members.map(|it| it.replace(path, &format!("kuring::{name}"))))
                    }
                    None => lines.extend(members),
                }
                exported.insert(name.to_owned());
            }
            None => lines.push(line),
        }
    }
    // An implementation is listed under both its trait and its type.
    let mut printed = HashSet::new();
    for line in lines.iter().map(|line| rename(line, &exported)) {
        if !UNSTABLE_TRAITS.iter().any(|name| line.contains(name)) && printed.insert(line.clone()) {
            println!("{line}");
        }
    }
    Ok(())
}

fn read(path: &str) -> Result<Vec<PublicItem>, String> {
    let api = Builder::from_rustdoc_json(path).omit_blanket_impls(true).build();
    Ok(api.map_err(|error| format!("{path}: {error}"))?.into_items().collect())
}

/// The one type, trait or module that has this name.
fn definition<'a>(items: &'a [PublicItem], name: &str) -> Result<&'a PublicItem, String> {
    let defines_it = |item: &&PublicItem| {
        let mut tokens = item.tokens().skip_while(|token| !matches!(token, Token::Kind(_)));
        let defined = match tokens.next().map(Token::text) {
            Some("struct" | "enum" | "trait") => tokens.find(|it| matches!(it, Token::Type(_))),
            Some("mod") => tokens.last(),
            _ => None,
        };
        defined.map(Token::text) == Some(name)
    };
    match items.iter().filter(defines_it).collect::<Vec<_>>()[..] {
        [item] => Ok(item),
        _ => Err(format!("kuring-core must have exactly one public item named {name}")),
    }
}

/// `root` and all that is under it. A listing has each item after its parent.
fn family<'a>(items: &'a [PublicItem], root: &PublicItem) -> impl Iterator<Item = &'a PublicItem> {
    let (root, mut members) = (root.id(), HashSet::new());
    items.iter().filter(move |item| {
        let belongs = item.id() == root || item.parent_id().is_some_and(|id| members.contains(&id));
        if belongs {
            members.insert(item.id());
        }
        belongs
    })
}

/// Gives each re-exported item the path that users know, so that any other inner path stands out.
/// Users cannot name such an item, so it is shown under its own module, whichever layer that is in.
fn rename(line: &str, exported: &HashSet<String>) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut pieces = line.split("kuring_core::");
    let mut renamed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let from_type = piece.trim_start_matches(|c: char| c.is_lowercase() || "_:".contains(c));
        renamed += &match from_type.split(|c| !is_in_name(c)).next() {
            Some(name) if exported.contains(name) => format!("kuring::{from_type}"),
            _ => {
                let modules = piece[..piece.len() - from_type.len()].trim_end_matches(':');
                format!("kuring_core::{}::{from_type}", modules.rsplit(':').next().unwrap_or(""))
            }
        };
    }
    renamed
}
