package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is for builds outside a clone: -ldflags "-X github.com/rekap/rekap/internal/cli.version=v1.2.3".
var version string

func versionLine() string {
	return fmt.Sprintf("rekap %s (%s, %s/%s)", versionName(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// versionName falls back on what Go recorded: the tag or, as in a workspace, only the commit.
func versionName() string {
	recorded := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		recorded = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" && recorded == "(devel)" {
				recorded = fmt.Sprintf("%.12s", setting.Value)
			}
		}
	}
	return cmp.Or(version, recorded, "(devel)")
}
