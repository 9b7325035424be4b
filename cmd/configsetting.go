package cmd

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// A setting is one key of the file. The library adds its line to any error.
type setting struct {
	flags     map[string]cli.Flag
	variables map[string]string // Gets the result.
	key       string
	order     []string // Its own keys, if it is a table.
}

// UnmarshalTOML checks the value as the flag would.
func (s *setting) UnmarshalTOML(value any) error {
	name := flagName(s.key)
	f, known := s.flags[name]
	if !known {
		return s.unknown(value)
	}
	if err := s.checkSlips(name, value); err != nil {
		return err
	}
	if _, isRepeat := s.variables[variable(name)[0]]; isRepeat {
		return fmt.Errorf("%s is given twice.\nRemove one", name)
	}
	written, err := s.format(f, value)
	if err != nil {
		return fmt.Errorf("%s: %w", s.key, err)
	}
	s.variables[variable(name)[0]] = written
	return nil
}

func (s *setting) unknown(value any) error {
	if _, isTable := value.(map[string]any); isTable {
		return fmt.Errorf("there is no flag %q.\nKeys are the names of flags, with no table above them. "+
			"The tables are %s", s.key, strings.Join(tableFlags, ", "))
	}
	if s.key == "command" {
		return errors.New("a file cannot hold the command.\nPut it on the command line, after --")
	}
	nearest := nearestFlag(slices.Sorted(maps.Keys(s.flags)), flagName(s.key))
	return fmt.Errorf("there is no flag %q.\nDid you mean %s?", s.key, nearest)
}

// pathFlags name places that muster would create under any name.
var pathFlags = []string{"logdir", "output", "spool-dir"}

// checkSlips refuses what is valid, and hardly what its writer meant.
func (s *setting) checkSlips(name string, value any) error {
	path, _ := value.(string)
	hasVariable := strings.HasPrefix(path, "$")
	os.Expand(path, func(variable string) string {
		hasVariable = hasVariable || os.Getenv(variable) != ""
		return ""
	})
	if hasVariable && slices.Contains(pathFlags, name) {
		return fmt.Errorf("%s: muster does not expand variables in a file.\n"+
			"Write the path out, begin it with ~/, or give --%s on the command line", s.key, name)
	}
	for _, key := range s.order {
		// Any other table may well have an entry such as seed or workers.
		looksLikeFlag := name == "env" || strings.Contains(key, "-")
		if _, isFlag := s.flags[flagName(key)]; isFlag && looksLikeFlag {
			return fmt.Errorf("%s is a flag, but it stands in the table [%s].\nMove it above the first table, "+
				"or write the table as an array: %[2]s = [\"%[1]s=VALUE\"]", key, s.key)
		}
	}
	return nil
}

// format gives a value as the flag's variable would hold it.
func (s *setting) format(f cli.Flag, value any) (string, error) {
	value, err := joinChoices(flagName(s.key), value)
	if err != nil {
		return "", err
	}
	switch f := f.(type) {
	case *cli.StringSliceFlag:
		return s.formatList(value)
	case *cli.BoolFlag:
		if _, isBool := value.(bool); !isBool {
			return "", errors.New("give true or false")
		}
	case *cli.GenericFlag:
		if isOn, isBool := value.(bool); isBool {
			value = map[bool]string{true: "on", false: "off"}[isOn]
		}
		written, err := formatScalar(value)
		if err != nil || written == "" {
			return "", err
		}
		return written, f.Value.Set(written)
	}
	return formatScalar(value)
}

// formatList takes one value, an array, or a table whose entries stand for NAME=VALUE.
func (s *setting) formatList(value any) (string, error) {
	var prefixes []string
	var items []any
	switch value := value.(type) {
	case map[string]any:
		for _, key := range s.order {
			prefixes = append(prefixes, key+"=")
			items = append(items, value[key])
		}
		if len(items) < len(value) {
			return "", errors.New("put quotes around a name that has a dot")
		}
	case []any:
		items = value
		prefixes = make([]string, len(items))
	default:
		return s.formatList([]any{value})
	}
	var entries []string
	for i, item := range items {
		written, err := formatScalar(item)
		if err != nil && prefixes[i] != "" {
			return "", fmt.Errorf("%s: %w", s.order[i], err)
		} else if err != nil {
			return "", err
		}
		entry := prefixes[i] + written
		if strings.ContainsAny(entry, "\r\n") {
			return "", errors.New("a value with several lines has to go on the command line")
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, "\n"), nil
}

// joinChoices lets an array stand for values with commas between them: gpus = [0, 1], and lr = [0.1, 0.2] in [param].
func joinChoices(flag string, value any) (_ any, err error) {
	switch value := value.(type) {
	case []any:
		if flag == "gpus" && len(value) == 0 {
			return "none", nil
		}
		if flag == "gpus" {
			return formatChoices(value)
		}
	case map[string]any:
		for name, entry := range value {
			choices, isArray := entry.([]any)
			if !isArray || flag != "param" {
				continue
			}
			if value[name], err = formatChoices(choices); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}

// formatChoices joins values with commas.
func formatChoices(values []any) (string, error) {
	var choices []string
	for _, value := range values {
		choice, err := formatScalar(value)
		if err != nil {
			return "", err
		}
		if strings.Contains(choice, ",") {
			return "", fmt.Errorf("%q has a comma, which would make it two values", choice)
		}
		choices = append(choices, choice)
	}
	return strings.Join(choices, ","), nil
}

// withHome does for a value that begins with ~/ what a shell would have done on the command line.
func withHome(value string) (string, error) {
	below, isAtHome := strings.CutPrefix(value, "~/")
	if !isAtHome {
		return value, nil
	}
	home, err := os.UserHomeDir()
	return home + "/" + below, err
}

func formatScalar(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return withHome(value)
	case int64, bool:
		return fmt.Sprint(value), nil
	case float64:
		written := strconv.FormatFloat(value, 'g', -1, 64)
		if !strings.ContainsAny(written, ".eIN") {
			written += ".0" // It stays a float for the command that reads it.
		}
		return written, nil
	}
	return "", errors.New("give one number, or the text that the flag takes, in quotes")
}
