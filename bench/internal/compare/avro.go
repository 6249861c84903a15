package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	shops = 1000

	orderSchema = `{"type": "record", "name": "Order", "fields": [
	{"name": "id", "type": "string"}, {"name": "customer", "type": "string"}, {"name": "shop", "type": "string"},
	{"name": "status", "type": "string"}, {"name": "items", "type": "int"}, {"name": "cents", "type": "long"},
	{"name": "currency", "type": "string"}, {"name": "coupon", "type": ["null", "string"]},
	{"name": "ordered_at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}`

	revenueFile = `name: %s
in: {topic: %s, time: ordered_at, where: status == "paid"}
group_by: {shop: shop}
window: 1h
measures: {revenue: sum(cents), mean: mean(cents), p99: p99(cents)}
`
)

type order struct {
	ID        string    `avro:"id"`
	Customer  string    `avro:"customer"`
	Shop      string    `avro:"shop"`
	Status    string    `avro:"status"`
	Items     int32     `avro:"items"`
	Cents     int64     `avro:"cents"`
	Currency  string    `avro:"currency"`
	Coupon    *string   `avro:"coupon"`
	OrderedAt time.Time `avro:"ordered_at"`
}

// newOrder spreads the amounts from 1 to 1,000 on a logarithmic scale. Four orders in five are paid.
func newOrder(n int, at time.Time) order {
	random := xxh3.HashString(strconv.Itoa(n))
	o := order{
		ID: fmt.Sprintf("D%016x", random), Customer: fmt.Sprintf("customer-%07d", random>>8%1_000_000), Shop: fmt.Sprintf("shop-%04d", random>>16%shops),
		Status: "paid", Items: int32(1 + random>>28%9), Cents: int64(100 * math.Pow(1000, float64(random>>40)/(1<<24))), Currency: "EUR", OrderedAt: at,
	}
	if random%5 == 0 {
		o.Status = "cancelled"
	}
	if random%7 == 0 {
		o.Coupon = new("WELCOME")
	}
	return o
}

// avroOrders groups by a field. The records' keys are the orders' ids, so every contender shuffles.
func avroOrders(ctx context.Context, l *lab) ([]*figure, error) {
	registry := srfake.New()
	defer registry.Close()
	id, _, err := registry.RegisterSchema("orders-value", sr.Schema{Schema: orderSchema})
	if err != nil {
		return nil, err
	}
	count, schema := l.scaled(summarizedEvents), avro.MustParse(orderSchema)
	first, amounts := time.Now().UTC().Truncate(time.Hour).Add(-longestSpan), map[string][]int64{}
	topic, err := l.fill(ctx, partitions, count, func(n int) stream.Record {
		o := newOrder(n, first.Add(longestSpan/time.Duration(count)*time.Duration(n)).Truncate(time.Millisecond))
		if o.Status == "paid" {
			row := o.Shop + o.OrderedAt.Truncate(time.Hour).Format(time.RFC3339)
			amounts[row] = append(amounts[row], o.Cents)
		}
		value, err := schema.AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), &o)
		if err != nil {
			panic(err) // the schema is that of the type
		}
		return stream.Record{Key: []byte(o.ID), Value: value, TimeMs: o.OrderedAt.UnixMilli()}
	})
	if err != nil {
		return nil, err
	}
	d, err := l.race(ctx, &backlog{
		inputs: []kafka.Topic{topic}, records: int64(count), outputPartitions: 1,
		rekapArgs: func(name string) ([]string, error) {
			path, err := l.writeFile(name+".yaml", revenueFile, name, topic.Name)
			return []string{"perekap", "--summary", path, "--schema-registry", registry.URL()}, err
		},
		// With a shorter grace, Streams drops what a slower partition repartitions after a faster one.
		peerJob:       fmt.Sprintf("kind=orders in=%s registry=%s grace=%d", topic.Name, registry.URL(), longestSpan.Milliseconds()),
		streamsTopics: []string{"-shop-repartition"}, peers: []tuning{{streams, "memory", 1}, {flink, "memory", 1}},
		results: func(ctx context.Context, output kafka.Topic) (digest, error) { return l.revenues(ctx, output, amounts) },
	})
	if err != nil {
		return nil, err
	}
	return append(d.figures(), d.perCPUSecond(atLeast(4)).inHeadline("%s× the Avro records per CPU-second"), d.perSecond(nil), d.memory()), nil
}

// revenues compares the sum and the mean of each window's last row. Its p99 is an estimate, and must be within 1 % of the true one.
func (l *lab) revenues(ctx context.Context, output kafka.Topic, amounts map[string][]int64) (d digest, err error) {
	last := map[string]gjson.Result{}
	err = l.read(ctx, output, func(r *stream.Record) error {
		row := gjson.ParseBytes(r.Value)
		last[row.Get("shop").Str+row.Get("window_start").Str] = row
		return nil
	})
	if err != nil || len(last) != len(amounts) {
		return d, errors.Join(err, fmt.Errorf("there are %d rows, not %d", len(last), len(amounts)))
	}
	for key, cents := range amounts {
		slices.Sort(cents)
		row, p99 := last[key], float64(cents[99*(len(cents)-1)/100])
		mean, ok := new(big.Rat).SetString(row.Get("mean").Raw)
		if !ok || math.Abs(row.Get("p99").Num-p99) > p99/100 {
			return d, fmt.Errorf("%s has the row %s, and its p99 is %g", key, row.Raw, p99)
		}
		d.add(fmt.Append(nil, key, row.Get("revenue").Raw, mean))
	}
	return d, nil
}
