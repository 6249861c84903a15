package retry

import (
	"errors"
	"sync"
)

// Problem holds the error that keeps some work from running, for health and status.
type Problem struct {
	mu  sync.Mutex
	err error
}

// Set records an error; nil clears it.
func (p *Problem) Set(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = err
}

// Clear clears the error if it is that one.
func (p *Problem) Clear(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(p.err, err) {
		p.err = nil
	}
}

// Err returns the error, or nil.
func (p *Problem) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}
