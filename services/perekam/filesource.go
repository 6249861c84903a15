package perekam

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/settings"
)

const (
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9_-][a-zA-Z0-9._-]{0,248}$`)

// Classes are the values of connector.class that perekam runs.
func Classes() []string {
	return []string{"org.apache.kafka.connect.file.FileStreamSourceConnector", "FileStreamSourceConnector", "FileStreamSource"}
}

// FileSource runs the connectors that are configured for Kafka Connect's FileStreamSource.
// Those that come over the REST API may read only under importDir, and nothing if it is empty.
func FileSource(config Config, importDir string) connect.Plugin {
	return connect.Plugin{
		Type:     connect.Source,
		Classes:  Classes(),
		Settings: []string{"file", "topic", "value.converter", "value.converter.schemas.enable"},
		Prepare: func(c connect.Connector) (connect.Task, error) {
			s := &fileSource{Config: config, name: c.Name, log: config.Log.With("connector", c.Name)}
			tuning, err := c.Read(func(r *settings.Section) {
				s.configure(r)
				err := s.placeFile(strings.TrimSpace(r.Text("file")), c.Remote, importDir)
				r.Require("file", err == nil, "%w", err)
			}, connect.Unread{
				Tuning: []string{"batch.size", "key.converter*"},
				Cures:  [][2]string{{"transforms*", "the lines are written as they are; give the transform to the sink connector that reads them"}},
			})
			if err != nil {
				return connect.Task{}, err
			}
			s.problem.Set(connect.ErrStarting)
			return connect.Task{
				Run:    func(ctx context.Context) error { return retry.Loop(ctx, s.log, &s.problem, s.run) },
				Check:  func(context.Context) error { return s.problem.Err() },
				Report: s.report, Tuning: tuning, Offsets: s.offsets, SetOffsets: s.setOffsets,
				Topics: func(context.Context) ([]string, error) { return []string{s.topic}, nil },
			}, nil
		},
	}
}

// fileSource writes each line of a file to a topic.
type fileSource struct {
	Config
	name, topic string
	// The file is at path, within dir. If it is confined, no link may lead out of there.
	dir, path string
	confined  bool
	// asJSON and withSchema are JsonConverter's ways to write a line.
	asJSON, withSchema bool
	log                *slog.Logger

	problem, lastLoss retry.Problem
	leftOut           atomic.Int64
}

func (s *fileSource) configure(c *settings.Section) {
	s.asJSON = c.Choice("value.converter", stringConverter, jsonConverter) == jsonConverter
	s.withSchema = c.Choice("value.converter.schemas.enable", "true", "false") == "true"
	s.topic = strings.TrimSpace(c.Text("topic"))
	c.Require("topic", topicName.MatchString(s.topic), "%.100q is not a topic's name; name the one topic that gets the lines", s.topic)
	c.Require("topic", s.topic == s.Events.Name || !strings.Contains(s.topic, "-rekap-"), "%.100s is named as rekap's own topics are; choose another", s.topic)
}

func (s *fileSource) placeFile(name string, remote bool, importDir string) error {
	if name == "" {
		return errors.New("it is missing; name the file to read, or pipe standard input to `rekap import -`")
	}
	file, err := filepath.Abs(name)
	if err != nil || !remote {
		s.dir, s.path = filepath.Dir(file), filepath.Base(file)
		return err
	}
	if importDir == "" {
		return errors.New("a connector that is registered over REST may read only under --import-dir; start rekap with that flag")
	}
	if s.dir, err = filepath.Abs(importDir); err != nil {
		return err
	}
	outside := fmt.Errorf("%.200q is not a file under --import-dir, which is %s; move it there", name, s.dir)
	relative, err := filepath.Rel(s.dir, file)
	if err != nil || !filepath.IsLocal(relative) || relative == "." {
		return outside
	}
	s.path, s.confined = filepath.ToSlash(relative), true
	files, release, err := s.openDir()
	if err != nil {
		return fmt.Errorf("--import-dir: %w", err)
	}
	defer release()
	if _, err := fs.Stat(files, s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (%w)", outside, err)
	}
	return nil
}

func (s *fileSource) openDir() (files fs.FS, release func(), err error) {
	if !s.confined {
		return os.DirFS(s.dir), func() {}, nil
	}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return nil, nil, err
	}
	return root.FS(), func() { _ = root.Close() }, nil
}

func (s *fileSource) file() string { return filepath.Join(s.dir, s.path) }

func (s *fileSource) report(_ context.Context, report *jobstatus.Report) {
	report.OutputTopics = []string{s.topic}
	if report.Problem != nil {
		return
	}
	if _, err := os.Stat(s.file()); errors.Is(err, fs.ErrNotExist) {
		report.Warn(fmt.Sprintf("waiting for %s to appear; check the path", s.file()))
	}
	if loss := s.lastLoss.Err(); loss != nil {
		report.Warn(loss.Error())
	}
}
