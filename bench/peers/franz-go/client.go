package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// connect turns the job's settings into options. franz-go is idempotent unless told otherwise.
func connect(j *job) *kgo.Client {
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(j.Bootstrap, ",")...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}
	if j.Placing == "inTurn" {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	for key, value := range j.Settings {
		if key == "bench.gc.percent" {
			debug.SetGCPercent(must(strconv.Atoi(value)))
		} else {
			options = append(options, must(option(key, value)))
		}
	}
	return must(kgo.NewClient(options...))
}

func option(key, value string) (kgo.Opt, error) {
	number, notNumber := strconv.Atoi(value)
	switch {
	case key == "linger.ms":
		return kgo.ProducerLinger(time.Duration(number) * time.Millisecond), notNumber
	case key == "batch.size":
		return kgo.ProducerBatchMaxBytes(int32(number)), notNumber
	case key == "max.buffered.records":
		return kgo.MaxBufferedRecords(number), notNumber
	case key == "partitioner" && value == "sticky":
		return kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), nil
	case key == "compression.type" && value == "lz4":
		return kgo.ProducerBatchCompression(kgo.Lz4Compression()), nil
	case key == "compression.type" && value == "zstd":
		// Its default level is the one that stands for libzstd's 3.
		return kgo.ProducerBatchCompression(kgo.ZstdCompression()), nil
	case key == "transactional.id":
		return kgo.TransactionalID(value), nil
	case key == "ssl.ca.location":
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(value)))
		return kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), nil
	}
	return nil, fmt.Errorf("the program for franz-go does not know %s=%s; see client.go", key, value)
}
