//! JAAS, Java's format for logins. `sasl.jaas.config` has one login module, `MODULE FLAG KEY=VALUE
//! ... ;`. A file has sections of them, `NAME { MODULES };`.
//!
//! No error shows any of the text. With one quote out of place, any part of it may be a password.

use std::fmt;

const FORM: &str = "expected MODULE required KEY=\"VALUE\" ...; with the closing semicolon. In a \
                    file, end every line but the last with a backslash";
const FILE_FORM: &str = "expected KafkaClient { MODULE required KEY=\"VALUE\" ...; }; with both \
                         semicolons, and comments as in Java";
const CLIENT_SECTION: &str = "KafkaClient";

#[derive(Debug, PartialEq, Eq)]
enum Token {
    Text(String),
    Equals,
    End,
    Open,
    Close,
}

/// A token, and the number of its line.
type Placed = (usize, Token);
/// The number of a line, and what is wrong there.
type Problem = (usize, &'static str);

/// A Java class that holds credentials, and the options that it is given.
#[derive(Clone, PartialEq, Eq)]
pub struct LoginModule {
    /// The class's full name.
    pub class: String,
    options: Vec<(String, String)>,
}

impl LoginModule {
    /// Whether its class has this simple name. The package may differ, as it does in shaded jars.
    pub fn is(&self, name: &str) -> bool {
        simple_name(&self.class) == name
    }

    /// The value of an option. Of two, the later wins.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options().filter(|(given, _)| *given == key).last().map(|(_, value)| value)
    }

    /// Every option, in the order given.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl fmt::Debug for LoginModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoginModule").finish_non_exhaustive()
    }
}

/// A Java class's name without its package.
pub(super) fn simple_name(class: &str) -> &str {
    class.rsplit_once('.').map_or(class, |(_, name)| name)
}

/// The one login module of `sasl.jaas.config`.
pub(super) fn parse(text: &str) -> Result<LoginModule, &'static str> {
    let tokens = tokens(text, false).map_err(|(_, problem)| problem)?;
    let mut rest = &tokens[..];
    let module = take_module(&mut rest, FORM, &|value| Ok(value.to_owned()));
    match (module, rest) {
        (Ok(module), []) => Ok(module),
        _ => Err(FORM),
    }
}

/// The login modules of a file's section `KafkaClient`, if it has one, or a line's number and what
/// is wrong there. `property` gives the value of a `${name}`.
pub fn client_modules(
    text: &str,
    property: impl Fn(&str) -> Option<String>,
) -> Result<Option<Vec<LoginModule>>, (usize, &'static str)> {
    let tokens = tokens(&text.replace("\r\n", "\n").replace('\r', "\n"), true)?;
    let last_line = tokens.last().map_or(1, |(line, _)| *line);
    let (mut rest, mut found) = (&tokens[..], None);
    while let [(line, _), ..] = rest {
        let [(_, Token::Text(name)), (_, Token::Open), body @ ..] = rest else {
            return Err((*line, FILE_FORM));
        };
        // Other sections are for other programs, whose properties need not be set here.
        let is_ours = name == CLIENT_SECTION;
        let value = |text: &str| if is_ours { expand(text, &property) } else { Ok(String::new()) };
        let mut modules = Vec::new();
        rest = body;
        rest = loop {
            match rest {
                [(_, Token::Close), (_, Token::End), after @ ..]
                | [(_, Token::Close), after @ ..] => break after,
                [] => return Err((last_line, FILE_FORM)),
                _ => modules.push(take_module(&mut rest, FILE_FORM, &value)?),
            }
        };
        if is_ours && found.replace(modules).is_some() {
            return Err((*line, "this is a second section KafkaClient; remove one"));
        }
    }
    Ok(found.filter(|modules| !modules.is_empty()))
}

/// Takes a module off the front of `tokens`, and passes its options' values through `value`.
fn take_module(
    tokens: &mut &[Placed],
    form: &'static str,
    value: &dyn Fn(&str) -> Result<String, &'static str>,
) -> Result<LoginModule, Problem> {
    const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
    let mut line = tokens.first().map_or(1, |(line, _)| *line);
    let [(_, Token::Text(class)), (_, Token::Text(flag)), rest @ ..] = *tokens else {
        return Err((line, form));
    };
    if !FLAGS.iter().any(|known| flag.eq_ignore_ascii_case(known)) {
        return Err((line, form));
    }
    let (mut rest, mut options) = (rest, Vec::new());
    loop {
        line = rest.first().map_or(line, |(line, _)| *line);
        match rest {
            [(_, Token::Text(key)), (_, Token::Equals), (_, Token::Text(text)), after @ ..] => {
                options.push((key.clone(), value(text).map_err(|problem| (line, problem))?));
                rest = after;
            }
            [(_, Token::End), after @ ..] => {
                *tokens = after;
                return Ok(LoginModule { class: class.clone(), options });
            }
            _ => return Err((line, form)),
        }
    }
}

/// Replaces each `${name}`. As in Java, `${{text}}` and a `${` that is not closed stay as they are.
fn expand(
    mut text: &str,
    property: impl Fn(&str) -> Option<String>,
) -> Result<String, &'static str> {
    const LEN_MAX: usize = 1 << 20;
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let is_literal = after.starts_with('{');
        let Some((name, rest)) = after.split_once(if is_literal { "}}" } else { "}" }) else {
            break;
        };
        expanded += before;
        expanded += &match name {
            _ if is_literal => format!("${{{name}}}}}"),
            "/" => "/".to_owned(),
            _ => property(name).ok_or(
                "a ${...} names a system property that is not set; write its value there, or give \
                 -DNAME=VALUE in the command's KAFKA_OPTS or to Builder::java_options",
            )?,
        };
        if expanded.len() > LEN_MAX {
            return Err("a value expands to more than 1 MiB");
        }
        text = rest;
    }
    Ok(expanded + text)
}

fn tokens(mut text: &str, is_file: bool) -> Result<Vec<Placed>, Problem> {
    const UNCLOSED: &str = "a quote or a comment is not closed";
    let (mut tokens, mut line) = (Vec::new(), 1);
    while let Some(first) = text.chars().next() {
        let mut characters = text[first.len_utf8()..].chars();
        // Java has no comments with `#`, but people write them as in their properties files.
        let begins_line = tokens.last().is_none_or(|(last, _)| *last < line);
        let token = match first {
            _ if first.is_whitespace() => None,
            '/' if text.starts_with("/*") => {
                characters = text[2..].split_once("*/").ok_or((line, UNCLOSED))?.1.chars();
                None
            }
            '/' | '#' if text.starts_with("//") || first == '#' && is_file && begins_line => {
                characters = text.split_once('\n').map_or("", |(_, rest)| rest).chars();
                None
            }
            '=' => Some(Token::Equals),
            ';' => Some(Token::End),
            '{' if is_file => Some(Token::Open),
            '}' if is_file => Some(Token::Close),
            '"' | '\'' => {
                Some(Token::Text(unquote(&mut characters, first, is_file).ok_or((line, UNCLOSED))?))
            }
            _ => {
                let ends_word = |(at, next): &(usize, char)| {
                    let is_comment = || ["//", "/*"].iter().any(|it| text[*at..].starts_with(it));
                    next.is_whitespace()
                        || "=;\"'".contains(*next)
                        || is_file && ("{}".contains(*next) || is_comment())
                };
                let end = text.char_indices().find(ends_word).map_or(text.len(), |(at, _)| at);
                characters = text[end..].chars();
                Some(Token::Text(text[..end].to_owned()))
            }
        };
        tokens.extend(token.map(|token| (line, token)));
        let rest = characters.as_str();
        line += text[..text.len() - rest.len()].matches('\n').count();
        text = rest;
    }
    Ok(tokens)
}

/// As in Java, a backslash before a character that starts no escape is dropped, and in a file the
/// end of a line closes a quote.
fn unquote(characters: &mut std::str::Chars<'_>, quote: char, is_file: bool) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match characters.next()? {
            '\\' => match characters.next()? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => octal(first, characters),
                other => other,
            },
            end if end == quote || (is_file && end == '\n') => return Some(text),
            other => other,
        });
    }
}

fn octal(first: char, characters: &mut std::str::Chars<'_>) -> char {
    let mut code = first as u8 - b'0';
    for _ in 0..if first <= '3' { 2 } else { 1 } {
        let Some(digit) = characters.clone().next().and_then(|next| next.to_digit(8)) else {
            break;
        };
        characters.next();
        code = code * 8 + digit as u8;
    }
    code.into()
}
