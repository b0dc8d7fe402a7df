package main

import (
	"github.com/spf13/cobra"

	"firn/agent/auth/certs"
)

func newClusterCACommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ca",
		Short:   "Print the certificate that clients must trust, derived from FIRN_SECRET",
		Example: "  firn cluster ca > firn-ca.pem",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			secrets, err := readFleetSecrets()
			if err != nil {
				return err
			}
			authority, err := certs.New(secrets...)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(authority.PEM())
			return err
		},
	}
}
