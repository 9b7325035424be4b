package cmd

import (
	"crypto/rand"
	"os"
	"slices"

	"muster/driver"
	"muster/reservation"
)

func launchCommand() command {
	return command{
		name: "launch", usage: "run a whole job on this machine",
		operands: commandOperands, wraps: true, run: launch,
		example: "muster launch --workers 2 -- python train.py",
		flags:   slices.Concat(jobFlags(), executorFlags()),
	}
}

func launch(in *invocation) (int, error) {
	_, code, err := in.checkedExecutor(true)
	if err != nil {
		return code, err
	}
	o, err := in.jobOptions(reservation.Gang)
	if err != nil {
		return 0, err
	}
	local := driver.Local{
		Program: in.argv[0], Args: slices.Concat(in.passedArguments(), []string{"--"}, in.operands),
		Stdout: os.Stdout, Stderr: os.Stderr, JSON: get[string](in, "log-format") == "json",
	}
	return in.supervised(func() (int, error) {
		if local.Env, err = in.maskGPUs(ownEnvironment()); err != nil {
			return 0, err
		}
		o.Secret, o.Nearby, o.Config.OneHost = rand.Text(), true, true
		if o.Listener, err = in.listen("127.0.0.1:0", o.Secret); err != nil {
			return 0, err
		}
		in.warnUnused(o.Search)
		job, code, err := in.startJob(o)
		if job == nil {
			return code, err
		}
		job.Launch(local)
		defer in.handleRequests(job.Handle)()
		return job.Wait()
	})
}
