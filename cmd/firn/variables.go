package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

var (
	// settingStart finds where the next KEY=VALUE begins, since a value may itself hold commas, semicolons and spaces.
	settingStart  = regexp.MustCompile(`[,;\s]+([A-Za-z]+(?:\.[A-Za-z0-9]+)+\s*=)`)
	listSeparator = regexp.MustCompile(`[,\s]+`)
)

func variableOf(flag string) string {
	return "FIRN_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// clean drops what editors and shells leave around a value.
func clean(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

// readVariables fills each flag that the command line left out from its variable. A loss is never confirmed that way.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(flag.Name)
		text := clean(os.Getenv(name))
		if flag.Changed || text == "" || flag.Name == "help" || flag.Name == "version" || flag.Name == "yes" {
			return
		}
		for _, value := range splitVariable(flag, text) {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
			}
		}
	})
	return err
}

func splitVariable(flag *pflag.Flag, text string) []string {
	switch {
	case flag.Value.Type() != "stringArray":
		return []string{text}
	case flag.Name == "set":
		return strings.Split(settingStart.ReplaceAllString(text, "\n$1"), "\n")
	default:
		return listSeparator.Split(text, -1)
	}
}

// readSecret takes a secret from the variable, or from the file that NAME_FILE names. It returns "" if neither is set.
func readSecret(name string) (string, error) {
	value, path := clean(os.Getenv(name)), clean(os.Getenv(name+"_FILE"))
	if path == "" {
		return withLF(value), nil
	}
	if value != "" {
		return "", fmt.Errorf("both %s and %s_FILE are set: unset one", name, name)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	if value = clean(string(content)); value == "" {
		return "", fmt.Errorf("%s_FILE names the empty file %s: put the secret in it", name, path)
	}
	if strings.ContainsRune(value, 0) {
		return "", fmt.Errorf("%s_FILE names %s, which is binary or UTF-16: save it as UTF-8 text", name, path)
	}
	return withLF(value), nil
}

// withLF keeps a secret of several lines, as `openssl rand -base64 64` prints, the same however it was saved or indented.
func withLF(text string) string { return lineEnd.ReplaceAllString(text, "\n") }

var lineEnd = regexp.MustCompile(`[ \t]*(\r\n|\r|\n)[ \t]*`)

// readFleetSecrets returns the secret that signs and, during a rotation, the other one that is accepted.
func readFleetSecrets() ([]string, error) {
	first, firstErr := readSecret("FIRN_SECRET")
	second, secondErr := readSecret("FIRN_SECOND_SECRET")
	switch err := errors.Join(firstErr, secondErr); {
	case err != nil:
		return nil, err
	case first == "" && second != "":
		return nil, errors.New("FIRN_SECOND_SECRET is set without FIRN_SECRET: set that too")
	case first == "":
		return nil, nil
	case second == "":
		return []string{first}, nil
	}
	return []string{first, second}, nil
}
