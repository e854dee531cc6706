#!/usr/bin/env bash
# Breaks a copy of the last commit in one way after another, and demands that a check notices each.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=$PWD/target/mutants/source
export CARGO_TARGET_DIR=$PWD/target/mutants CARGO_INCREMENTAL=1 RUST_BACKTRACE=0 KURING_SIM_FAILURES=1
rm -rf "$copy"
mkdir -p "$copy"
git archive HEAD | tar -xm -C "$copy"
cd "$copy"

simulation() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --test core_suite simulation::the_promises_hold
}

transactions() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --test core_suite simulation::the_promises_of_transactions
}

crashes() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --test core_suite -- simulation::the_promises_of_a_buffer_file \
        simulation::a_buffer_file
}

buffer_file() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --lib buffer::file
}

loom() {
    RUSTFLAGS="--cfg loom" cargo test -q -p kuring-core --lib --release --target-dir "$CARGO_TARGET_DIR/loom" "loom_models::${1:-ring}"
}

loom_holding() {
    loom holding
}

holding() {
    cargo --config .cargo/editing.toml test -q -p kuring --test embedded holding::
}

bursts() {
    cargo --config .cargo/editing.toml test -q -p kuring --test embedded bursts::
}

bursts_in_a_file() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --test core_suite fake_clock::bursts
}

strangers() {
    cargo --config .cargo/editing.toml test -q -p kuring-core --test core_suite fake_clock::strangers
}

loom_stretches() {
    loom stretches
}

survivors=0

# mutant WHAT CHECK FILE OLD NEW
mutant() {
    local what=$1 check=$2 file=core/src/$3 old=$4 new=$5 original output
    original=$(< "$file")
    [[ $original == *"$old"* ]] || { echo "$0: $file no longer has '$old'" >&2 && exit 2; }
    printf '%s\n' "${original/"$old"/"$new"}" > "$file"
    if output=$("$check" 2>&1); then
        echo "SURVIVED $check: $what"
        survivors=$((survivors + 1))
    elif [[ $output == *"could not compile"* ]]; then
        echo "$output" >&2 && exit 2
    else
        echo "caught by $check: $what"
        { grep -m1 '^seed ' <<< "$output" || grep -m1 -A1 'panicked at' <<< "$output"; } | cut -c1-200 | sed 's/^/    /'
    fi
    printf '%s\n' "$original" > "$file"
}

mutant "send later batches while an earlier one is being retried" simulation produce/queue/mod.rs \
    '!self.gapless && cx.now < self.trusted_until &&' '!self.gapless &&'
mutant "renumber a batch whose fate is unknown" simulation produce/queue/failures.rs \
    'self.needs_renumbering |= refuses_sequence;' 'self.needs_renumbering |= refuses_sequence | batch.doubt.take().is_some();'
mutant "split a batch whose fate is unknown, though no broker has refused it" simulation produce/queue/mod.rs \
    '(len_max.min(topic_len_max), batch.is_in_doubt());' '(len_max.min(topic_len_max), false);'
mutant "call a batch not written after NOT_LEADER_OR_FOLLOWER" simulation protocol/error_code.rs \
    'NOT_LEADER_OR_FOLLOWER, RETRY | STALE' 'NOT_LEADER_OR_FOLLOWER, RETRY | STALE | UNWRITTEN'
mutant "free a batch's pages when the first of its holders lets go" simulation buffer/complete_batch.rs \
    'holders.fetch_sub(1, AcqRel) == 1' 'holders.swap(0, AcqRel) > 0'
mutant "let the sequence go negative at 2^31" simulation protocol/batch.rs \
    'wrapping_add_unsigned(count) & i32::MAX' 'wrapping_add_unsigned(count)'
mutant "keep the epoch when a topic is forgotten" simulation sender/turn.rs \
    'self.producer_id.leave_epoch();' ''
mutant "forget a partition's timer" simulation produce/schedule.rs \
    'self.timers.insert((due, index));' ''
mutant "keep the charge for an unused standby" simulation produce/partition.rs \
    'budget.refund(taken.account, taken.pages_charged);' ''
mutant "let batches grow without idempotence" simulation produce/queue/mod.rs \
    'is_unsequenced => UNGROWN_BATCH_LEN,' 'is_unsequenced => usize::MAX,'
mutant "fail a batch in doubt that is too large for its topic" simulation produce/queue/failures.rs \
    'if has_several && code.is_some_and(ErrorCode::is_too_large)' \
    'if has_several && !batch.is_in_doubt() && code.is_some_and(ErrorCode::is_too_large)'
mutant "fail the batches in doubt behind a refused record" simulation produce/queue/doubt.rs \
    '_ => self.is_gap_final = true,' '_ => {}'
mutant "fail a whole batch when the broker names no record" simulation produce/response.rs \
    '} else if !code.may_blame_a_record() {' '} else if !code.may_blame_a_record() || version >= RECORD_ERRORS_FROM {'
mutant "let batches grow whatever the link carries" simulation produce/capacity.rs \
    'self.allowance.saturating_sub(request_len)' 'usize::MAX - request_len'
mutant "resend a batch whole however often the link is cut under it" simulation produce/queue/doubt.rs \
    'if is_stuck && !self.is_gap_final {' 'if is_stuck && false {'
mutant "time out a request whose bytes still move" simulation client/connecting.rs \
    'before < progress' 'before > progress'
mutant "judge deadlines before every answer is read" simulation sender/network.rs \
    'let Some(buffer) =' 'self.handle_turn(now); let Some(buffer) ='
mutant "count a change of leader as one of librdkafka's retries" simulation produce/queue/failures.rs \
    'let is_free = cx.config.retries_count_as_librdkafka' 'let is_free = false'
mutant "resend a batch in doubt however old its timestamps are" simulation produce/queue/expiry.rs \
    'self.age_of_doubt(cx) > EXPIRATION_MIN' 'false'
mutant "fail a backfill's batch in doubt after an ordinary reconnection" simulation produce/queue/expiry.rs \
    'is_within_expiration || is_reconnection' 'is_within_expiration'
mutant "write to whatever answers at a broker's address" simulation client/verification.rs \
    'if self.verifier.expected_cluster(cx).is_none() {' 'if true {'
mutant "stay connected to the wrong node of an older cluster" simulation client/connecting.rs \
    'connection.is_retiring = true;' ''
mutant "stay connected to a denying leader when its topic is forgotten" strangers sender/turn.rs \
    'self.client.retire(at)' '_ = at'
mutant "keep the producer id when a topic's id changes" simulation produce/queue/renumbering.rs \
    'if cx.config.transactional_id.is_some() || !cx.config.idempotent {' 'if true {'
mutant "let a send pass one that waits" simulation accumulator/topic.rs \
    'self.waiters.load(Acquire) != 0' 'false'
mutant "keep a cancelled send's place in line" simulation accumulator/waiter.rs \
    'if !self.accumulator.is_inherited() {' 'if self.accumulator.is_inherited() {'
mutant "keep keyless records on a sick partition" simulation accumulator/partition.rs \
    'if budget.is_healthy(self.account()) {' 'if !budget.is_down(self.leader_account.load(Relaxed)) {'
mutant "charge a sick partition's pages to its broker" simulation produce/partition.rs \
    'if is_retrying { STALLED }' 'if is_retrying && false { STALLED }'
mutant "accept the records of a burst behind one that is refused" bursts accumulator/burst.rs \
    'place < accepted)' 'place < usize::MAX)'
mutant "write a burst to a buffer file partition by partition" bursts_in_a_file accumulator/burst.rs \
    'is_in_file() && !self.groups.is_empty()' 'is_in_file() && false'
mutant "reserve a stretch in a batch that has been sealed" loom_stretches buffer/slab/stretch.rs \
    'self.id.is_open(state) && is_as_wide' 'is_as_wide'
mutant "place a held record without regard to its key" simulation accumulator/placer.rs \
    '(record.key(), record.value()' '(None, record.value()'
mutant "forget the partition that a held record named" simulation encoding/held.rs \
    'Routing { partition: record.partition,' 'Routing { partition: None,'
mutant "count a held record's timeout from when it is placed" simulation produce/holding.rs \
    'self.partitions[target].adopt(part, cx);' \
    'let mut part = part; part.opened_at = cx.now; self.partitions[target].adopt(part, cx);'
mutant "let a flush lose sight of held records when they are placed" simulation produce/backlog.rs \
    'backlog.extend(self.heirs_of(index).iter().map(|heir| (*heir, end)));' ''
mutant "stop asking about a missing topic that only its records keep in use" holding metadata/refresh.rs \
    'has_handles() || topic.shared().holds_records();' 'has_handles();'
mutant "let a missing topic take the whole slab" simulation accumulator/budget.rs \
    'if pages_held + pages_needed > allowance &&' 'if false &&'
mutant "hold a record ahead of a send that waits for room" simulation accumulator/holding.rs \
    'if attempt.topic.first_waiter.is_ahead_of(attempt.turn) {' 'if false {'
mutant "let records follow a held one that failed, under the gapless guarantee" simulation produce/holding.rs \
    'self.partitions[index].queue.cut_off_after(position, || cause.clone());' ''
mutant "take a partition's own batches while a held one is still being written" holding produce/topics.rs \
    'partition.awaits_placing = awaits_placing;' ''
mutant "close the holding ring before the table is published" loom_holding accumulator/topic.rs \
    'self.table.publish(' 'self.holding.iter().for_each(|holding| holding.close()); self.table.publish('
mutant "stay on version 1 after the cluster is upgraded" transactions transaction/mod.rs \
    ' || self.features.has_changed()' ''
mutant "commit before every record is acknowledged" transactions transaction/progress.rs \
    '|_| !outstanding.has_records' '|_| true'
mutant "keep the epoch after an unanswered request to a coordinator" transactions transaction/responses.rs \
    'self.is_epoch_spent |= !matches!(request, TxnRequest::FindCoordinator(..));' ''
mutant "send a batch before its sequence is in the journal" crashes produce/request.rs \
    'partition.note_sent(durable, cx);' ''
mutant "leave the sent batches out when the journal is compacted" crashes journal/ledger.rs \
    '&*sent' '&sent[..0]'
mutant "recover a batch in flight as one that was never sent" crashes produce/queue/restoring.rs \
    'self.attempt.is_some() || (self.verdict.is_some() && !self.is_failing())' 'false'
mutant "resend a split batch with other boundaries" crashes produce/queue/restoring.rs \
    'self.split_before(index, end);' ''
mutant "resend a batch in doubt with the new codec" crashes produce/queue/restoring.rs \
    '*it != cx.config.compression' 'false'
mutant "forget that a part of a split batch was written" crashes produce/durable.rs \
    'set_written(range, &mut durable.ledger.lock());' 'range.batch.settle(range.count());'
mutant "place a held record again after a crash" crashes produce/holding.rs \
    'durable.note_placement(&placed)' '_ = (durable, &placed)'
mutant "send a record whose failure was reported before the crash" crashes journal/standings.rs \
    'failed(NotSent::HadFailed, fate == Fate::Unknown)' 'State::Unsent'
mutant "call a record not written that had failed as unknown" crashes journal/standings.rs \
    'fate == Fate::Unknown' 'false'
mutant "let a failure leave the file before it is polled" crashes produce/durable.rs \
    'polled.entry(id).or_default().push(index)' '(told.push(index), id).0'
mutant "drop the failure of a recovered record that has no token" crashes produce/durable.rs \
    'untaken.push((place, token))' 'told.push(index)'
mutant "send what is behind a failure, under the gapless guarantee" crashes journal/standings.rs \
    'self.is_cut_off(index, partition)' 'false'
mutant "take the records that a close keeps out of the file" crashes produce/durable.rs \
    'error.kind() != ErrorKind::Kept' 'true'
mutant "count a recovered record's timeout from the clock's zero" crashes produce/queue/restoring.rs \
    'batch.opened_at = now' 'batch.opened_at = Time::ZERO'
mutant "give up every recovered batch in doubt as unknown" crashes produce/queue/expiry.rs \
    '(was_dropped || !(is_within_expiration || is_reconnection))' \
    '(batch.has_inherited_doubt() || was_dropped || !(is_within_expiration || is_reconnection))'
mutant "give up a first batch that the leader has never seen" crashes produce/queue/expiry.rs \
    'is_unlisted && self.acknowledged_until.is_some()' 'is_unlisted'
mutant "resend a recovered batch without asking the leader" crashes produce/queue/expiry.rs \
    'batch.has_inherited_doubt() || self.age_of_doubt(cx) > EXPIRATION_MIN' 'self.age_of_doubt(cx) > EXPIRATION_MIN'
mutant "resend a forgotten producer's first batch without searching the log" crashes produce/queue/expiry.rs \
    'if needs_search {' 'if false {'
mutant "resend a first batch that has waited for hours, though the search settled nothing" crashes produce/queue/expiry.rs \
    'wait > EXPIRATION_MIN' 'wait > USUAL_EXPIRATION'
mutant "take a recovered batch for absent because the one before it is" crashes produce/queue/expiry.rs \
    '(0..needed)' '(0..needed.max(records_in_doubt))'
mutant "let no partition split its batches when the journal is short of room" crashes journal/ledger.rs \
    'is_stuck && former > 0' 'false'
mutant "take a late request of the dead process for a forgotten one" crashes produce/queue/expiry.rs \
    '!std::mem::replace(&mut self.was_found_in_log, true)' 'false'
mutant "resend a recovered batch to a topic that was re-created" crashes produce/recovery.rs \
    'former != id' 'false'
mutant "forget which cluster the records are for" crashes sender/events.rs \
    'produce.note_cluster(id)' '_ = id'
mutant "send records after a crash of the host" crashes journal/standings.rs \
    'self.run.is_suspect' 'false'
mutant "take a crash of the host for that of a process" crashes buffer/file/scan.rs \
    'status.boot == boot' 'true'
mutant "believe a torn batch" crashes buffer/file/scan.rs \
    'checksum() != Some(entry[entry::CHECKSUM] as u32)' 'checksum().is_none()'
mutant "stop at a record that was never finished" crashes buffer/file/scan.rs \
    'tally.gaps.push((tally.count..index, tally.len..offset));' 'break;'
mutant "take the mark of an earlier batch for a record" crashes buffer/file/scan.rs \
    'mark.has_stamp(self.label.stamp)' 'mark.0 != 0'
mutant "recover batches in the order of their pages" crashes buffer/file/scan.rs \
    '(run.label.session, run.label.partition >= 0, run.label.stamp)' \
    '(run.label.session, run.label.partition >= 0, run.pages.start as u64)'
mutant "miss the last token when a crash falls just after its record's mark" crashes buffer/file/mapped.rs \
    'self.store(&all[cell::INTENT], intent);' ''
mutant "cut a run short though its tags overlap their new place" buffer_file buffer/slab/in_file.rs \
    'used_len <= run_len - tags_len' 'used_len < run_len'
mutant "mark a file as closed, and never sync it" crashes buffer/file/mapped.rs \
    'storage.sync().map(|()| status)' 'Ok(status)'
mutant "commit a record without a release" loom buffer/slab/descriptor.rs \
    'self.committed.fetch_add(amount, AcqRel)' 'self.committed.fetch_add(amount, Relaxed)'
mutant "reserve without handing over a standby's timestamp" loom buffer/slab.rs \
    'compare_exchange_weak(state, next, Release, Acquire)' 'compare_exchange_weak(state, next, Relaxed, Relaxed)'

((survivors == 0))
