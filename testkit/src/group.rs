/// A consumer's place in its group, which a producer names when it commits offsets for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    pub(crate) generation: i32,
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
}

impl GroupMember {
    /// The generation of the group that it joined.
    pub fn generation(&self) -> i32 {
        self.generation
    }

    /// The id that the coordinator gave it.
    pub fn member_id(&self) -> &str {
        &self.member_id
    }

    /// Its `group.instance.id`.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }
}

/// Where a group has got to in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: String,
}

impl CommittedOffset {
    /// The offset of the next record to read.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The leader epoch that was committed with it, or -1.
    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch
    }

    /// The text that was committed with it.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }
}
