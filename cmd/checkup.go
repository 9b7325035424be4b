package cmd

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"muster/internal/doctor"
	"muster/internal/host/environ"
	"muster/internal/host/proctree"
	"muster/store"
)

// triedFlags are the flags of `muster run` that bear on whether a command resumes.
var triedFlags = []string{
	"output", "resume-with", "save-marker", "sync-interval", "grace",
	"nproc-per-node", "python-hook", "auto-resume", "env", "gpus", "input", "shard",
}

func checkupFlags(o *options) []cli.Flag {
	flags := slices.DeleteFunc(slices.Concat(jobFlags(o), executorFlags(o)), func(f cli.Flag) bool {
		return !slices.Contains(triedFlags, f.Names()[0])
	})
	return append(flags, runGroup.duration(&o.tryFor, "try-for", "2m", time.Second,
		"`TIME` that the command gets to save, and then to resume"))
}

// checkup tries the user's command.
func checkup(in *invocation) (int, error) {
	if _, code, err := in.checkedExecutor(true); err != nil {
		return code, err
	}
	c := doctor.Checkup{
		Command: in.operands,
		Env:     environ.Set(ownEnvironment(), in.asVariables(append(triedFlags, "spool-dir"))...),
		Values:  in.flags.env,
		Output:  in.flags.job.Config.Output,
		Parent:  in.spoolParents()[0],
		Limit:   in.flags.tryFor,
		Log:     in.log,
		Open:    store.Open,
	}
	return in.supervised(func() (code int, _ error) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer in.handleRequests(func(proctree.Request) { cancel() })()
		findings, err := c.Run(ctx)
		for _, f := range findings {
			if f.Minor {
				f.Fault = optional{f.Fault}
			}
			if failed := printFinding(f.Check, f.Text, f.Fault); failed {
				code = 1
			}
		}
		return code, err
	})
}

// asVariables gives those of the named flags that were set.
func (in *invocation) asVariables(names []string) (env []string) {
	for _, f := range in.cli.Command.Flags {
		name := f.Names()[0]
		if !slices.Contains(names, name) || !in.cli.IsSet(name) {
			continue
		}
		value := in.cli.String(name)
		if _, repeated := f.(*cli.StringSliceFlag); repeated {
			value = strings.Join(in.cli.StringSlice(name), "\n")
		}
		env = append(env, variable(name)[0]+"="+value)
	}
	return env
}
