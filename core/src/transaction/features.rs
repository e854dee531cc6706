//! Following the cluster's `transaction.version`, which an operator may change at any time.
//!
//! A producer's protocol is fixed for the life of its epoch. When the level changes, the open
//! transaction ends under the old protocol, and the next begins with a new epoch under the new one.

use std::time::Duration;

use super::TransactionManager;
use crate::base::time::Time;
use crate::client::{NetworkClient, Priority, Response};
use crate::context::Context;
use crate::protocol::api_versions::{self, FEATURES_FROM, Features, Versions};
use crate::protocol::{Api, Malformed, transaction};

/// A busy producer on version 1 asks whether version 2 has come this often at most.
const ASKING_INTERVAL: Duration = Duration::from_secs(1);

/// The tag of an ApiVersions request that is sent only for the features in its response.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FeaturesRequest;

#[derive(Debug, Default)]
pub(super) struct FeatureWatch {
    newest: Features,
    /// The level that the cluster had when the producer last asked for an epoch.
    level_in_use: i16,
    /// The coordinator could speak version 2, if the cluster were upgraded.
    may_be_upgraded: bool,
    is_request_due: bool,
    ask_after: Time,
}

impl FeatureWatch {
    /// Says whether the epoch that is asked of a coordinator with these versions follows version 2.
    pub(super) fn choose_protocol(&mut self, versions: &Versions) -> bool {
        let speaks_v2 = versions.of(Api::EndTxn) > Some(transaction::newest_under_v1(Api::EndTxn));
        self.level_in_use = self.newest.transaction_version;
        self.may_be_upgraded = speaks_v2 && self.level_in_use < 2;
        speaks_v2 && self.level_in_use >= 2
    }

    pub(super) fn has_changed(&self) -> bool {
        (self.newest.transaction_version >= 2) != (self.level_in_use >= 2)
    }

    /// An upgrade closes no connection, so only asking again shows it.
    pub(super) fn transaction_began(&mut self, now: Time) {
        self.is_request_due |= self.may_be_upgraded && self.ask_after <= now;
    }
}

impl TransactionManager {
    /// A broker that lags behind the others must not undo what they have said.
    pub(crate) fn learn_features(&mut self, features: Features) {
        let newest = self.features.newest;
        if (features.epoch, features.transaction_version)
            > (newest.epoch, newest.transaction_version)
        {
            self.features.newest = features;
        }
    }

    pub(crate) fn send_features_request<T: From<FeaturesRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        cx: &mut Context,
    ) {
        let watch = &mut self.features;
        if watch.is_request_due
            && let Some(node) = client.least_loaded(Api::ApiVersions, Priority::AfterProduce, cx)
            && let Some(mut request) =
                client.begin_request(node, Api::ApiVersions, FEATURES_FROM, cx)
        {
            api_versions::write_request(request.body(), None);
            request.finish(FeaturesRequest);
            (watch.is_request_due, watch.ask_after) = (false, cx.now + ASKING_INTERVAL);
        }
    }

    pub(crate) fn handle_features_response(
        &mut self,
        response: Response<'_>,
    ) -> Result<(), Malformed> {
        if let api_versions::Response::Agreed(versions) =
            api_versions::parse(response.body, response.version)?
        {
            self.learn_features(versions.features);
        }
        Ok(())
    }
}
