#!/usr/bin/env bash
# Breaks a copy of the last commit in one way after another, and demands that a check notices each.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=$PWD/target/mutants/source
export CARGO_TARGET_DIR=$PWD/target/mutants CARGO_INCREMENTAL=1 RUST_BACKTRACE=0
rm -rf "$copy"
mkdir -p "$copy"
git archive HEAD | tar -xm -C "$copy"
cd "$copy"

simulation() {
    cargo test -q -p kuring-core --test simulation the_promises_hold
}

transactions() {
    cargo test -q -p kuring-core --test simulation the_promises_of_transactions
}

loom() {
    RUSTFLAGS="--cfg loom" cargo test -q -p kuring-core --lib --target-dir "$CARGO_TARGET_DIR/loom" loom_models::ring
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

mutant "send later batches while an earlier one is being retried" simulation sender/queue/mod.rs \
    '!self.gapless && cx.now < self.trusted_until &&' '!self.gapless &&'
mutant "renumber a batch whose fate is unknown" simulation sender/queue/setback.rs \
    'self.renumber |= refuses_sequence;' 'self.renumber |= refuses_sequence || piece.in_doubt; piece.in_doubt = false;'
mutant "split a batch whose fate is unknown" simulation sender/piece.rs \
    'self.cut.count() > 1 && !self.in_doubt' 'self.cut.count() > 1'
mutant "call a batch not written after NOT_LEADER_OR_FOLLOWER" simulation wire/error_code.rs \
    '"NOT_LEADER_OR_FOLLOWER", RETRY | STALE' '"NOT_LEADER_OR_FOLLOWER", RETRY | STALE | UNWRITTEN'
mutant "free a batch's pages when the first of its holders lets go" simulation lockfree/sealed.rs \
    'holders.fetch_sub(1, AcqRel) == 1' 'holders.swap(0, AcqRel) > 0'
mutant "let the sequence go negative at 2^31" simulation codec/batch.rs \
    'wrapping_add_unsigned(count) & i32::MAX' 'wrapping_add_unsigned(count)'
mutant "keep the epoch when a topic is forgotten" simulation sender/sweep.rs \
    'self.identity.leave_epoch();' ''
mutant "forget a partition's timer" simulation sender/schedule.rs \
    'timers.insert((due, slot));' ''
mutant "keep the charge for an unused standby" simulation sender/partition.rs \
    'cx.intake.budget.refund(taken.account, taken.pages_charged);' ''
mutant "commit before every record is acknowledged" transactions sender/transaction/mod.rs \
    'reading.is_drained() && self.busy_partitions == 0' 'reading.is_drained()'
mutant "keep the epoch after an unanswered request to a coordinator" transactions sender/transaction/answers.rs \
    'self.transactor.is_spent |= !matches!(question, Question::Find(..));' ''
mutant "commit a record without a release" loom lockfree/slab.rs \
    'self.committed.fetch_add(amount, AcqRel)' 'self.committed.fetch_add(amount, Relaxed)'
mutant "reserve without handing over a standby's timestamp" loom lockfree/slab.rs \
    'compare_exchange_weak(state, next, Release, Acquire)' 'compare_exchange_weak(state, next, Relaxed, Relaxed)'

((survivors == 0))
