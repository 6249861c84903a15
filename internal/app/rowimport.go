package app

import (
	"context"

	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/server/rowimport"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// ImportDirectly sends rows to Kafka itself, where no rekap need run.
func ImportDirectly(ctx context.Context, options *Options, pipeline Pipeline, rows *importer.Rows) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		pipeline.Kafka.TrustTopicNames = true // no offset is kept
		cluster, err := p.connect(pipeline.Kafka)
		if err != nil {
			return err
		}
		service := rowimport.New(cluster, pipeline.Events)
		return rows.Send(ctx, func(ctx context.Context, request *rekapv1.ImportRowsRequest) error {
			_, err := service.ImportRows(ctx, request)
			return err
		})
	})
}
