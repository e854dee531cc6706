//! The text of `sasl.jaas.config`: `MODULE FLAG KEY=VALUE ... ;`.
//!
//! No error shows any of the text. With one quote out of place, any part of it may be a password.

use std::fmt;

const FORM: &str = "expected MODULE required KEY=\"VALUE\" ...; with the closing semicolon. In a \
                    file, end every line but the last with a backslash";

#[derive(Debug, PartialEq, Eq)]
enum Token {
    Text(String),
    Equals,
    End,
}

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

/// The one login module.
pub(super) fn parse(text: &str) -> Result<LoginModule, &'static str> {
    const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
    let tokens = tokens(text).ok_or("a quote or a comment is not closed")?;
    let [Token::Text(module), Token::Text(flag), options @ .., Token::End] = &tokens[..] else {
        return Err(FORM);
    };
    if !FLAGS.iter().any(|known| flag.eq_ignore_ascii_case(known)) {
        return Err(FORM);
    }
    let option = |tokens: &[Token]| match tokens {
        [Token::Text(key), Token::Equals, Token::Text(value)] => Ok((key.clone(), value.clone())),
        _ => Err(FORM),
    };
    let options = options.chunks(3).map(option).collect::<Result<_, _>>()?;
    Ok(LoginModule { class: module.clone(), options })
}

fn tokens(mut text: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let mut characters = text.chars();
        let token = match characters.next() {
            None => return Some(tokens),
            Some('/') if text.starts_with("/*") => {
                text = text[2..].split_once("*/")?.1;
                continue;
            }
            Some('/') if text.starts_with("//") => {
                text = text.split_once('\n').map_or("", |(_, rest)| rest);
                continue;
            }
            Some('=') => Token::Equals,
            Some(';') => Token::End,
            Some(quote @ ('"' | '\'')) => Token::Text(unquote(&mut characters, quote)?),
            Some(_) => {
                let end = text.find(|c: char| c.is_whitespace() || "=;\"'".contains(c));
                let (word, rest) = text.split_at(end.unwrap_or(text.len()));
                characters = rest.chars();
                Token::Text(word.to_owned())
            }
        };
        tokens.push(token);
        text = characters.as_str();
    }
}

/// As in Java, a backslash before a character that starts no escape is dropped.
fn unquote(characters: &mut std::str::Chars<'_>, quote: char) -> Option<String> {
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
            end if end == quote => return Some(text),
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
