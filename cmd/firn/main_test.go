package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func execute(ctx context.Context, out io.Writer, args ...string) error {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(out)
	return root.ExecuteContext(ctx)
}

func TestEveryFlagIsAVariableAndTheFlagWins(t *testing.T) {
	t.Setenv("FIRN_DATA_DIR", "\ufeff /var/lib/firn\r\n")
	t.Setenv("FIRN_RACK", "from-variable")
	t.Setenv("FIRN_LISTEN", "A=127.0.0.1:1, B=127.0.0.1:2")
	t.Setenv("FIRN_SET", "log.cleanup.policy=compact,delete,num.partitions=3 super.users=User:CN=a,OU=b;User:c")
	flags := newAgentCommand().Flags()
	require.NoError(t, flags.Parse([]string{"--rack", "from-flag"}))
	require.NoError(t, readVariables(flags))
	require.Equal(t, "/var/lib/firn", flags.Lookup("data-dir").Value.String())
	require.Equal(t, "from-flag", flags.Lookup("rack").Value.String())
	for name, want := range map[string][]string{
		"listen": {"A=127.0.0.1:1", "B=127.0.0.1:2"},
		"set":    {"log.cleanup.policy=compact,delete", "num.partitions=3", "super.users=User:CN=a,OU=b;User:c"},
	} {
		got, err := flags.GetStringArray(name)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	t.Setenv("FIRN_DRAIN_TIMEOUT", "soon")
	require.ErrorContains(t, readVariables(newAgentCommand().Flags()), "FIRN_DRAIN_TIMEOUT")
}

func TestASecretReadsTheSameFromAVariableAndAFile(t *testing.T) {
	const secret = "0f3b7c1d9e2a4856\nb0c7d3e1f9a24c68"
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(secret+"\n", "\n", " \r\n  ")), 0o600))
	var fromVariable, fromFile bytes.Buffer
	t.Setenv("FIRN_SECRET", secret)
	require.NoError(t, execute(t.Context(), &fromVariable, "cluster", "ca"))
	t.Setenv("FIRN_SECRET_FILE", path)
	require.ErrorContains(t, execute(t.Context(), io.Discard, "cluster", "ca"), "unset one")
	t.Setenv("FIRN_SECRET", "")
	require.NoError(t, execute(t.Context(), &fromFile, "cluster", "ca"))
	require.Contains(t, fromFile.String(), "BEGIN CERTIFICATE")
	require.Equal(t, fromVariable.String(), fromFile.String())

	require.NoError(t, os.WriteFile(path, []byte("\xff\xfe"+strings.Join(strings.Split(secret, ""), "\x00")), 0o600))
	require.ErrorContains(t, execute(t.Context(), io.Discard, "cluster", "ca"), "UTF-16")
}

func TestBadFlagsNameTheFix(t *testing.T) {
	for want, args := range map[string][]string{
		"choose 1 to 9":     {"dev", "--agents", "0"},
		"choose 0 to":       {"dev", "--port", "70000"},
		"firn agent --help": {"agent", "--buckett", "x"},
		"with its unit":     {"agent", "--disk-budget", "100"},
		"such as 100GiB":    {"agent", "--disk-budget", "1,5GiB"},
		"above zero":        {"agent", "--drain-timeout", "0s"},
		"use text or json":  {"agent", "--log-format", "xml"},
		"holds no cluster":  {"cluster", "recover", "--bucket", "file://" + t.TempDir()},
	} {
		require.ErrorContains(t, execute(t.Context(), io.Discard, args...), want)
	}
}

func TestDevSaysWhereItIsAndParksWhenStopped(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a folder")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	reader, writer := io.Pipe()
	go func() {
		writer.CloseWithError(execute(ctx, writer, "dev", "--port", "0", "--agents", "2", "--data-dir", dir))
	}()
	printed := bufio.NewReader(reader)
	greeting, err := printed.ReadString('|')
	require.NoError(t, err)
	require.Regexp(t, `Bootstrap +127\.0\.0\.1:\d+,127\.0\.0\.1:\d+\n`, greeting)
	require.Contains(t, greeting, dir)
	bucketURL := regexp.MustCompile(`file://\S+`).FindString(greeting)

	var survey bytes.Buffer
	require.NoError(t, execute(t.Context(), &survey, "cluster", "recover", "--bucket", bucketURL))
	require.Contains(t, survey.String(), "Nothing was changed")
	stop()
	_, err = io.ReadAll(printed)
	require.NoError(t, err)
	require.NoError(t, execute(t.Context(), &survey, "cluster", "recover", "--yes", "--bucket", bucketURL))
	require.Contains(t, survey.String(), "the cluster is parked")
}

func TestNoVariableConfirmsALoss(t *testing.T) {
	t.Setenv("FIRN_YES", "true")
	command, _, err := newRootCommand().Find([]string{"cluster", "recover"})
	require.NoError(t, err)
	require.NoError(t, readVariables(command.Flags()))
	require.Equal(t, "false", command.Flags().Lookup("yes").Value.String())
}
