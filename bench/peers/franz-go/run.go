package main

import (
	"context"
	"log"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// stride is the number of sends between two looks at the clock.
const stride = 1024

// taskStride is the same for a goroutine that awaits each outcome.
const taskStride = 8

var (
	contentType = kgo.RecordHeader{Key: "content-type", Value: []byte("application/json")}
	background  = context.Background()
	records     = sync.Pool{New: func() any { return new(kgo.Record) }}
)

type run struct {
	job
	client       *kgo.Client
	keys, values []byte
	traces       []byte
	latencies    []time.Duration
	commits      int64
}

// pass returns how many records it sent, once all are acknowledged.
func (r *run) pass(l length) int64 {
	deadline := now() + time.Duration(l.Seconds*float64(time.Second))
	sent := l.Records
	switch r.Mode {
	case "flatOut":
		sent = r.share(l.Records, stride, deadline, r.sendAll)
	case "awaited":
		sent = r.share(l.Records, taskStride, deadline, r.awaitEach)
	case "transactions":
		sent = inStrides(0, l.Records, r.TransactionLen, deadline, r.transact)
	case "call":
		r.timeCalls(l.Records)
	case "roundTrip":
		sent = inStrides(0, l.Records, 1, deadline, r.roundTrip)
	case "paced":
		r.pace(l.Records)
	default:
		log.Fatal("error: the program for franz-go has no mode ", r.Mode)
	}
	r.flush()
	return sent
}

// share divides the records among the job's goroutines.
func (r *run) share(count, stride int64, deadline time.Duration, send func(first, end int64)) int64 {
	var sent atomic.Int64
	var senders sync.WaitGroup
	for thread := range r.Threads {
		first, end := count*thread/r.Threads, count*(thread+1)/r.Threads
		senders.Go(func() { sent.Add(inStrides(first, end, stride, deadline, send)) })
	}
	senders.Wait()
	return sent.Load()
}

func (r *run) sendAll(first, end int64) {
	for number := first; number < end; number++ {
		r.client.Produce(background, r.record(number), recycle)
	}
}

func (r *run) awaitEach(first, end int64) {
	for number := first; number < end; number++ {
		record := r.record(number)
		recycle(record, r.client.ProduceSync(background, record).FirstErr())
	}
}

func (r *run) transact(first, end int64) {
	check(r.client.BeginTransaction())
	r.sendAll(first, end)
	r.flush()
	check(r.client.EndTransaction(background, kgo.TryCommit))
	r.commits++
}

func (r *run) timeCalls(count int64) {
	start := now()
	for number := range count {
		due, record := start+time.Duration(number*r.IntervalNs), r.record(number)
		before := now()
		for before < due {
			before = now()
		}
		r.client.Produce(background, record, recycle)
		r.latencies[number] = now() - before
	}
}

func (r *run) roundTrip(number, _ int64) {
	record, start := r.record(number), now()
	err := r.client.ProduceSync(background, record).FirstErr()
	r.latencies[number] = now() - start
	recycle(record, err)
}

func (r *run) pace(count int64) {
	start := now()
	for number := range count {
		due := start + time.Duration(number*r.IntervalNs)
		// time.Sleep may round up to a millisecond, which would be charged to the client.
		for early := due - now(); early > 0; early = due - now() {
			pause := syscall.NsecToTimespec(early.Nanoseconds())
			_ = syscall.Nanosleep(&pause, nil)
		}
		r.client.Produce(background, r.record(number), func(record *kgo.Record, err error) {
			r.latencies[number] = now() - due
			recycle(record, err)
		})
	}
}

func (r *run) flush() {
	patient, cancel := context.WithTimeout(background, time.Minute)
	defer cancel()
	check(r.client.Flush(patient))
}

func (r *run) record(number int64) *kgo.Record {
	index := number & (r.PoolLen - 1)
	record := records.Get().(*kgo.Record)
	headers := record.Headers[:0]
	*record = kgo.Record{Topic: r.Topics[0], Value: r.values[index*r.ValueLen:][:r.ValueLen]}
	if r.HasHeaders {
		trace := kgo.RecordHeader{Key: "traceparent", Value: r.traces[index*traceLen:][:traceLen]}
		record.Headers = append(headers, trace, contentType)
	}
	switch r.Placing {
	case "keyed":
		record.Key = r.keys[index*keyLen:][:keyLen]
	case "inTurn":
		topics := int64(len(r.Topics))
		record.Topic, record.Partition = r.Topics[number%topics], int32(number/topics%r.Partitions)
	}
	return record
}

func recycle(record *kgo.Record, err error) {
	check(err)
	records.Put(record)
}

// inStrides hands numbers to send a stride at a time, until the deadline, and returns how many.
func inStrides(first, end, stride int64, deadline time.Duration, send func(first, end int64)) int64 {
	for next := first; ; {
		stop := min(end, next+stride)
		send(next, stop)
		if next = stop; next == end || now() >= deadline {
			return next - first
		}
	}
}
