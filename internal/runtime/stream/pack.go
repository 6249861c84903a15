package stream

import (
	"encoding/binary"
	"errors"
	"time"
)

// PackInts appends numbers as varints.
func PackInts(buf []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		buf = binary.AppendVarint(buf, n)
	}
	return buf
}

// PackBytes appends data with its length. Nil stays distinct from empty.
func PackBytes(buf, data []byte) []byte {
	if data == nil {
		return PackInts(buf, -1)
	}
	return append(PackInts(buf, int64(len(data))), data...)
}

// PackString appends text with its length.
func PackString(buf []byte, text string) []byte {
	return append(PackInts(buf, int64(len(text))), text...)
}

// PackTime appends an instant to the nanosecond.
func PackTime(buf []byte, at time.Time) []byte {
	return PackInts(buf, at.Unix(), int64(at.Nanosecond()))
}

// Unpacker reads what the Pack functions wrote. After a fault it returns zero
// values, so a decoder checks once, with Done.
type Unpacker struct {
	Data   []byte
	broken bool
}

// Int reads one number.
func (u *Unpacker) Int() int64 {
	n, size := binary.Varint(u.Data)
	if size <= 0 {
		u.fail()
		return 0
	}
	u.Data = u.Data[size:]
	return n
}

// Count reads the length of a list. Damage cannot make it larger than the data.
func (u *Unpacker) Count() int {
	n := u.Int()
	if n < 0 || n > int64(len(u.Data)) {
		u.fail()
		return 0
	}
	return int(n)
}

// Bytes reads data or text. The result shares memory with the input.
func (u *Unpacker) Bytes() []byte {
	n := u.Int()
	if n < -1 || n > int64(len(u.Data)) {
		u.fail()
	}
	if n == -1 || u.broken {
		return nil
	}
	data := u.Data[:n:n]
	u.Data = u.Data[n:]
	return data
}

// Time reads an instant, in UTC.
func (u *Unpacker) Time() time.Time { return time.Unix(u.Int(), u.Int()).UTC() }

// Check takes the error of whatever has decoded a part of the data, for Done to report.
func (u *Unpacker) Check(err error) {
	if err != nil {
		u.fail()
	}
}

// Done returns an error unless the data was read exactly to its end.
func (u *Unpacker) Done() error {
	if u.broken || len(u.Data) > 0 {
		return errors.New("the value does not have the expected length")
	}
	return nil
}

func (u *Unpacker) fail() { u.Data, u.broken = nil, true }
