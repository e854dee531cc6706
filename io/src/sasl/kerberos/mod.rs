//! The mechanism GSSAPI (RFC 4752), on the system's MIT Kerberos.
//!
//! `settings` reads Java's or librdkafka's settings, `tickets` gets and renews the ticket-granting
//! ticket (TGT), and `krb5` has the calls to the C library. A producer keeps its tickets in a cache
//! of its own in memory, so that it changes neither the environment nor the user's ticket cache.

mod kinit;
mod krb5;
mod settings;
mod tickets;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};

use kuring_core::config::Sasl;
use kuring_core::types::error::Cause;
use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::error::Error as GssError;
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL, Oid};

use self::krb5::described;
use self::settings::Settings;
use self::tickets::{Tgt, Tickets};
use super::{BoxError, Exchange, Mechanism, Step};
use crate::sys::threads::Threads;

/// KRB5KDC_ERR_S_PRINCIPAL_UNKNOWN.
const UNKNOWN_SERVICE: u32 = -1_765_328_377_i32 as u32;
/// Kafka protects nothing with Kerberos after the login.
const NO_SECURITY_LAYER: u8 = 1;

pub(super) struct Gssapi {
    service_name: String,
    tickets: Arc<Tickets>,
    /// Dropping it ends the thread that renews the TGT.
    _renewing: Sender<()>,
}

impl Gssapi {
    pub(super) fn new(sasl: &Sasl, threads: &Threads) -> Result<Self, Cause> {
        let settings = Settings::read(sasl)?;
        let service_name = settings.service_name.clone();
        let tickets = Arc::new(Tickets::new(settings));
        let (renewing, ended) = mpsc::channel();
        let renewed = tickets.clone();
        // A TGT can be renewed only before it expires, and there may be no login for that long.
        let renew = move || {
            while ended.recv_timeout(renewed.due_in()) == Err(RecvTimeoutError::Timeout) {
                // A failure is logged, and the next login reports it.
                let _ = renewed.tgt();
            }
        };
        threads
            .spawn("kuring-kerberos", renew)
            .map_err(|error| format!("cannot start the thread that renews tickets: {error}"))?;
        Ok(Self { service_name, tickets, _renewing: renewing })
    }
}

impl Mechanism for Gssapi {
    fn name(&self) -> &str {
        "GSSAPI"
    }

    fn start(&self, host: &str, _: u16) -> Result<Box<dyn Exchange>, BoxError> {
        let tgt = self.tickets.tgt()?;
        let (service, host) = (&self.service_name, host.trim_end_matches('.').to_lowercase());
        // The library rewrites the host as krb5.conf says, which librdkafka's users rely on. Java's
        // rely on the host as it is written.
        let begun = match begin(&tgt, &format!("{service}@{host}"), GSS_NT_HOSTBASED_SERVICE) {
            Err(error) if error.minor == UNKNOWN_SERVICE => {
                let text = described(error);
                begin(&tgt, &format!("{service}/{host}"), GSS_NT_KRB5_PRINCIPAL).map_err(|_| text)
            }
            other => other.map_err(described),
        };
        let (context, first_message) = begun.map_err(|problem| {
            self.tickets.refused();
            Cause::new(format!(
                "Kerberos gave no ticket for {service}/{host}: {problem}; check \
                 sasl.kerberos.service.name, and that this host is the one in the broker's principal"
            ))
        })?;
        let (first_message, tickets) = (Some(first_message), self.tickets.clone());
        Ok(Box::new(GssapiExchange { context, first_message, tickets, _tgt: tgt }))
    }
}

/// Gets a ticket for a broker, and makes the message that presents it.
fn begin(tgt: &Tgt, broker: &str, form: Oid<'_>) -> Result<(ClientCtx, Vec<u8>), GssError> {
    let broker = Name::new(broker.as_bytes(), Some(form))?;
    let flags =
        CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG | CtxFlags::GSS_C_SEQUENCE_FLAG;
    let mut context =
        ClientCtx::new(Some(tgt.credential.clone()), broker, flags, Some(GSS_MECH_KRB5));
    let message = context.step(None, None)?.as_deref().unwrap_or_default().to_vec();
    Ok((context, message))
}

/// One login: our ticket, the broker's proof that it could read it, and then the choice of a
/// security layer.
struct GssapiExchange {
    context: ClientCtx,
    first_message: Option<Vec<u8>>,
    tickets: Arc<Tickets>,
    /// Keeps the cache that `context` reads.
    _tgt: Arc<Tgt>,
}

impl Exchange for GssapiExchange {
    fn answer(&mut self, message: &[u8]) -> Result<Step, BoxError> {
        let unproven = |error| {
            Cause::new(format!("Kerberos does not accept its answer: {}", described(error)))
        };
        if let Some(first_message) = self.first_message.take() {
            return Ok(Step::Send(first_message));
        }
        if !self.context.is_complete() {
            let reply = self.context.step(Some(message), None).map_err(unproven)?;
            return Ok(Step::Send(reply.as_deref().unwrap_or_default().to_vec()));
        }
        // Both messages have a byte of layers, and three bytes with the size of a buffer.
        match *self.context.unwrap(message).map_err(unproven)? {
            [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0 => {
                let choice = self.context.wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0]);
                Ok(Step::SendLast(choice.map_err(unproven)?.to_vec()))
            }
            _ => Err(Cause::new("it demands a security layer, which Kafka does not have").into()),
        }
    }

    fn refused(&mut self) {
        self.tickets.refused();
    }
}
