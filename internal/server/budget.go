package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/server/api"
)

// The limits of a request. Its size holds both before and after unpacking.
const (
	MaxRequestBytes = 4 << 20
	MaxRequestItems = 10_000
)

const (
	// So many bytes of requests may be arriving at once, and so many be decoded.
	arrivingBytes, decodedBytes = 32 << 20, 32 << 20
	// The start of a request needs no room, nor does a request that is cheap to decode. So large ones never hold up health or a sensor.
	freeStartBytes, freeDecodedBytes = 64 << 10, 32 << 10
	// itemBytes is what an item costs once it is decoded and has its result.
	itemBytes = 256
	// An upload that takes longer than slowChunk for a chunk gives back the room that it has not filled.
	chunkBytes, slowChunk = 256 << 10, 500 * time.Millisecond
	// roomTimeout is how long a call waits for room, unless it is a stream of requests.
	roomTimeout, uploadTimeout = 2 * time.Second, time.Minute
)

// The refusals of a request that is not decoded.
var (
	ErrBusy     = api.Error(codes.ResourceExhausted, "QUEUE_FULL", "too many requests are under way; send this one again after a pause")
	ErrTooLarge = api.Error(codes.InvalidArgument, "BODY_TOO_LARGE", fmt.Sprintf(
		"a request may have %d events and %d MiB, unpacked; split it, or use `rekap import`", MaxRequestItems, MaxRequestBytes>>20))

	errUploadTooSlow = api.Error(codes.DeadlineExceeded, "UPLOAD_TOO_SLOW", fmt.Sprintf("a request must arrive within %s; split it", uploadTimeout))
)

// DecodedCost is about the memory that a request of this size and so many items takes while it is handled.
func DecodedCost(size, items int) int64 { return int64(2*size + itemBytes*min(items, MaxRequestItems)) }

// budget bounds the bytes of all requests to a server together.
type budget struct{ arriving, decoded *semaphore.Weighted }

func newBudget() *budget {
	return &budget{arriving: semaphore.NewWeighted(arrivingBytes), decoded: semaphore.NewWeighted(decodedBytes)}
}

// share is one call's part of the budget.
type share struct {
	*budget
	// waits is set for a stream of requests, which waits for room as long as it takes.
	waits bool

	mu      sync.Mutex
	release func()
}

type shareKey struct{}

// Release gives back the room of a call's latest request, once its handler has no more use for it. The call's end does so too.
func Release(ctx context.Context) {
	if s, ok := ctx.Value(shareKey{}).(*share); ok {
		s.hold(nil)
	}
}

func (s *share) hold(release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.release != nil {
		s.release()
	}
	s.release = release
}

func acquire(ctx context.Context, room *semaphore.Weighted, n int64, waits bool) error {
	if !waits {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, roomTimeout)
		defer cancel()
	}
	if room.Acquire(ctx, n) != nil {
		return ErrBusy
	}
	return nil
}

// receive reads a request, whose size is negative if it is not known, and holds the room that cost asks for.
// With an error, it returns what has arrived.
func (s *share) receive(ctx context.Context, body io.Reader, size int64, cost func([]byte) (int64, error)) ([]byte, error) {
	s.hold(nil)
	if size > MaxRequestBytes {
		return nil, ErrTooLarge
	}
	u := &upload{share: s, body: body, left: size, sizeIsKnown: size >= 0}
	if !u.sizeIsKnown {
		u.left = MaxRequestBytes + 1
	}
	defer func() { s.arriving.Release(u.held) }()
	data, err := u.read(ctx)
	if err != nil {
		return data, err
	}
	if len(data) > MaxRequestBytes {
		return data, ErrTooLarge
	}
	n, err := cost(data)
	if err != nil || n <= freeDecodedBytes {
		return data, err
	}
	if err := acquire(ctx, s.decoded, n, s.waits); err != nil {
		return data, err
	}
	release := sync.OnceFunc(func() { s.decoded.Release(n) })
	unhook := context.AfterFunc(ctx, release)
	s.hold(func() { unhook(); release() })
	return data, nil
}

// upload is a request while it arrives.
type upload struct {
	*share
	body        io.Reader
	sizeIsKnown bool
	// left is what may still come. Of the room that is held, unused is not filled yet.
	left, held, unused int64
}

// read takes room for all the rest at once, since uploads that each had a part could wait for each other.
func (u *upload) read(ctx context.Context) ([]byte, error) {
	start := make([]byte, min(u.left, freeStartBytes))
	n, err := io.ReadFull(u.body, start)
	if start, err = u.arrived(start[:n], err); err != nil || u.left == 0 {
		return start, err
	}
	if err := acquire(ctx, u.arriving, u.left, u.waits); err != nil {
		return start, err
	}
	u.held, u.unused = u.left, u.left
	chunks, timeout := [][]byte{start}, time.After(uploadTimeout)
	for u.left > 0 {
		chunk, err := u.readChunk(ctx, timeout)
		if err != nil {
			return start, err
		}
		chunks = append(chunks, chunk)
	}
	return bytes.Join(chunks, nil), nil
}

func (u *upload) readChunk(ctx context.Context, timeout <-chan time.Time) ([]byte, error) {
	size := min(u.left, chunkBytes)
	if u.unused == 0 {
		if err := acquire(ctx, u.arriving, size, false); err != nil {
			return nil, err
		}
		u.held, u.unused = u.held+size, size
	}
	u.unused -= size
	chunk, done := make([]byte, size), make(chan error, 1)
	go func() { // the call's end interrupts it
		n, err := io.ReadFull(u.body, chunk)
		chunk = chunk[:n]
		done <- err
	}()
	for slow := time.After(slowChunk); ; {
		select {
		case err := <-done:
			return u.arrived(chunk, err)
		case <-slow:
			u.arriving.Release(u.unused)
			u.held, u.unused = u.held-u.unused, 0
		case <-timeout:
			return nil, errUploadTooSlow
		}
	}
}

func (u *upload) arrived(chunk []byte, err error) ([]byte, error) {
	u.left -= int64(len(chunk))
	if !u.sizeIsKnown && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		u.left, err = 0, nil
	}
	return chunk, err
}
