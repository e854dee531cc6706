//! The calls to MIT Kerberos that the `libgssapi` crate lacks: those that fill a ticket cache in
//! memory, and the one that makes a GSSAPI credential from it.
//!
//! The `unsafe` blocks rely on these rules:
//! 1. A `Context` is a live `krb5_context`. It is not `Send`, so only one thread uses it.
//! 2. A `Handle` is a live object of its context, which it borrows. It is released once, on drop.
//! 3. Each declaration matches `krb5.h`, with `void *` for every opaque type. No function keeps a
//!    string that it is given.
#![expect(unsafe_code, reason = "calls to a C library")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use kuring_core::base::text::quoted;
use libgssapi::credential::Cred;
use libgssapi::error::{Error as GssError, MajorFlags};
use libgssapi::oid::GSS_MECH_KRB5;
use libgssapi_sys::{
    GSS_C_INITIATE, gss_OID_desc, gss_OID_set_desc, gss_acquire_cred_from,
    gss_key_value_element_desc, gss_key_value_set_desc,
};

type Raw = *mut c_void;
/// 0 is success.
type Code = i32;

/// Room for a `krb5_creds`, which has 120 bytes on 64-bit systems. Only the library reads it.
#[repr(C)]
struct Creds([u64; 32]);

#[link(name = "krb5")]
unsafe extern "C" {
    fn krb5_init_context(context: *mut Raw) -> Code;
    fn krb5_free_context(context: Raw);
    fn krb5_get_error_message(context: Raw, code: Code) -> *const c_char;
    fn krb5_free_error_message(context: Raw, message: *const c_char);

    fn krb5_parse_name(context: Raw, name: *const c_char, principal: *mut Raw) -> Code;
    fn krb5_principal_compare(context: Raw, one: Raw, other: Raw) -> u32;
    fn krb5_free_principal(context: Raw, principal: Raw);

    fn krb5_kt_default(context: Raw, keytab: *mut Raw) -> Code;
    fn krb5_kt_resolve(context: Raw, name: *const c_char, keytab: *mut Raw) -> Code;
    fn krb5_kt_close(context: Raw, keytab: Raw) -> Code;

    fn krb5_cc_default(context: Raw, cache: *mut Raw) -> Code;
    fn krb5_cc_resolve(context: Raw, name: *const c_char, cache: *mut Raw) -> Code;
    fn krb5_cc_get_principal(context: Raw, cache: Raw, principal: *mut Raw) -> Code;
    fn krb5_cc_initialize(context: Raw, cache: Raw, principal: Raw) -> Code;
    fn krb5_cc_copy_creds(context: Raw, from: Raw, to: Raw) -> Code;
    fn krb5_cc_store_cred(context: Raw, cache: Raw, creds: *mut Creds) -> Code;
    fn krb5_cc_close(context: Raw, cache: Raw) -> Code;
    fn krb5_cc_destroy(context: Raw, cache: Raw) -> Code;

    fn krb5_get_init_creds_keytab(
        context: Raw,
        creds: *mut Creds,
        principal: Raw,
        keytab: Raw,
        start_time: i32,
        service: *const c_char,
        options: Raw,
    ) -> Code;
    fn krb5_get_renewed_creds(
        context: Raw,
        creds: *mut Creds,
        principal: Raw,
        cache: Raw,
        service: *const c_char,
    ) -> Code;
    fn krb5_free_cred_contents(context: Raw, creds: *mut Creds);
}

/// A ticket cache in this process's memory, which is destroyed on drop.
pub(super) struct PrivateCache {
    name: CString,
}

impl PrivateCache {
    /// The name is random because another copy of kuring in the process shares the C library.
    pub(super) fn new() -> Self {
        let name = format!("MEMORY:kuring-{:x}", fastrand::u128(..));
        Self { name: CString::new(name).unwrap_or_default() }
    }

    /// Asks the KDC for a TGT, as `kinit -k` does.
    pub(super) fn from_keytab(keytab: Option<&str>, principal: &str) -> Result<Self, String> {
        let context = Context::new()?;
        let (principal, keytab) = (context.principal(principal)?, context.keytab(keytab)?);
        // SAFETY: rules 1 to 3. The service and the options may be null.
        let get = |creds| unsafe {
            let (principal, keytab) = (principal.raw, keytab.raw);
            krb5_get_init_creds_keytab(context.0, creds, principal, keytab, 0, null(), null_mut())
        };
        Self::with_tgt(&context, &principal, get)
    }

    /// Asks the KDC to extend this cache's TGT, as `kinit -R` does.
    pub(super) fn renewed(&self) -> Result<Self, String> {
        let context = Context::new()?;
        let cache = context.cache(Some(&self.name))?;
        let owner = context.owner_of(&cache)?;
        // SAFETY: rules 1 to 3. The service may be null.
        let get = |creds| unsafe {
            krb5_get_renewed_creds(context.0, creds, owner.raw, cache.raw, null())
        };
        Self::with_tgt(&context, &owner, get)
    }

    /// Copies the named or the default cache, which must be `principal`'s if that is given.
    pub(super) fn copy_of(name: Option<&str>, principal: Option<&str>) -> Result<Self, String> {
        let context = Context::new()?;
        let original = context.cache(name.map(c_string).transpose()?.as_deref())?;
        let owner = context.owner_of(&original)?;
        if let Some(name) = principal {
            let wanted = context.principal(name)?;
            // SAFETY: rules 1 to 3.
            if unsafe { krb5_principal_compare(context.0, owner.raw, wanted.raw) } == 0 {
                return Err(format!("it has another principal's tickets, not {}'s", quoted(name)));
            }
        }
        let (copy, cache) = Self::for_owner(&context, &owner)?;
        // SAFETY: rules 1 to 3.
        context.check(unsafe { krb5_cc_copy_creds(context.0, original.raw, cache.raw) })?;
        Ok(copy)
    }

    /// A credential that reads its TGT from this cache, and keeps its service tickets there.
    pub(super) fn credential(&self) -> Result<Cred, String> {
        let mut cache =
            gss_key_value_element_desc { key: c"ccache".as_ptr(), value: self.name.as_ptr() };
        let store = gss_key_value_set_desc { count: 1, elements: &raw mut cache };
        let oid: &[u8] = &GSS_MECH_KRB5;
        let mut kerberos =
            gss_OID_desc { length: oid.len() as u32, elements: oid.as_ptr().cast_mut().cast() };
        let mut mechanisms = gss_OID_set_desc { count: 1, elements: &raw mut kerberos };
        let (mut minor, mut credential) = (0, null_mut());
        // SAFETY: `store` and `mechanisms` each point at one element, all of which outlives the
        // call and is only read. The name and the last two outputs may be null.
        let major = unsafe {
            gss_acquire_cred_from(
                &mut minor,
                null_mut(),
                u32::MAX,
                &mut mechanisms,
                GSS_C_INITIATE as i32,
                &store,
                &mut credential,
                null_mut(),
                null_mut(),
            )
        };
        if major != 0 {
            return Err(described(GssError { major: MajorFlags::from_bits_retain(major), minor }));
        }
        // SAFETY: the call has just made this credential, and nothing else owns it.
        Ok(unsafe { Cred::from_c(credential) })
    }

    /// `get` must fill in the `krb5_creds` if it succeeds.
    fn with_tgt(
        context: &Context,
        owner: &Handle<'_>,
        get: impl FnOnce(*mut Creds) -> Code,
    ) -> Result<Self, String> {
        let (private, cache) = Self::for_owner(context, owner)?;
        let mut creds = Creds([0; 32]);
        context.check(get(&raw mut creds))?;
        // SAFETY: rules 1 to 3. `get` has filled `creds` in, and the cache stores a copy.
        let code = unsafe {
            let code = krb5_cc_store_cred(context.0, cache.raw, &raw mut creds);
            krb5_free_cred_contents(context.0, &raw mut creds);
            code
        };
        context.check(code).map(|()| private)
    }

    fn for_owner<'a>(
        context: &'a Context,
        owner: &Handle<'_>,
    ) -> Result<(Self, Handle<'a>), String> {
        let private = Self::new();
        let cache = context.cache(Some(&private.name))?;
        // SAFETY: rules 1 to 3.
        context.check(unsafe { krb5_cc_initialize(context.0, cache.raw, owner.raw) })?;
        Ok((private, cache))
    }
}

impl Drop for PrivateCache {
    fn drop(&mut self) {
        let Ok(context) = Context::new() else { return };
        if let Ok(mut cache) = context.cache(Some(&self.name)) {
            cache.release = Release::Destroy;
        }
    }
}

struct Context(Raw);

struct Handle<'a> {
    context: &'a Context,
    raw: Raw,
    release: Release,
}

/// What a handle is, and so how it is released.
#[derive(Clone, Copy)]
enum Release {
    Principal,
    Keytab,
    Cache,
    /// A cache whose tickets go with it.
    Destroy,
}

impl Context {
    /// Reads `krb5.conf`.
    fn new() -> Result<Self, String> {
        let mut raw = null_mut();
        // SAFETY: rule 3.
        match unsafe { krb5_init_context(&mut raw) } {
            0 => Ok(Self(raw)),
            code => Err(format!("krb5.conf cannot be used: {}", message(None, code))),
        }
    }

    fn principal(&self, name: &str) -> Result<Handle<'_>, String> {
        let name = c_string(name)?;
        // SAFETY: rules 1 and 3.
        self.open(Release::Principal, |out| unsafe { krb5_parse_name(self.0, name.as_ptr(), out) })
    }

    fn owner_of(&self, cache: &Handle<'_>) -> Result<Handle<'_>, String> {
        // SAFETY: rules 1 to 3.
        self.open(Release::Principal, |out| unsafe {
            krb5_cc_get_principal(self.0, cache.raw, out)
        })
    }

    fn keytab(&self, name: Option<&str>) -> Result<Handle<'_>, String> {
        let name = name.map(c_string).transpose()?;
        // SAFETY: rules 1 and 3.
        self.open(Release::Keytab, |out| unsafe {
            match &name {
                Some(name) => krb5_kt_resolve(self.0, name.as_ptr(), out),
                None => krb5_kt_default(self.0, out),
            }
        })
    }

    fn cache(&self, name: Option<&CStr>) -> Result<Handle<'_>, String> {
        // SAFETY: rules 1 and 3.
        self.open(Release::Cache, |out| unsafe {
            match name {
                Some(name) => krb5_cc_resolve(self.0, name.as_ptr(), out),
                None => krb5_cc_default(self.0, out),
            }
        })
    }

    /// `make` must store an object of the kind that `release` says if it succeeds.
    fn open(
        &self,
        release: Release,
        make: impl FnOnce(*mut Raw) -> Code,
    ) -> Result<Handle<'_>, String> {
        let mut raw = null_mut();
        self.check(make(&raw mut raw))?;
        Ok(Handle { context: self, raw, release })
    }

    fn check(&self, code: Code) -> Result<(), String> {
        if code == 0 { Ok(()) } else { Err(message(Some(self), code)) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: rules 1 and 2: no handle outlives it.
        unsafe { krb5_free_context(self.0) };
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        let (context, raw) = (self.context.0, self.raw);
        // SAFETY: rules 1 to 3. Destroying a cache closes it too.
        unsafe {
            match self.release {
                Release::Principal => krb5_free_principal(context, raw),
                Release::Keytab => _ = krb5_kt_close(context, raw),
                Release::Cache => _ = krb5_cc_close(context, raw),
                Release::Destroy => _ = krb5_cc_destroy(context, raw),
            }
        }
    }
}

fn message(context: Option<&Context>, code: Code) -> String {
    let context = context.map_or(null_mut(), |context| context.0);
    // SAFETY: rules 1 and 3, and both calls take a null context. The message is never null, and is
    // copied before it is freed.
    unsafe {
        let message = krb5_get_error_message(context, code);
        let text = quoted(&CStr::from_ptr(message).to_string_lossy());
        krb5_free_error_message(context, message);
        text
    }
}

/// The library keeps an error's text for each thread, so call this before any other of its calls.
pub(super) fn described(error: GssError) -> String {
    let text = error.to_string();
    let detail = text.strip_prefix("Unspecified GSS failure").and_then(|rest| rest.split_once('('));
    quoted(detail.and_then(|(_, detail)| detail.strip_suffix(')')).unwrap_or(&text))
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| format!("{} has a NUL character", quoted(text)))
}
