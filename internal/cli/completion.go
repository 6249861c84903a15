package cli

import (
	"io"
	"maps"
	"os"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

// Each script has the shell run rekap with the line so far in COMP_LINE, so it never goes out of date.
var completionScripts = map[string]string{
	"bash": "complete -o default -C rekap rekap\n",
	"zsh": `(( $+functions[compdef] )) || { autoload -U compinit && compinit }
autoload -U +X bashcompinit && bashcompinit
complete -o default -C rekap rekap
`,
	"fish": `function __rekap_complete
    COMP_LINE=(commandline -cp | string collect) rekap
end
complete -c rekap -a '(__rekap_complete)'
`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (cmd *completionCommand) Help() string {
	return `Load the output in the shell's startup file: with source <(…) in bash and zsh, and with … | source in fish. Examples:

    rekap completion bash
    rekap completion fish`
}

func (cmd *completionCommand) Run(c *console) error {
	_, err := io.WriteString(c.out, completionScripts[cmd.Shell])
	return err
}

// answerShell prints the completions if a shell is asking for them, and reports whether one was.
func answerShell(parser *kong.Kong) bool {
	if os.Getenv("COMP_LINE") == "" {
		return false
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(periods)), func(name string) bool { return name == "" })
	kongplete.Complete(parser, kongplete.WithPredictor("period", complete.PredictSet(names...)))
	return true
}
