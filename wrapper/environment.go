package wrapper

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"muster/internal/environ"
	"muster/internal/horovod"
	"muster/reservation"
)

// prepareEnvironment sets t.env, and serves what it points to until stop is called.
func (t *attempt) prepareEnvironment() (stop func(), err error) {
	env, warning := t.Environment(t.e.Env)
	if warning != "" {
		t.log.Warn(warning)
	}
	params := "{}"
	if t.Trial != nil {
		params = string(t.Trial.Point.JSON())
	}
	env = environ.Set(env,
		"MUSTER_TASK="+t.Task.String(),
		"MUSTER_ATTEMPT="+strconv.Itoa(t.Attempt),
		"MUSTER_OUTPUT_DIR="+t.files.Dir(),
		"MUSTER_METRIC_FILE="+t.metricFile(),
		"MUSTER_RUN_DIR="+t.RunDir,
		"MUSTER_PARAMS="+params,
		"MUSTER_PREEMPT_FILE="+t.preemptFile(),
		"EXEC_LOGFILE="+cmp.Or(t.logfile.Path(), os.DevNull),
	)
	env = environ.Default(env, "PYTHONUNBUFFERED", "1")
	if t.StopStalled {
		env = environ.Default(env, "PYTHONFAULTHANDLER", "1")
	}
	t.env = env
	if t.Horovod && t.Cluster != nil && t.Task.Role.Trains() {
		return t.joinHorovod()
	}
	return func() {}, nil
}

// joinHorovod adds Horovod's variables. The lead serves the rendezvous on its
// own port, which Horovod has no other use for.
func (t *attempt) joinHorovod() (stop func(), err error) {
	trainers := t.Cluster.Trainers()
	hosts := make([]string, len(trainers))
	for i, member := range trainers {
		hosts[i] = member.Host
	}
	variables, err := horovod.Env(hosts, t.Index, trainers[0].Host, trainers[0].Port)
	if err != nil {
		return nil, fmt.Errorf("cannot set up Horovod: %w", err)
	}
	t.env = environ.Set(t.env, variables...)
	if t.Index != 0 {
		return func() {}, nil
	}
	l, err := t.e.port.Listen(reservation.ListenHost(t.Address))
	if err != nil {
		return nil, fmt.Errorf("cannot serve Horovod's rendezvous: %w", err)
	}
	return horovod.Serve(l), nil
}

// argv is the command with its placeholders filled, in one pass, so that a
// value that looks like a placeholder stays as it is.
func (t *attempt) argv() []string {
	pairs := []string{"{output_dir}", t.files.Dir()}
	if t.Trial != nil {
		for _, v := range t.Trial.Point {
			pairs = append(pairs, "{"+v.Name+"}", v.Text)
		}
	}
	replacer := strings.NewReplacer(pairs...)
	argv := make([]string, len(t.e.Command))
	for i, arg := range t.e.Command {
		argv[i] = replacer.Replace(arg)
	}
	return argv
}
