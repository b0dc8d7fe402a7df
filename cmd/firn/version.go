package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set in a release, by -ldflags "-X main.version=1.2.3".
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func newVersionCommand() *cobra.Command {
	var p printer
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this binary",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p.out = cmd.OutOrStdout()
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return p.say(map[string]string{"version": buildVersion(), "go": runtime.Version(), "platform": platform},
				"firn %s (%s, %s)", buildVersion(), runtime.Version(), platform)
		},
	}
	cmd.Flags().BoolVar(&p.asJSON, "json", false, "print JSON")
	return cmd
}
