//! What a cluster that was started with `KAFKA_SECURE=1` has besides.

use std::path::PathBuf;

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{CreateAclsRequest, DescribeAclsRequest};

use super::RealKafka;
use super::changes::require;
use super::wire::{PATIENCE, call, check, wait_until};

use crate::error::Result;

/// A listener of a secured cluster. Each is how far its port is from the plain one.
#[derive(Clone, Copy, Debug)]
pub enum Listener {
    /// PLAINTEXT.
    Plain,
    /// SSL.
    Tls,
    /// SASL_PLAINTEXT.
    Sasl,
    /// SASL_SSL.
    SaslTls,
    /// SSL that needs a client certificate.
    MutualTls,
    /// SSL with an expired certificate.
    Expired,
    /// SSL with another host's certificate.
    Misnamed,
    /// SASL_SSL with only the mechanism PLAIN.
    OnlyPlain,
}

impl RealKafka {
    /// The folder in which `scripts/certificates.sh` has run.
    pub fn certificates(&self) -> Result<PathBuf> {
        Ok(self.run(&["certificates"])?.trim_end().into())
    }

    /// The port of one of broker 1's listeners.
    pub fn port_of(&self, listener: Listener) -> u16 {
        self.addresses[0].port() + listener as u16
    }

    /// Lets this principal, such as `User:app`, write to the topic, and so nobody else.
    pub fn allow_only(&self, principal: &str, topic: &str) -> Result<()> {
        let (topic_resource, literally, write, allow, any) = (2, 3, 4, 3, 1);
        let acl = AclCreation::default()
            .with_resource_type(topic_resource)
            .with_resource_name(topic.to_owned().into())
            .with_resource_pattern_type(literally)
            .with_principal(principal.to_owned().into())
            .with_host("*".into())
            .with_operation(write)
            .with_permission_type(allow);
        let request = CreateAclsRequest::default().with_creations(vec![acl]);
        for result in call(self.addresses[0], &request, 2, PATIENCE)?.results {
            check(&format!("restrict {topic:?}"), result.error_code, result.error_message)?;
        }

        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(topic_resource)
            .with_resource_name_filter(Some(topic.to_owned().into()))
            .with_principal_filter(Some(principal.to_owned().into()))
            .with_host_filter(None)
            .with_operation(any)
            .with_permission_type(any);
        self.addresses.iter().try_for_each(|&broker| {
            wait_until(&format!("{topic:?} is not restricted"), || {
                let found = call(broker, &request, 2, PATIENCE)?.resources;
                require(!found.is_empty(), "a broker lacks the ACL")
            })
        })
    }
}
