//! Building and validating the path from a server's certificate to a trusted one.

use std::ffi::{c_int, c_ulong};
use std::fmt;

use aws_lc_sys as sys;

use super::{Certificate, Error, Owned, RevocationList, check, items, text};

/// The slot of a validation's context that aws-lc leaves to its caller.
const CALLERS_SLOT: c_int = 0;

/// A path, and all that is wrong with it. It is valid if it has no faults.
pub(crate) struct Path {
    /// The server's certificate, and then each one's issuer.
    pub(crate) chain: Vec<Certificate>,
    /// Each fault, with the index in `chain` of the certificate that has it.
    pub(crate) faults: Vec<(Fault, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Untrusted,
    BadSignature,
    Expired,
    NotYetValid,
    NotAnAuthority,
    WrongPurpose,
    TooLong,
    UnknownCriticalExtension,
    Revoked,
    /// No revocation list of its issuer is at hand, current and well signed.
    RevocationUnknown,
    Other(Code),
}

/// One of aws-lc's `X509_V_ERR` numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(c_int);

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: every number gives a static C string.
        f.write_str(&unsafe { text(sys::X509_verify_cert_error_string(self.0.into())) })
    }
}

impl Path {
    /// Any of `trusted` may end the path. If there are `revocations`, the server's own certificate
    /// is looked up in them.
    pub(crate) fn validate(
        server: &Certificate,
        issuers: &[Certificate],
        trusted: &[Certificate],
        revocations: &[RevocationList],
        unix_seconds: i64,
    ) -> Result<Self, Error> {
        let issuer_stack = stack(issuers.iter().map(Certificate::get))?;
        let trusted_stack = stack(trusted.iter().map(Certificate::get))?;
        let revocation_stack = stack(revocations.iter().map(|list| list.0.get()))?;
        let mut flags = sys::X509_V_FLAG_PARTIAL_CHAIN | sys::X509_V_FLAG_TRUSTED_FIRST;
        if !revocations.is_empty() {
            flags |= sys::X509_V_FLAG_CRL_CHECK;
        }
        let mut faults: Vec<(Fault, usize)> = Vec::new();

        // SAFETY: rules 1 and 2. The context keeps pointers to the store, the stacks, their items
        // and `faults`, and is dropped before any of them. Only `note_fault` touches `faults` while
        // `X509_verify_cert` runs. The chain's pointers are only compared afterwards.
        let (last_fault, chain) = unsafe {
            let store = Owned::new(sys::X509_STORE_new(), sys::X509_STORE_free)?;
            let owned = Owned::new(sys::X509_STORE_CTX_new(), sys::X509_STORE_CTX_free)?;
            let (context, issuers) = (owned.get(), issuer_stack.get().cast());
            check(sys::X509_STORE_CTX_init(context, store.get(), server.get(), issuers))?;
            sys::X509_STORE_CTX_set0_trusted_stack(context, trusted_stack.get().cast());
            sys::X509_STORE_CTX_set0_crls(context, revocation_stack.get().cast());
            sys::X509_STORE_CTX_set_flags(context, flags as c_ulong);
            sys::X509_STORE_CTX_set_time_posix(context, 0, unix_seconds);
            check(sys::X509_STORE_CTX_set_purpose(context, sys::X509_PURPOSE_SSL_SERVER))?;
            check(sys::X509_STORE_CTX_set_ex_data(
                context,
                CALLERS_SLOT,
                (&raw mut faults).cast(),
            ))?;
            sys::X509_STORE_CTX_set_verify_cb(context, Some(note_fault));
            let has_stopped = check(sys::X509_verify_cert(context)).is_err();
            sys::ERR_clear_error();
            let last_fault = has_stopped.then(|| Code(sys::X509_STORE_CTX_get_error(context)));
            (last_fault, items::<sys::X509>(sys::X509_STORE_CTX_get0_chain(context).cast()))
        };
        // Whatever stopped the validation has left checks undone, so it is never a named fault
        // that a caller might excuse.
        faults.extend(last_fault.map(|code| (Fault::Other(code), 0)));

        let known = || [server].into_iter().chain(issuers).chain(trusted);
        let find = |pointer| known().find(|certificate| certificate.get() == pointer).cloned();
        let chain = chain.into_iter().map(find).collect::<Option<_>>();
        let chain: Vec<Certificate> =
            chain.ok_or_else(|| Error("a certificate that it was not given".into()))?;
        // aws-lc passes over the limit of a certificate that is its own issuer, such as a root.
        let mut authorities = 0;
        for (at, issuer) in chain.iter().enumerate().skip(1) {
            if !issuer.names_as_issuer(issuer) {
                authorities += 1;
            } else if issuer.path_len_max().is_some_and(|most| authorities > most) {
                faults.push((Fault::TooLong, at));
            }
        }
        Ok(Self { chain, faults })
    }
}

/// A stack that borrows its items.
fn stack<T>(items: impl Iterator<Item = *mut T>) -> Result<Owned<sys::OPENSSL_STACK>, Error> {
    // SAFETY: the stack is new, and `OPENSSL_sk_free` frees it but not its items.
    let stack = unsafe { Owned::new(sys::OPENSSL_sk_new_null(), sys::OPENSSL_sk_free) }?;
    for item in items {
        // SAFETY: rule 1. The item is stored and not read.
        if unsafe { sys::OPENSSL_sk_push(stack.get(), item.cast()) } == 0 {
            return Err(Error::take());
        }
    }
    Ok(stack)
}

/// Records a fault, and has the validation go on.
///
/// # Safety
/// `context` is that of a running [`Path::validate`].
unsafe extern "C" fn note_fault(is_fine: c_int, context: *mut sys::X509_STORE_CTX) -> c_int {
    if is_fine != 1 {
        // SAFETY: the caller's promise, by which the slot points to the list of faults.
        unsafe {
            let fault = fault_of(sys::X509_STORE_CTX_get_error(context));
            let depth = usize::try_from(sys::X509_STORE_CTX_get_error_depth(context)).unwrap_or(0);
            let faults = sys::X509_STORE_CTX_get_ex_data(context, CALLERS_SLOT);
            (*faults.cast::<Vec<(Fault, usize)>>()).push((fault, depth));
        }
    }
    1
}

fn fault_of(code: c_int) -> Fault {
    match code {
        sys::X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT
        | sys::X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY
        | sys::X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE
        | sys::X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT
        | sys::X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN
        | sys::X509_V_ERR_CERT_REJECTED => Fault::Untrusted,
        sys::X509_V_ERR_CERT_SIGNATURE_FAILURE => Fault::BadSignature,
        sys::X509_V_ERR_CERT_HAS_EXPIRED => Fault::Expired,
        sys::X509_V_ERR_CERT_NOT_YET_VALID => Fault::NotYetValid,
        sys::X509_V_ERR_INVALID_CA => Fault::NotAnAuthority,
        sys::X509_V_ERR_INVALID_PURPOSE => Fault::WrongPurpose,
        sys::X509_V_ERR_PATH_LENGTH_EXCEEDED => Fault::TooLong,
        sys::X509_V_ERR_UNHANDLED_CRITICAL_EXTENSION => Fault::UnknownCriticalExtension,
        sys::X509_V_ERR_CERT_REVOKED => Fault::Revoked,
        sys::X509_V_ERR_UNABLE_TO_GET_CRL
        | sys::X509_V_ERR_UNABLE_TO_GET_CRL_ISSUER
        | sys::X509_V_ERR_CRL_HAS_EXPIRED
        | sys::X509_V_ERR_CRL_NOT_YET_VALID
        | sys::X509_V_ERR_CRL_SIGNATURE_FAILURE => Fault::RevocationUnknown,
        _ => Fault::Other(Code(code)),
    }
}
