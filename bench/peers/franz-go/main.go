// Command franz-go does one job of the side-by-side benchmark. bench/job describes the protocol.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

type job struct {
	Mode, Bootstrap, Placing   string
	Topics                     []string
	Partitions, Threads        int64
	PoolLen, ValueLen          int64
	IntervalNs, TransactionLen int64
	WarmUp, Measured           length
	HasHeaders                 bool
	Settings                   map[string]string
}

type length struct {
	Records int64
	Seconds float64
}

type report struct {
	Version       string          `json:"version"`
	WarmUpRecords int64           `json:"warmUpRecords"`
	Records       int64           `json:"records"`
	Commits       int64           `json:"commits"`
	Elapsed       time.Duration   `json:"elapsedNs"`
	Latencies     []time.Duration `json:"latenciesNs"`
	TimerNs       float64         `json:"timerNs"`
}

const keyLen, traceLen = 16, 55

var (
	input  = bufio.NewReader(os.Stdin)
	origin = time.Now()
)

func main() {
	log.SetFlags(0)
	var r run
	check(json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &r.job))
	r.keys, r.values = read(r.PoolLen*keyLen), read(r.PoolLen*r.ValueLen)
	r.traces = read(r.PoolLen * traceLen)
	r.latencies = []time.Duration{}
	if r.Mode == "call" || r.Mode == "roundTrip" || r.Mode == "paced" {
		r.latencies = make([]time.Duration, max(r.WarmUp.Records, r.Measured.Records))
		clear(r.latencies)
	}
	pause("loaded")

	r.client = connect(&r.job)
	result := report{Version: version(), WarmUpRecords: r.pass(r.WarmUp)}
	pause("warm")

	start := now()
	result.Records = r.pass(r.Measured)
	result.Elapsed = now() - start
	pause("done")

	result.Latencies = r.latencies[:min(result.Records, int64(len(r.latencies)))]
	result.Commits, result.TimerNs = r.commits, timerNs()
	check(json.NewEncoder(os.Stdout).Encode(result))
}

func read(size int64) []byte {
	bytes := make([]byte, size)
	must(io.ReadFull(input, bytes))
	return bytes
}

func pause(stage string) {
	fmt.Println(stage)
	must(input.ReadString('\n'))
}

// now reads only the monotonic clock, which time.Now does not.
func now() time.Duration {
	return time.Since(origin)
}

func timerNs() float64 {
	const readings = 100_000
	start := now()
	for range readings - 1 {
		now()
	}
	return float64(now()-start) / readings
}

func version() string {
	build, _ := debug.ReadBuildInfo()
	for _, module := range build.Deps {
		if module.Path == "github.com/twmb/franz-go" {
			return module.Version + " on " + runtime.Version() + ", with pooled records"
		}
	}
	panic("franz-go is a dependency")
}

func check(err error) {
	if err != nil {
		log.Fatal("error: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
