//! The coordinators of transactions and of consumer groups.

use std::net::SocketAddr;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    DescribeGroupsRequest, DescribeTransactionsRequest, FindCoordinatorRequest, GroupId,
    InitProducerIdRequest, JoinGroupRequest, LeaveGroupRequest, OffsetFetchRequest,
    SyncGroupRequest, TransactionalId,
};

use super::RealKafka;
use super::wire::{PATIENCE, PATIENCE_MS, call, check, topic_name, wait_until};
use crate::client::Client;
use crate::error::Result;
use crate::{CommittedOffset, Error, GroupMember};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

impl RealKafka {
    /// The broker that coordinates a transactional id.
    pub fn transaction_coordinator(&self, id: &str) -> Result<i32> {
        wait_until("there is no transaction coordinator", || self.find(TRANSACTION, id))
    }

    /// Whether the coordinator knows of an undecided transaction with this transactional id.
    pub fn has_open_transaction(&self, id: &str) -> Result<bool> {
        Ok(self.settled_state(id)?.transaction_state.as_str() == "Ongoing")
    }

    /// Waits until a decided transaction has been marked in all its partitions. Only then do
    /// consumers see its records and offsets.
    pub fn wait_for_markers(&self, id: &str) -> Result<()> {
        self.settled_state(id).map(drop)
    }

    /// The epoch that the coordinator holds for a transactional id, once no transaction is ending.
    pub fn producer_epoch(&self, id: &str) -> Result<i16> {
        Ok(self.settled_state(id)?.producer_epoch)
    }

    /// Uses up an idle transactional id's epochs, so that the next producer to start has `left`
    /// after its first. That is some 32,000 requests.
    pub fn use_up_epochs(&self, id: &str, left: u8) -> Result<()> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(TransactionalId(id.to_owned().into())))
            .with_transaction_timeout_ms(PATIENCE_MS);
        let lost = |cause| Error::new(format!("the coordinator did not answer: {cause}"));
        let address = self.address(self.transaction_coordinator(id)?)?;
        let mut client = Client::connect(address, PATIENCE).map_err(lost)?;
        let mut next_epoch = || {
            let response = client.call(&request, 4).map_err(lost)?;
            check("start a producer", response.error_code, None).map(|()| response.producer_epoch)
        };
        while wait_until("no epoch was granted", &mut next_epoch)? < i16::MAX - 2 - i16::from(left)
        {
        }
        Ok(())
    }

    /// Makes a new member the only one of a group, in a new generation, for ten minutes.
    pub fn join_group(&self, group: &str, instance_id: Option<&str>) -> Result<GroupMember> {
        wait_until(&format!("group {group:?} has not taken a member"), || {
            let address = self.address(self.find(GROUP, group)?)?;
            let group = GroupId(group.to_owned().into());
            empty_group(address, &group)?;
            join(address, group, instance_id)
        })
    }

    /// The offset that a group has committed for a partition.
    pub fn committed_offset(
        &self,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> Result<Option<CommittedOffset>> {
        let asked = OffsetFetchRequestTopic::default()
            .with_name(topic_name(topic))
            .with_partition_indexes(vec![partition]);
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(group.to_owned().into()))
            .with_topics(Some(vec![asked]));
        wait_until(&format!("the offsets of group {group:?} are not known"), || {
            let response = call(self.address(self.find(GROUP, group)?)?, &request, 7, PATIENCE)?;
            check("fetch them", response.error_code, None)?;
            let mut answers = response.topics.into_iter().flat_map(|topic| topic.partitions);
            let answer = answers.next().unwrap_or_default();
            check("fetch them", answer.error_code, None)?;
            Ok((answer.committed_offset >= 0).then(|| CommittedOffset {
                offset: answer.committed_offset,
                leader_epoch: answer.committed_leader_epoch,
                metadata: answer.metadata.unwrap_or_default().to_string(),
            }))
        })
    }

    fn settled_state(&self, id: &str) -> Result<TransactionState> {
        let ids = vec![TransactionalId(id.to_owned().into())];
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        wait_until(&format!("the transaction of {id:?} has not ended"), || {
            let address = self.address(self.find(TRANSACTION, id)?)?;
            let found = call(address, &request, 0, PATIENCE)?.transaction_states.pop();
            let found = found.unwrap_or_default();
            if found.error_code != ResponseError::TransactionalIdNotFound.code() {
                check("describe it", found.error_code, None)?;
            }
            match found.transaction_state.as_str() {
                state if state.starts_with("Prepare") => Err(Error::new(state)),
                _ => Ok(found),
            }
        })
    }

    fn find(&self, key_type: i8, key: &str) -> Result<i32> {
        let request = FindCoordinatorRequest::default()
            .with_key_type(key_type)
            .with_key(key.to_owned().into());
        let response = call(self.first_responsive()?, &request, 3, PATIENCE)?;
        check("find the coordinator", response.error_code, response.error_message)?;
        Ok(response.node_id.0)
    }
}

fn empty_group(address: SocketAddr, group: &GroupId) -> Result<()> {
    let request = DescribeGroupsRequest::default().with_groups(vec![group.clone()]);
    let described = call(address, &request, 5, PATIENCE)?.groups.pop().unwrap_or_default();
    check("describe it", described.error_code, None)?;
    described.members.into_iter().try_for_each(|member| {
        let member = MemberIdentity::default().with_member_id(member.member_id);
        let request =
            LeaveGroupRequest::default().with_group_id(group.clone()).with_members(vec![member]);
        check("remove a member", call(address, &request, 4, PATIENCE)?.error_code, None)
    })
}

fn join(address: SocketAddr, group: GroupId, instance_id: Option<&str>) -> Result<GroupMember> {
    let mut request = JoinGroupRequest::default()
        .with_group_id(group.clone())
        .with_group_instance_id(instance_id.map(|id| id.to_owned().into()))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(PATIENCE_MS)
        .with_protocol_type("kuring-testkit".into())
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name("none".into())]);
    let mut joined = call(address, &request, 5, PATIENCE)?;
    if joined.error_code == ResponseError::MemberIdRequired.code() {
        request.member_id = joined.member_id;
        joined = call(address, &request, 5, PATIENCE)?;
    }
    check("join it", joined.error_code, None)?;
    let sync = SyncGroupRequest::default()
        .with_group_id(group)
        .with_generation_id(joined.generation_id)
        .with_member_id(joined.member_id.clone())
        .with_group_instance_id(request.group_instance_id);
    check("finish the rebalance", call(address, &sync, 3, PATIENCE)?.error_code, None)?;
    Ok(GroupMember {
        generation: joined.generation_id,
        member_id: joined.member_id.to_string(),
        instance_id: instance_id.map(Into::into),
    })
}
