package cmd

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"muster/internal/console"
	"muster/internal/framework/torchrun"
	"muster/internal/host/proctree"
	"muster/internal/lease/election"
)

// fromTorchrun lets a line that was written for torchrun run as it is. If the user has to know or choose something
// first, the error gives the line to use.
func fromTorchrun(c command, line torchrun.Line) (torchrun.Line, error) {
	isTorchruns := func(f torchrun.Flag) bool { return !c.hasFlag(f.Name) }
	if !slices.ContainsFunc(line.Flags, isTorchruns) && !isBareScript(line) {
		return line, nil
	}
	if c.name == "run" {
		line = withTorchrunsVariables(line)
	}
	t := torchrun.Translate(line)
	isSet := func(name string) bool { return hasSetting(t.Line, name) }
	if t.IsForOneHost && isSet("workers") && !t.Has("workers") && !isSet("join") { // The line wins over a variable.
		t.Add("workers", "1")
	}
	t.Flags = slices.DeleteFunc(t.Flags, isTorchruns) // `muster doctor` has no use for the number of hosts.
	if !isSet("nproc-per-node") && !isSet("join") {
		t.Add("nproc-per-node", "1")
	}

	problems := t.Unfollowed
	if t.JobName != "" && c.name == "run" && !isSet("job") && !isSet("join") {
		t.JobName = regexp.MustCompile(`[^\w.+@-]+`).ReplaceAllString(t.JobName, "-")
		if _, err := election.ParseName(t.JobName); err != nil {
			t.JobName = "train"
		}
		t.Add("job", t.JobName)
		problems = append(problems, "muster's hosts meet by a job's name, and not at an address. "+
			"Give every host the same MUSTER_SECRET, and a --logdir that they all reach")
	}
	if len(problems) == 0 {
		return t.Line, nil
	}
	flags := t.FlagWords()
	hideNotifyURL(flags)
	words := slices.Concat([]string{"muster", c.name}, flags, []string{"--"}, t.Command)
	return line, fmt.Errorf("%s.\nUse: %s", strings.Join(problems, ".\n"), console.Quote(words...))
}

// hasSetting reports whether one of some flags is given, on the line or by its variable.
func hasSetting(line torchrun.Line, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return line.Has(name) || os.Getenv(variable(name)[0]) != ""
	})
}

// isOn reports whether a flag is given, with a value other than 0 or false.
func isOn(line torchrun.Line, name string) bool {
	values := append([]string{cmp.Or(os.Getenv(variable(name)[0]), "false")}, line.Values(name)...)
	on, err := strconv.ParseBool(values[len(values)-1])
	return on || err != nil
}

// withTorchrunsVariables adds the flags that torchrun would take from its PET_ variables, as Kubeflow sets them.
func withTorchrunsVariables(line torchrun.Line) torchrun.Line {
	rivals := map[string][]string{
		"nproc-per-node": {"nproc"}, "max-restarts": nil, "nnodes": {"workers"}, "rdzv-id": {"job"},
	}
	for _, name := range slices.Sorted(maps.Keys(rivals)) {
		value := os.Getenv(strings.Replace(variable(name)[0], variablePrefix, "PET_", 1))
		if value != "" && !hasSetting(line, append(rivals[name], name, "join")...) {
			line.Add(name, value)
		}
	}
	return line
}

// isBareScript reports whether a line is torchrun's though it has no flag that says so: only Python could run its
// command. Such a line gets one rank, so no flag may set the ranks, rule them out or leave them to a server.
func isBareScript(line torchrun.Line) bool {
	settlesRanks := hasSetting(line, "nproc-per-node", "join") || isOn(line, "ps") || isOn(line, "mirrored")
	if len(line.Command) == 0 || settlesRanks {
		return false
	}
	program := line.Command[0]
	if filepath.Ext(program) != ".py" {
		return program == "-m"
	}
	_, missing := os.Stat(program)
	_, cannotRun := proctree.LookPath(program, os.Environ())
	return missing == nil && cannotRun != nil
}
