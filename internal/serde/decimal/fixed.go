package decimal

import (
	"math/big"
	"math/bits"

	"github.com/holiman/uint256"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// A Fixed that stands for one value has up to WholeDigits before the point, and Decimals after it.
const (
	WholeDigits = 18
	Decimals    = 9
)

// Means and deviations are rounded to this many decimals.
const statisticDecimals = 6

// Fixed counts billionths in two's complement. Its 256 bits hold the sum of any number of values, and of their squares.
type Fixed struct{ units uint256.Int }

var fixedLimit = uint256.MustFromDecimal("1000000000000000000000000000")

// Fixed rounds n half away from zero, and reports whether it is within the digits of a value.
func (n Number) Fixed() (f Fixed, fits bool) {
	negative := n.coefficient < 0
	if n.large == nil {
		n = n.Round(Decimals)
		f.units[1], f.units[0] = bits.Mul64(magnitude(n.coefficient), uint64(powersOfTen[Decimals-n.scale]))
	} else {
		negative = n.large.Sign() < 0
		units := n.Round(Decimals).Abs().Mul(Int(powersOfTen[Decimals])).rat().Num()
		if overflow := f.units.SetFromBig(units); overflow {
			return Fixed{}, false
		}
	}
	fits = f.units.Lt(fixedLimit)
	if negative {
		f.units.Neg(&f.units)
	}
	return f, fits
}

// Add adds other to f.
func (f *Fixed) Add(other *Fixed) { f.units.Add(&f.units, &other.units) }

// AddSquare adds the square of a value to f, which then counts squared billionths.
func (f *Fixed) AddSquare(value *Fixed) {
	var square uint256.Int
	f.units.Add(&f.units, square.Mul(&value.units, &value.units))
}

// Less reports whether f is below other.
func (f *Fixed) Less(other *Fixed) bool { return f.units.Slt(&other.units) }

func (f *Fixed) split() (negative bool, size uint256.Int) {
	size.Abs(&f.units)
	return f.units.Sign() < 0, size
}

// Float is the nearest float64, to within a few units of its last place.
func (f *Fixed) Float() float64 {
	negative, size := f.split()
	if negative {
		return -size.Float64() / 1e9
	}
	return size.Float64() / 1e9
}

// Hash is the same for equal values.
func (f *Fixed) Hash() uint64 { return f.units[0] ^ f.units[1]*0x9e3779b97f4a7c15 }

// String is the shortest decimal text.
func (f *Fixed) String() string {
	negative, size := f.split()
	return formatScaled(negative, size.Dec(), Decimals)
}

// Mean divides a sum by its count, and rounds half away from zero.
func Mean(sum *Fixed, count int64) string {
	negative, size := sum.split()
	unit := uint256.NewInt(uint64(powersOfTen[Decimals-statisticDecimals]))
	// Half a unit is a whole number of billionths, so the remainder of the first division cannot change the rounding.
	size.Div(&size, uint256.NewInt(uint64(count))).AddUint64(&size, unit.Uint64()/2).Div(&size, unit)
	return formatScaled(negative, size.Dec(), statisticDecimals)
}

// Deviation is the sample standard deviation of at least two values, rounded half away from zero.
func Deviation(sum, squares *Fixed, count int64) string {
	_, size := sum.split()
	n, total := big.NewInt(count), size.ToBig()
	variance := new(big.Int).Sub(new(big.Int).Mul(n, squares.units.ToBig()), total.Mul(total, total))
	variance.Quo(variance, n).Quo(variance, big.NewInt(count-1))
	// The root of the truncated variance is the truncated root, in billionths.
	unit := powersOfTen[Decimals-statisticDecimals]
	root := new(big.Int).Sqrt(variance.Abs(variance))
	return formatScaled(false, root.Quo(root.Add(root, big.NewInt(unit/2)), big.NewInt(unit)).String(), statisticDecimals)
}

// Pack appends the number of words that the size takes, with the sign, and then those words.
func (f *Fixed) Pack(buf []byte) []byte {
	negative, size := f.split()
	words := (size.BitLen() + 63) / 64
	if negative {
		buf = stream.PackInts(buf, int64(-words))
	} else {
		buf = stream.PackInts(buf, int64(words))
	}
	for _, word := range size[:words] {
		buf = stream.PackInts(buf, int64(word))
	}
	return buf
}

// Unpack is the inverse of Pack.
func (f *Fixed) Unpack(u *stream.Unpacker) {
	words := u.Int()
	for i := range min(magnitude(words), uint64(len(f.units))) {
		f.units[i] = uint64(u.Int())
	}
	if words < 0 {
		f.units.Neg(&f.units)
	}
}
