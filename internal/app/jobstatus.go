package app

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Status has this much of each job's file.
const shownFileBytes = 8 << 10

// withFiles adds to a service's status the file of each summary and join, as it was read at the start.
func (j *Jobs) withFiles(service server.Service) server.Service {
	report := service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		report(ctx, status)
		for _, job := range status.GetJobs() {
			if own := j.named(job.GetName()); own != nil {
				text, _ := settings.Read(bytes.NewReader(own.text), 2*len(own.text)) // it was read so before
				job.FileName = strings.ToValidUTF8(filepath.Base(own.path), "?")
				job.FileText = strings.ToValidUTF8(string(text[:min(len(text), shownFileBytes)]), "?")
			}
		}
	}
	return service
}

func (p *process) leaveOut(files ...WrongFile) {
	for _, wrong := range files {
		p.log.Error("a job's file is wrong, and the others go on; correct it, and restart the process", "file", wrong.Path, "cause", wrong.cause())
	}
	p.wrongFiles = append(p.wrongFiles, files...)
}

// withWrongFiles adds the files that the process has left out to a service's status.
func (p *process) withWrongFiles(service server.Service) server.Service {
	report := service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		if report != nil {
			report(ctx, status)
		}
		for _, wrong := range p.wrongFiles {
			api.AddJob(status, jobstatus.Report{Name: filepath.Base(wrong.Path), Kind: jobstatus.WrongFile, Problem: errors.New(wrong.cause()), Failed: true})
		}
	}
	return service
}

// refuse leaves out a summary of the folder. For any other job, it returns the cause.
func (a *assembly) refuse(name string, cause error) error {
	own := a.Jobs.named(name)
	if cause == nil || own == nil || !own.isolated {
		return cause
	}
	a.leaveOut(a.Jobs.remove(own, cause))
	return nil
}

// withoutJobs stands for a service that has no job in the folder, so that one deployment fits any folder.
func (a *assembly) withoutJobs(name string) server.Service {
	a.log.Warn("--jobs has nothing for this service", "service", name)
	return server.Service{Name: name, Run: func(ctx context.Context) error { <-ctx.Done(); return nil }}
}
