package cmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"muster/internal/console"
	"muster/internal/framework/torchrun"
	"muster/internal/host/proctree"
)

// otherNames are what other launchers and trainers call muster's flags. No likeness of spelling would find these.
var otherNames = map[string][]string{
	"output":         {"checkpoint-dir", "ckpt-dir", "model-dir", "out", "out-dir", "output-dir", "save-dir"},
	"nproc-per-node": {"gpus-per-node", "ngpus", "np", "num-gpus", "num-processes"},
	"max-restarts":   {"max-retries", "restarts", "retries"},
	"workers":        {"nnodes", "nodes", "num-machines", "num-nodes"},
}

// nearestFlag gives the one of some flags' names that a user may have meant, or "".
func nearestFlag(names []string, written string) string {
	written = strings.ToLower(written)
	for name, others := range otherNames {
		if slices.Contains(others, written) && slices.Contains(names, name) {
			return name
		}
	}
	var flags []cli.Flag
	for _, name := range names {
		flags = append(flags, &cli.StringFlag{Name: name})
	}
	return strings.TrimLeft(cli.SuggestFlag(flags, written, true), "-")
}

func (c command) unknownFlag(written string) error {
	refusal := fmt.Sprintf("`muster %s` has no flag %s", c.name, console.Quote(written))
	if owner, found := findCommand(func(other command) bool { return other.flag(flagName(written)) != nil }); found {
		return fmt.Errorf("%s, which belongs to `muster %s`", refusal, owner.name)
	}
	var names []string
	for _, f := range c.flags {
		names = append(names, f.Names()[0])
	}
	if c.wraps {
		names = append(names, torchrun.Names()...)
	}
	if nearest := nearestFlag(names, flagName(written)); nearest != "" {
		return fmt.Errorf("%s; the nearest is --%s", refusal, nearest)
	}
	return errors.New(refusal)
}

// unknownCommand is the error for words that are a misspelt command, or a program that was meant to be wrapped.
func unknownCommand(commands []*cli.Command, words []string) error {
	if words[0] == "version" {
		return errors.New("there is no command \"version\".\nWrite: muster --version")
	}
	advice := "To wrap a program, write: muster run -- " + console.Quote(words...) + "."
	_, missing := proctree.LookPath(words[0], os.Environ())
	isPlainWord := strings.Trim(words[0], "abcdefghijklmnopqrstuvwxyz-") == ""
	if missing != nil && isPlainWord {
		advice = cli.SuggestCommand(commands, words[0]) + " " + advice
	}
	return fmt.Errorf("there is no command %q.\n%s `muster --help` lists the commands", words[0], advice)
}
