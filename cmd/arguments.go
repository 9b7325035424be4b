package cmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"muster/internal/framework/torchrun"
)

const (
	commandOperands = "-- CMD [ARG...]"
	secretVariable  = "MUSTER_SECRET"
)

// readArguments gives the words for the flag library, and sets the operands. The library never sees those,
// because it would take a user's `help` for its own.
func (in *invocation) readArguments() (words []string, err error) {
	c, found := namedBy(in.argv)
	if !found {
		return in.argv, nil
	}
	line, err := c.split(in.argv[2:])
	if err != nil {
		return nil, err
	}
	var fromFiles map[string]string
	if c.hasFlag(configName) {
		if fromFiles, err = applyConfigs(line); err != nil {
			return nil, err
		}
	}
	if c.wraps {
		if line, err = fromTorchrun(c, line); err != nil {
			return nil, err
		}
	}
	if line, err = joinTables(line, fromFiles); err != nil {
		return nil, err
	}
	in.operands = line.Command
	return slices.Concat(in.argv[:2], line.FlagWords()), nil
}

// split separates a command's flags from its operands.
func (c command) split(args []string) (line torchrun.Line, err error) {
	for len(args) > 0 {
		arg := args[0]
		switch {
		case arg == "--":
			line.Command = append(line.Command, args[1:]...)
			return line, nil
		case len(arg) > 1 && arg[0] == '-':
			var f torchrun.Flag
			if f, args, err = c.takeFlag(args); err != nil {
				return line, err
			}
			if err := torchrun.Check(f); err != nil {
				return line, c.usageError(err)
			}
			line.Flags = append(line.Flags, f)
		case c.wraps:
			line.Command = args
			return line, nil
		default:
			line.Command = append(line.Command, arg)
			args = args[1:]
		}
	}
	return line, nil
}

// takeFlag reads the flag with which args begin, and its value.
func (c command) takeFlag(args []string) (f torchrun.Flag, rest []string, err error) {
	written, value, isJoined := strings.Cut(args[0], "=")
	name, takesValue := c.lookUp(flagName(written))
	switch {
	case name == "":
		return f, nil, c.usageError(c.unknownFlag(written))
	case isJoined:
		return torchrun.Flag{Name: name, Value: value, Form: torchrun.Joined}, args[1:], nil
	case !takesValue && c.wraps && len(args) > 2 && (args[1] == "true" || args[1] == "false"):
		// Both are programs too, which would ignore the rest of the line.
		return f, nil, c.usageError(fmt.Errorf("%s is a switch, and takes no %s after it", written, args[1]))
	case !takesValue:
		return torchrun.Flag{Name: name}, args[1:], nil
	case len(args) == 1 || args[1] == "--":
		return f, nil, c.usageError(fmt.Errorf("%s needs an argument", written))
	}
	return torchrun.Flag{Name: name, Value: args[1], Form: torchrun.Apart}, args[2:], nil
}

// flagName takes underscores for dashes, as torchrun and many trainers do.
func flagName(written string) string {
	return strings.ReplaceAll(strings.TrimLeft(written, "-"), "_", "-")
}

// lookUp gives the full name of a flag that the command takes, or "".
func (c command) lookUp(name string) (full string, takesValue bool) {
	if f := c.flag(name); f != nil {
		return name, f.(cli.DocGenerationFlag).TakesValue()
	}
	if slices.Contains(helpNames, name) {
		return name, false
	}
	if c.wraps {
		return torchrun.Lookup(name)
	}
	return "", false
}

// flag gives nil if the command has none of that name.
func (c command) flag(name string) cli.Flag {
	for _, f := range c.flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

func (c command) hasFlag(name string) bool {
	return c.flag(name) != nil || slices.Contains(helpNames, name)
}

// usageError adds where to find the flags.
func (c command) usageError(err error) error {
	advice := fmt.Sprintf("See `muster %s --help`", c.name)
	if c.wraps {
		advice += ". The command's own flags go after --"
	}
	return fmt.Errorf("%w.\n%s", err, advice)
}
