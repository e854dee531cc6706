//! The program's own source of tokens for OAUTHBEARER.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use kuring::BearerToken;

use crate::builder::{kuring_builder, kuring_setting};
use crate::context::{Context, kuring_release};
use crate::pointers::{borrow, borrow_mut, slice, text};
use crate::status::{Problem, guard, kuring_status};

/// Where a token provider puts its answer. One thread at a time may use it, until the provider returns.
#[derive(Debug)]
pub struct kuring_bearer(Result<BearerToken, String>);

/// Gets a new token, and gives it to kuring_bearer_set, or else calls kuring_bearer_fail.
pub type kuring_token_provider =
    Option<unsafe extern "C" fn(context: *mut c_void, answer: *mut kuring_bearer)>;

/// Gives the source of tokens for sasl.mechanism=OAUTHBEARER. `release` may be NULL.
///
/// `provide` runs on a thread of its own, one call at a time, and may block. It is called at the
/// start, before a token expires, and after a broker has refused one. After a failure it is called
/// again, while the last token is used until it expires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_builder_token_provider(
    builder: *const kuring_builder,
    provide: kuring_token_provider,
    context: *mut c_void,
    release: kuring_release,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract, and the caller gave the function that frees this context.
        let (context, builder) = unsafe { (Context::new(context, release), borrow(builder)?) };
        let provide = provide.ok_or(Problem::Misuse("the token provider is NULL"))?;
        let provider = move || {
            let silence = "the token provider returned without calling kuring_bearer_set";
            let mut answer = kuring_bearer(Err(silence.into()));
            // SAFETY: the caller gave a function of this type, and the context that it expects.
            unsafe { provide(context.pointer(), &mut answer) };
            Ok(answer.0?)
        };
        builder.change(|builder| builder.token_provider(provider));
        Ok(())
    })
}

/// Answers with a token that is good for `lifetime_ms` from now, and with `count` SASL extensions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_bearer_set(
    answer: *mut kuring_bearer,
    token: *const c_char,
    lifetime_ms: u64,
    extensions: *const kuring_setting,
    count: usize,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let answer = borrow_mut(answer)?;
        let convert = || {
            let token = BearerToken::new(text(token)?, Duration::from_millis(lifetime_ms));
            slice(extensions, count)?.unwrap_or_default().iter().try_fold(
                token,
                |token, extension| {
                    Ok::<_, Problem>(token.extension(text(extension.key)?, text(extension.value)?))
                },
            )
        };
        // A provider may ignore the status, so the login's error tells of it too.
        let token = convert().inspect_err(|problem| {
            answer.0 = Err(format!("kuring_bearer_set failed: {problem}"))
        })?;
        answer.0 = Ok(token);
        Ok(())
    })
}

/// Answers that there is no token. `why` is logged, so keep secrets out of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_bearer_fail(
    answer: *mut kuring_bearer,
    why: *const c_char,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        borrow_mut(answer)?.0 = Err(text(why)?.to_owned());
        Ok(())
    })
}
