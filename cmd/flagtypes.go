package cmd

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"muster/internal/console"
)

// group makes flags that help lists under one heading. Each gets its variable.
type group string

func variable(flag string) []string {
	return []string{"MUSTER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))}
}

func (g group) text(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Category: string(g), Name: name, EnvVars: variable(name), Value: value, Usage: usage}
}

func (g group) toggle(name, usage string) *cli.BoolFlag {
	return &cli.BoolFlag{Category: string(g), Name: name, EnvVars: variable(name), Usage: usage, DisableDefaultText: true}
}

func (g group) list(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Category: string(g), Name: name, EnvVars: variable(name), Usage: usage, KeepSpace: true}
}

// typed makes a flag whose text is checked by parse. An empty default is the zero value.
func typed[T any](g group, name, initial, usage string, parse func(string) (T, error)) *cli.GenericFlag {
	v := &value[T]{parse: parse}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(fmt.Sprintf("the default of --%s: %v", name, err))
		}
	}
	return &cli.GenericFlag{Category: string(g), Name: name, EnvVars: variable(name), Usage: usage, Value: v}
}

type value[T any] struct {
	parse  func(string) (T, error)
	text   string
	parsed T
}

func (v *value[T]) String() string { return v.text }

func (v *value[T]) Set(text string) (err error) {
	v.text = strings.TrimSpace(text)
	v.parsed, err = v.parse(v.text)
	return err
}

// get reads a flag made by typed. It is zero if the command has no such flag.
func get[T any](in *invocation, name string) (parsed T) {
	if v, ok := in.Generic(name).(*value[T]); ok {
		return v.parsed
	}
	return parsed
}

func (g group) choice(name, initial, usage string, choices ...string) cli.Flag {
	return typed(g, name, initial, usage+" (`"+strings.Join(choices, "|")+"`)", func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", errors.New("choose one of " + strings.Join(choices, ", "))
		}
		return text, nil
	})
}

func (g group) count(name, initial string, least, most int, usage string) *cli.GenericFlag {
	return typed(g, name, initial, usage, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("give a whole number from %d to %d", least, most)
		}
		return n, nil
	})
}

func (g group) fraction(name string, initial float64, usage string) cli.Flag {
	return typed(g, name, fmt.Sprint(initial), usage, func(text string) (float64, error) {
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return 0, errors.New("give a number, such as 0.5")
		}
		return x, nil
	})
}

// duration accepts 90s, 10m or 1h30m, and a bare number of seconds. Where least
// is 0, "off" means 0.
func (g group) duration(name, initial string, least time.Duration, usage string) cli.Flag {
	const most = 100 * 365 * 24 * time.Hour
	return typed(g, name, initial, usage, func(text string) (time.Duration, error) {
		if text == "off" {
			text = "0"
		}
		d, err := time.ParseDuration(text)
		if _, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
			d, err = time.ParseDuration(text + "s")
		}
		if err != nil || d > most {
			return 0, errors.New("give a time such as 30s, 10m or 2h")
		}
		if d < least {
			return 0, fmt.Errorf("give at least %s", console.Duration(least))
		}
		return d, nil
	})
}

// values reads a flag that may be repeated. Its variable holds one value a line.
func (in *invocation) values(name string) []string {
	given := in.StringSlice(name)
	if len(given) == 1 && given[0] == os.Getenv(variable(name)[0]) {
		return strings.FieldsFunc(given[0], func(r rune) bool { return r == '\n' || r == '\r' })
	}
	return given
}
