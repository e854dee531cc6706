//! The first request on every connection: ApiVersions, by which both sides agree on versions.

use super::connection::Stage;
use super::sasl_session::SaslSession;
use super::{NetworkClient, Response};
use crate::base::ids::NodeIndex;
use crate::context::Context;
use crate::protocol::api_versions::{self, FEATURES_FROM, IDENTITY_FROM, Versions};
use crate::protocol::{Api, Malformed};

/// The version of ApiVersions with which a node's next connection opens.
///
/// Kafka answers a version that it does not know with the versions that it does. Some other services
/// reset the connection instead, so after a reset the next attempt uses the other form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ApiVersionsProbe {
    #[default]
    Newest,
    Oldest,
    /// The oldest was answered and listed the newest, so the reset may have been chance.
    NewestAgain,
    OldestOnly,
}

impl ApiVersionsProbe {
    pub(super) fn after_reset(self) -> Self {
        match self {
            Self::Newest => Self::Oldest,
            Self::NewestAgain => Self::OldestOnly,
            Self::Oldest | Self::OldestOnly => Self::Newest,
        }
    }

    fn after_response(self, versions: &Versions) -> Self {
        match self {
            Self::Oldest if versions.of(Api::ApiVersions) >= Some(FEATURES_FROM) => {
                Self::NewestAgain
            }
            Self::NewestAgain => Self::Newest,
            unchanged => unchanged,
        }
    }
}

impl<T> NetworkClient<T> {
    /// Sends a connection's first request. If that can verify the broker too, it saves a round trip.
    /// An older broker would refuse that version, which would cost one.
    pub(super) fn begin_probe(&mut self, index: NodeIndex, cx: &Context) {
        let node = &self.nodes[index];
        let verifies = self.verifier.may_verify_at_once(cx) && node.is_broker();
        let version = match node.probe {
            ApiVersionsProbe::Oldest | ApiVersionsProbe::OldestOnly => 0,
            _ if verifies => IDENTITY_FROM,
            _ => FEATURES_FROM,
        };
        self.send_api_versions_request(index, version, cx);
    }

    /// Sends the request that had to wait for the driver to give the frame back, if one did.
    pub(super) fn resume_probe(&mut self, index: NodeIndex, cx: &Context) {
        let stage = self.nodes[index].connection().map(|connection| connection.stage);
        if let Some(Stage::Probing { retry_with: Some(version) }) = stage {
            self.send_api_versions_request(index, version, cx);
        }
    }

    pub(super) fn handle_api_versions_response(
        &mut self,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let Response { node: index, version, .. } = response;
        match api_versions::parse(response.body, version)? {
            api_versions::Response::TryVersion(older) => {
                self.send_api_versions_request(index, older, cx)
            }
            api_versions::Response::Refused(code) => self.handle_refused_versions(index, code, cx),
            api_versions::Response::Agreed(versions) => {
                self.agree(index, versions, version >= IDENTITY_FROM, cx)
            }
        }
        Ok(())
    }

    fn send_api_versions_request(&mut self, index: NodeIndex, version: i16, cx: &Context) {
        let node = &mut self.nodes[index];
        let expected = self.verifier.expected_cluster(cx).zip(node.name.broker_id());
        let Some(connection) = node.connection_mut() else { return };
        // A driver may report a response before the send that it answers, and still have the frame.
        let retry_with = connection.frame.is_none().then_some(version);
        connection.stage = Stage::Probing { retry_with };
        let request =
            connection.begin_request((Api::ApiVersions, version), &self.client_id, cx.now);
        if let Some(request) = request {
            request.finish_setup(|writer| api_versions::write_request(writer, expected));
        }
        self.transmit(index);
    }

    fn agree(&mut self, index: NodeIndex, versions: Versions, is_verified: bool, cx: &mut Context) {
        self.verifier.note_versions(&versions);
        let node = &mut self.nodes[index];
        let lacking = |apis: [Api; 2]| apis.into_iter().find(|api| versions.of(*api).is_none());
        let uses_sasl = cx.config.security.uses_sasl;
        node.probe = node.probe.after_response(&versions);
        if let Some(api) = lacking([Api::Produce, Api::Metadata]) {
            let advice = "it is older than Kafka 2.1, or this is a controller's listener";
            self.fail(index, format_args!("offers no usable version of {api:?}; {advice}"), cx);
        } else if uses_sasl && lacking([Api::SaslHandshake, Api::SaslAuthenticate]).is_some() {
            let cause = node.name.cause("offers no SASL; check security.protocol").denying();
            self.disconnect(index, Some(cause), cx);
        } else if node.probe == ApiVersionsProbe::NewestAgain
            && cx.config.transactional_id.is_some()
        {
            // Only the newest form tells which protocol transactions should follow.
            node.is_wanted = true;
            self.disconnect(index, None, cx);
        } else if let Some(connection) = node.connection_mut().filter(|_| uses_sasl) {
            (connection.stage, connection.sasl) =
                (Stage::LoggingIn, Some(SaslSession::new(versions)));
        } else if is_verified {
            self.establish(index, versions, None);
        } else {
            self.verify_or_establish(index, versions, cx);
        }
    }
}
