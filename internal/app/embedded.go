package app

import (
	"context"
	"fmt"
	"net"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/settings"
)

func (p *process) claimFolder(data string) (err error) {
	if p.folder, err = embedded.OpenFolder(data, p.log); err == nil {
		p.atExit(p.folder.Close)
	}
	return err
}

// openOutbox is for a folder that another process holds.
func (p *process) openOutbox(ctx context.Context, data string) (*embedded.Outbox, error) {
	db, err := database.OpenSQLite(embedded.StatePath(data))
	if err != nil {
		return nil, err
	}
	p.atExit(db.Close)
	outbox, err := embedded.NewOutbox(context.WithoutCancel(ctx), db)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", db.Name, err)
	}
	return outbox, nil
}

// embedKafka starts the broker of the claimed folder, points config at it, and also returns the way to commit that is safe on it.
func (p *process) embedKafka(ctx context.Context, address string, takeOver bool, config *kafka.Config) (*embedded.Outbox, *embedded.Broker, error) {
	ctx = context.WithoutCancel(ctx)
	outbox, err := p.folder.OpenOutbox(ctx, takeOver)
	if err != nil {
		return nil, nil, err
	}
	p.atExit(outbox.Close)
	// Tokens do not guard the broker, so with them it is open to others only on request.
	private, defaults := address == "" && (p.private || p.access.Guarded()), []string{defaultKafkaAddress, anyLoopbackPort}
	if private {
		defaults = defaults[1:]
	}
	if resolved, err := net.ResolveTCPAddr("tcp", address); address != "" && err == nil && (resolved.IP == nil || resolved.IP.IsUnspecified()) {
		return nil, nil, settings.Usagef("--kafka-listen: the broker tells its clients to connect to this address, so it cannot be a wildcard; give one of this host's")
	}
	listener, err := p.listen("--kafka-listen", address, defaults...)
	if err != nil {
		return nil, nil, err
	}
	broker, err := p.folder.StartBroker(ctx, listener, outbox, private)
	if err != nil {
		return nil, nil, err
	}
	p.atExit(broker.Close)
	config.Brokers, config.Password, config.Solo = broker.Address(), broker.Password(), true
	return outbox, broker, nil
}
