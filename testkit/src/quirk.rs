use std::time::Duration;

/// A way in which some services that speak Kafka's protocol differ from Kafka. See
/// [`ClusterBuilder::quirk`](crate::ClusterBuilder::quirk).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quirk {
    /// Closes the connection at a version of ApiVersions that it lacks, where Kafka answers. It
    /// lacks version 3 and all later ones.
    ClosesAtNewApiVersions,
    /// Gives every topic the id zero, whatever versions it offers.
    NoTopicIds,
    /// Answers Produce requests that have `acks=0`.
    AnswersWithoutAcks,
    /// Serves nothing more on a connection that has been idle for this long, and does not close it,
    /// as a load balancer may.
    ForgetsIdleConnections(Duration),
    /// Refuses a batch with an error code alone, where Kafka also says which records are at fault.
    NamesNoRecords,
}
