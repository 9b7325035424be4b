package wrapper

import (
	"fmt"
	"strconv"
	"strings"

	"muster/internal/environ"
	"muster/internal/horovod"
	"muster/internal/search"
	"muster/reservation"
)

// commandPaths are the files that a command is told of.
type commandPaths struct{ outputDir, metricFile, preemptFile, logfile string }

// commandEnvironment adds the cluster's variables and muster's own to env. The
// warning, if any, is about one that had to be left out.
func commandEnvironment(env []string, a *reservation.Assignment, paths commandPaths) (_ []string, warning string) {
	env, warning = a.Environment(env)
	params := "{}"
	if a.Trial != nil {
		params = string(a.Trial.Point.JSON())
	}
	env = environ.Set(env,
		"MUSTER_TASK="+a.Task.String(),
		"MUSTER_ATTEMPT="+strconv.Itoa(a.Attempt),
		"MUSTER_OUTPUT_DIR="+paths.outputDir,
		"MUSTER_METRIC_FILE="+paths.metricFile,
		"MUSTER_RUN_DIR="+a.RunDir,
		"MUSTER_PARAMS="+params,
		"MUSTER_PREEMPT_FILE="+paths.preemptFile,
		"EXEC_LOGFILE="+paths.logfile,
	)
	env = environ.Default(env, "PYTHONUNBUFFERED", "1")
	if a.StopStalled {
		env = environ.Default(env, "PYTHONFAULTHANDLER", "1")
	}
	return env, warning
}

// joinHorovod adds Horovod's variables, if the job wants them. Until stop is
// called, the lead serves the rendezvous on its own port, which Horovod has no
// other use for.
func joinHorovod(env []string, a *reservation.Assignment, port *reservation.Port) (_ []string, stop func(), err error) {
	if !a.Horovod || a.Cluster == nil || !a.Task.Role.Trains() {
		return env, func() {}, nil
	}
	trainers := a.Cluster.Trainers()
	hosts := make([]string, len(trainers))
	for i, member := range trainers {
		hosts[i] = member.Host
	}
	variables, err := horovod.Env(hosts, a.Index, trainers[0].Host, trainers[0].Port)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot set up Horovod: %w", err)
	}
	if env = environ.Set(env, variables...); a.Index != 0 {
		return env, func() {}, nil
	}
	l, err := port.Listen(reservation.ListenHost(a.Address))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot serve Horovod's rendezvous: %w", err)
	}
	return env, horovod.Serve(l), nil
}

// expandArguments fills the placeholders in one pass, so that a value that looks
// like a placeholder stays as it is. trial may be nil.
func expandArguments(argv []string, outputDir string, trial *search.Trial) []string {
	pairs := []string{"{output_dir}", outputDir}
	if trial != nil {
		for _, v := range trial.Point {
			pairs = append(pairs, "{"+v.Name+"}", v.Text)
		}
	}
	replacer, expanded := strings.NewReplacer(pairs...), make([]string, len(argv))
	for i, arg := range argv {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}
