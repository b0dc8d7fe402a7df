package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"firn/agent/recovery"
	"firn/metadata/store"
	"firn/tier/bucket"
)

const busyNoteInterval = 15 * time.Second

func newClusterRecoverCommand() *cobra.Command {
	var bucketURL string
	var confirmed bool
	cmd := &cobra.Command{
		Use:   "recover --bucket URL [--yes]",
		Short: "Rebuild a cluster from its bucket, after the disks of its agents were lost",
		Long: `Rebuild a cluster from its bucket, after the disks of its agents were lost.

Whatever had not reached the bucket, as a rule the last 10 seconds, is given up for good.
If the old disks still exist, start their agents instead: that loses nothing.

A parked cluster is recovered only if its bucket has lost records since.

Without --yes this shows what would be restored, and changes nothing.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := recoverCluster(cmd, bucketURL, confirmed)
			if errors.Is(err, store.ErrParked) {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Nothing to recover: %v.\n", err)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&bucketURL, "bucket", "", bucketHelp)
	cmd.Flags().BoolVar(&confirmed, "yes", false, "recover, and accept the loss of what the bucket lacks")
	return cmd
}

func recoverCluster(cmd *cobra.Command, bucketURL string, confirmed bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if bucketURL == "" {
		return errors.New("no bucket is set: pass the cluster's --bucket URL")
	}
	b, err := bucket.Open(ctx, bucketURL)
	if err != nil {
		return err
	}
	warnings := rate.Sometimes{Interval: busyNoteInterval}
	ctx = bucket.Persist(ctx, func(err error) {
		warnings.Do(func() { cmd.PrintErrf("Waiting for the bucket, which is busy: %v\n", err) })
	})
	// Surveying first finds an unreadable object while nothing has been changed.
	report, err := recovery.Survey(ctx, b)
	if err != nil {
		return err
	}
	if !confirmed {
		return printRecovery(out, report, "Nothing was changed, and whether the cluster is still running was not checked.\nTo recover, run this again with --yes.")
	}
	cmd.PrintErrf("Waiting %v, in which a live cluster would veto the recovery...\n", store.NoticePeriod)
	if report, err = recovery.Run(ctx, b, store.NoticePeriod); err != nil {
		return err
	}
	return printRecovery(out, report, fmt.Sprintf("Recovered into era %d. Start agents with this bucket; any that are waiting carry on by themselves.", report.Era))
}

func printRecovery(out io.Writer, report *recovery.Report, ending string) error {
	var text strings.Builder
	snapshot := "none reached the bucket"
	if at := report.SnapshotTime; !at.IsZero() {
		snapshot = "as last changed at " + at.UTC().Format(time.RFC3339)
	}
	fmt.Fprintf(&text, "Cluster:  %s\nMetadata: %s\nVoters:  ", report.ClusterID, snapshot)
	for _, voter := range report.Voters {
		fmt.Fprintf(&text, " %s", voter.Address)
	}
	text.WriteString("\n\n")
	if err := printRecoveredTopics(&text, report.Partitions); err != nil {
		return err
	}
	text.WriteString("\nMay be incomplete:\n  every partition: records written after the lost agents' last uploads; committed offsets past the end go back to it\n")
	for _, caveat := range caveatsOf(report) {
		fmt.Fprintf(&text, "  %s\n", caveat)
	}
	_, err := fmt.Fprintf(out, "%s\n%s\n", text.String(), ending)
	return err
}

func printRecoveredTopics(out io.Writer, partitions []recovery.Partition) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "TOPIC\tPARTITIONS\tOFFSETS\tNOT YET IN SEGMENTS")
	var count, offsets, packed int64
	for i, p := range partitions {
		count, offsets, packed = count+1, offsets+p.End-p.Start, packed+p.End-max(p.ManifestEnd, p.Start)
		if i+1 == len(partitions) || partitions[i+1].Topic != p.Topic {
			_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", p.Topic, count, offsets, packed)
			count, offsets, packed = 0, 0, 0
		}
	}
	return table.Flush()
}

func caveatsOf(report *recovery.Report) (caveats []string) {
	for _, p := range report.Partitions {
		if p.StrandedEnd > p.End {
			caveats = append(caveats, fmt.Sprintf("%s-%d: ends at offset %d; a gap keeps out packed records up to %d", p.Topic, p.ID.Index, p.End, p.StrandedEnd))
		}
		if p.ParkedEnd > p.End {
			caveats = append(caveats, fmt.Sprintf("%s-%d: ends at offset %d, but the bucket once held it up to %d", p.Topic, p.ID.Index, p.End, p.ParkedEnd))
		}
		if len(p.Open) > 0 && len(report.Transactions) == 0 {
			caveats = append(caveats, fmt.Sprintf("%s-%d: %d open transaction(s), aborted unless a recovered record shows a commit", p.Topic, p.ID.Index, len(p.Open)))
		}
	}
	for _, outcome := range report.Transactions {
		caveats = append(caveats, outcome.String())
	}
	for _, id := range report.Unknown {
		caveats = append(caveats, fmt.Sprintf("%s: created after the last metadata snapshot, so not restored", id))
	}
	for _, err := range report.Damaged {
		caveats = append(caveats, err.Error())
	}
	if report.KeptPacks {
		caveats = append(caveats, "the lost era's packs stay in the bucket under tails/; delete that era's folder once you need none of them")
	}
	return caveats
}
