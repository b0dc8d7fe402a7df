// Command firn runs and administers Firn, a Kafka-protocol broker that keeps its data in a bucket.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		// A second Ctrl-C ends the process at once. SIGTERM stays caught, since supervisors repeat it.
		signal.Ignore(syscall.SIGTERM)
		stop()
	})
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "firn:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "firn",
		Short: "A Kafka-protocol broker that keeps its data in a bucket",
		Long: `Firn is a Kafka-protocol broker that keeps its data in a bucket. Start with: firn dev

The flags of dev and agent are also variables: --data-dir is FIRN_DATA_DIR.
So are the flags that say how to reach a cluster: --bootstrap is FIRN_BOOTSTRAP.`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newDevCommand(),
		newAgentCommand(),
		newTopicCommand(),
		newProduceCommand(),
		newConsumeCommand(),
		newGroupCommand(),
		newUserCommand(),
		newACLCommand(),
		newClusterCommand(),
		newVersionCommand(),
	)
	return root
}
