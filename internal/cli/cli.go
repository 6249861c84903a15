// Package cli is the rekap command's flags and output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/settings"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

type commands struct {
	Up        upCommand        `cmd:"" help:"Run every service in one process; import files and print their summaries."`
	Import    importCommand    `cmd:"" help:"Send files of readings to a running rekap, or the rows of any file to a topic."`
	Sample    sampleCommand    `cmd:"" help:"Show the fields and types of a topic's last records."`
	Try       tryCommand       `cmd:"" help:"Run a summary's file on its input's last records, and write nothing."`
	Summaries summariesCommand `cmd:"" help:"Print summaries from the history."`
	Watch     watchCommand     `cmd:"" help:"Print the latest summary of each device or group, then every update."`
	Devices   devicesCommand   `cmd:"" help:"List the devices and when each was last heard, or only the silent ones."`
	Latest    latestCommand    `cmd:"" help:"Print each device's last reading, beside the summary of its window."`
	Worst     worstCommand     `cmd:"" help:"Print the worst devices of a span of time."`
	Readings  readingsCommand  `cmd:"" help:"Print the raw readings behind a summary, and what became of each."`
	Simulate  simulateCommand  `cmd:"" help:"Send the readings of a made-up fleet, with the faults of a real one."`
	Status    statusCommand    `cmd:"" help:"Show health, progress and the books: what became of every record."`
	Advise    adviseCommand    `cmd:"" help:"Measure how far apart the partners of a join are, and recommend a window."`
	Perekam   perekamCommand   `cmd:"" help:"Run the service that records readings on Kafka."`
	Perekap   perekapCommand   `cmd:"" help:"Run the service that summarizes them."`
	Sink      sinkCommand      `cmd:"" help:"Run the service that writes summaries to SQL."`
	Joiner    joinerCommand    `cmd:"" help:"Run the service that joins streams and tables."`
	Web       webCommand       `cmd:"" help:"Run the service that shows the page and answers queries over HTTP."`

	Operating operatingCommands `embed:""`

	Completion completionCommand `cmd:"" help:"Print the script that makes a shell complete rekap's commands and flags."`
	// It has no variable, as REKAP_VERSION is a likely name for an image's tag.
	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

// console is where a command reads and writes. Results go to out, and all else to err.
type console struct {
	in       io.Reader
	out, err io.Writer
	// command is the name of the one that runs.
	command string
}

func (c *console) say(format string, args ...any) {
	fmt.Fprintln(c.err, printable(fmt.Sprintf(format, args...)))
}

// errReported fails a command whose errors have already been printed.
var errReported = errors.New("already reported")

func reportedIf(failed bool) error {
	if failed {
		return errReported
	}
	return nil
}

// newParser calls answered when a flag such as --help has done all that was asked.
func newParser(ctx context.Context, c *console, answered func()) *kong.Kong {
	return kong.Must(new(commands),
		kong.Name("rekap"),
		kong.Description("Exact summaries, joins and SQL tables, on Kafka. Start with: rekap up --summary JOB.yaml FILE"),
		kong.DefaultEnvars("REKAP"),
		kong.Resolvers(kong.ResolverFunc(prefixedDefault)),
		kong.WithHyphenPrefixedParameters(true), // for --valid-range -40..85 and --tz -05:00
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 110}),
		kong.Writers(c.out, c.err),
		kong.Exit(func(int) { answered() }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(c),
		kong.Vars{"version": versionLine()},
	)
}

// Run runs the command in args, and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &console{in: stdin, out: stdout, err: stderr}
	helped := false
	parser := newParser(ctx, c, func() { helped = true })
	if answerShell(parser) {
		return exitDone
	}
	if len(args) == 0 {
		parser.Stdout = stderr
		_, _ = parser.Parse([]string{"--help"}) // the parser only prints the help
		return exitUsage
	}
	command, err := parser.Parse(args)
	if helped {
		return exitDone
	}
	if err != nil {
		err = settings.Usagef("%w", err)
	} else {
		c.command = command.Selected().Name
		syscall.Umask(0o077) // SQLite and the embedded broker choose their files' modes themselves
		err = command.Run()
	}
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errReported):
		return exitFailed
	case errors.As(err, new(settings.UsageError)):
		c.say("rekap: %s (see --help)", oneLine(err.Error()))
		return exitUsage
	default:
		c.say("rekap: %s", oneLine(remote.Message(err)))
		return exitFailed
	}
}

// oneLine is for errors that errors.Join made.
func oneLine(message string) string { return strings.ReplaceAll(message, "\n", "; ") }
