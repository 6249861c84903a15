package measure

import (
	"math/big"
	"strconv"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/decimal"
)

const (
	// The accuracy leaves room within 1 % for rounding to so many digits. It shapes the state.
	accuracy, significantDigits = 0.0099, 6
	// Values from 1 to a million fall in this many bins. All that a measure takes fall in about 6,300.
	usualBins = 700
)

var bins, _ = mapping.NewLogarithmicMapping(accuracy) // it fails only for an accuracy outside 0 to 1

// quantiles is a DDSketch whose bins are never collapsed, so it does not depend on the order of its values.
type quantiles struct{ sketch *ddsketch.DDSketch }

func newQuantiles() *quantiles {
	return &quantiles{ddsketch.NewDDSketchFromStoreProvider(bins, store.BufferedPaginatedStoreConstructor)}
}

// These fail only for values and mappings that no measure has.
func (q *quantiles) add(value float64)      { stream.Abort(q.sketch.Add(value)) }
func (q *quantiles) merge(other *quantiles) { stream.Abort(q.sketch.MergeWith(other.sketch)) }

func (q *quantiles) pack(buf []byte) []byte {
	encoded := []byte{}
	q.sketch.Encode(&encoded, true)
	return stream.PackBytes(buf, encoded)
}

func (q *quantiles) unpack(data []byte) error { return q.sketch.DecodeAndMergeWith(data) }

// at takes the rank itself, as the sketch would compute it in floating point and could miss it by one.
func (q *quantiles) at(rank float64) float64 {
	negative, positive := q.sketch.GetNegativeValueStore(), q.sketch.GetPositiveValueStore()
	switch below, zeros := negative.TotalCount(), q.sketch.GetZeroCount(); {
	case rank < below:
		return -bins.Value(negative.KeyAtRank(below - 1 - rank))
	case rank < below+zeros:
		return 0
	default:
		return bins.Value(positive.KeyAtRank(rank - below - zeros))
	}
}

// percentile is exact at the two ends, and never lies beyond them.
func (a *accumulator) percentile(quantile *big.Rat) string {
	rank := big.NewInt(a.count - 1)
	rank.Mul(rank, quantile.Num()).Quo(rank, quantile.Denom())
	estimate, _ := decimal.Parse(strconv.FormatFloat(a.quantiles.at(float64(rank.Int64())), 'e', significantDigits-1, 64))
	switch rounded, _ := estimate.Fixed(); {
	case rank.Sign() == 0, !a.min.Less(&rounded):
		return a.min.String()
	case rank.Int64() == a.count-1, !rounded.Less(&a.max):
		return a.max.String()
	default:
		return estimate.String()
	}
}
