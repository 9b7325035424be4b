package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"muster/driver"
	"muster/internal/checkpoint/keeper"
	"muster/internal/console"
	"muster/internal/data/input"
	"muster/internal/framework"
	"muster/internal/lease/election"
	"muster/internal/report/mlflow"
	"muster/internal/run/record"
	"muster/reservation"
	"muster/wrapper"
)

const (
	runGroup    group = "Run:"
	tasksGroup  group = "Roles:"
	ranksGroup  group = "Frameworks:"
	dataGroup   group = "Data:"
	faultsGroup group = "Failures:"
	pointsGroup group = "Restore points:"

	maxTasks = 100_000
	// trialRestarts is for each trial of a search under --job.
	trialRestarts = 3
)

func logdirFlag(o *options) cli.Flag {
	return runGroup.text(&o.job.Logdir, "logdir", "./muster-runs",
		"where runs are kept: a `PATH`, or a file, hdfs, viewfs, webhdfs, swebhdfs, s3, s3a, gs, abfs, abfss or az URI")
}

func jobNameFlag(o *options, usage string) cli.Flag {
	return typed(runGroup, &o.job.Job, "job", "", usage, election.ParseName)
}

// runFlags describe the run directory, and so also serve `muster begin`.
func runFlags(o *options) []cli.Flag {
	g := runGroup
	return []cli.Flag{
		logdirFlag(o),
		g.text(&o.job.AppID, "app-id", "",
			"the application's `ID`; by default that of YARN, Spark or Slurm, else local"),
		g.count(&o.job.RunID, "run-id", "", 1, math.MaxInt32, "continue run `N`, with its files"),
		g.text(&o.job.Name, "name", "", "a `LABEL` for the run"),
		g.text(&o.job.RecordURL, "record-url", "", "PUT run.json to this `URL` at each change of status"),
		notifyFlag(o),
		g.toggle(&o.job.MLflow, "mlflow", "also report the run to MLFLOW_TRACKING_URI"),
		g.choice(&o.job.Config.TensorBoard, "tensorboard", "auto",
			"where TensorBoard runs", "auto", "lead", "task", "off"),
		g.duration(&o.job.Config.SyncInterval, "sync-interval", "5s", 10*time.Millisecond, "`TIME` between uploads"),
		g.duration(&o.job.Config.UploadTimeout, "upload-timeout", "1m", 100*time.Millisecond,
			"give up on the store after this `TIME` without progress"),
	}
}

// jobFlags go to whatever hosts the server.
func jobFlags(o *options) []cli.Flag {
	t := tasksGroup
	r := ranksGroup
	f := faultsGroup
	p := pointsGroup
	flags := append(runFlags(o),
		jobNameFlag(o,
			"make the job `NAME` outlive its processes: the same line on every host joins it, or continues it"),
		runGroup.toggle(&o.recordCommand, "record-command", "store the command's arguments in run.json"),
		typed(runGroup, &o.job.MetricsAddress, "metrics-listen", "",
			"serve Prometheus metrics on `HOST:PORT` of the server", parseAddress),
		runGroup.text(&o.job.Config.MetricKey, "metric-key", "",
			"the number that counts: a `KEY` in the metric file's JSON, or the tag of a TensorBoard scalar"),
		runGroup.toggle(&o.job.Again, "again", "give a --job that has ended more attempts"),
		t.count(&o.job.Config.Shape.Workers, "workers", "1", 0, maxTasks, "`N` workers, or executors of a search"),
		t.count(&o.job.Config.MinWorkers, "min-workers", "", 1, maxTasks,
			"go on with as few as `N` workers, and grow again when more come"),
		t.duration(&o.job.Config.ShrinkAfter, "shrink-after", "30s", 0,
			"`TIME` to wait for missing workers before going on without them"),
		t.count(&o.job.Config.Shape.PS, "ps", "0", 0, maxTasks, "`N` parameter servers; adds a chief"),
		t.toggle(&o.chief, "chief", "add a chief"),
		t.toggle(&o.evaluator, "evaluator", "add an evaluator"),
		t.duration(&o.job.Config.EvaluatorWait, "evaluator-wait", "1m", 0,
			"`TIME` that the evaluator gets after the last checkpoint"),
		t.toggle(&o.mirrored, "mirrored", "one executor trains on all its GPUs; clears cluster variables"),

		typed(r, &o.job.Config.Ranks, "nproc-per-node", "",
			"ranks on each executor (`N|gpu|cpu|auto|self`). gpu is one for each GPU, and cpu one for each core. "+
				"auto is gpu if there is a GPU. self is for a command that starts its own",
			framework.ParseRanks),
		r.toggle(&o.job.Config.Horovod, "horovod", "serve Horovod's gloo rendezvous"),
		r.toggle(&o.job.Config.JAX, "jax", "set the variables for jax.distributed.initialize() and Keras"),
		r.toggle(&o.job.Config.NoTFConfig, "no-tf-config",
			"leave out TF_CONFIG, so that a large job need not tell every executor of every other"),
		r.toggle(&o.job.Config.FreePort, "free-port",
			"let go of the executor's port just before the command starts, for XGBoost and LightGBM"),
		r.toggle(&o.job.Config.TTY, "tty", "give the command a terminal for its output"),
		r.choice(&o.pythonHook, "python-hook", "on", "count a Python trainer's steps through PYTHONPATH", "on", "off"),
		r.choice(&o.warmStart, "warm-start", "on", "start the next attempt's Python in advance", "on", "off"),
		r.choice(&o.autoResume, "auto-resume", "on",
			"give Trainer's train() and Lightning's fit() their newest save after a restart", "on", "off"),

		dataGroup.list(&o.job.Inputs, "input",
			"put a file or directory in MUSTER_INPUT_DIR on each executor, as `NAME=URI`"),
		dataGroup.list(&o.job.Shards, "shard", "deal a directory's files out among the executors, as `NAME=URI`"),

		f.count(&o.job.Config.MaxRestarts, "max-restarts", "0", 0, math.MaxInt32,
			"restart a failed or preempted attempt up to `N` times in all; "+
				"by default a --job restarts for as long as it makes progress, and counts no preemption"),
		f.duration(&o.job.Config.JoinTimeout, "join-timeout", "10m", 10*time.Millisecond,
			"`TIME` to wait for executors, for the server, or for room on a full disk"),
		f.duration(&o.job.Config.HeartbeatTimeout, "heartbeat-timeout", "10s", 100*time.Millisecond,
			"`TIME` of silence after which an executor is lost"),
		stallFlag(f, o),
		f.duration(&o.stallWarning, "stall-warning", "30m", 0,
			"warn once after this `TIME` with no output and no file changed, unless --stall-timeout is a time"),
		nanFlag(f, o),
		f.duration(&o.job.Config.Grace, "grace", "25s", 0,
			"`TIME` from SIGTERM to SIGKILL; 7s as PID 1 outside Kubernetes"),

		outputFlag(o),
		p.count(&o.keepPoints, "keep-points", strconv.Itoa(keeper.DefaultKeep), 0, 1000,
			"keep the newest `N` saves; on a shared directory 0 copies nothing and rolls nothing back"),
		p.list(&o.job.SaveMarkers, "save-marker", "a `GLOB` for the file that the trainer writes last in each save"),
		p.choice(&o.restore, "restore", "all",
			"which files an executor gets back: everyone's, or its own and the first executor's", "all", "own"),
		p.count(&o.job.FromPoint, "from-point", "", 1, math.MaxInt32,
			"with --run-id, continue from point `N` rather than the newest"),
	)
	return append(flags, searchFlags(o)...)
}

// jobOptions completes and checks what the job flags say. mode is the job's if
// they ask for no other.
func (in *invocation) jobOptions(mode reservation.Mode) (o driver.Options, err error) {
	flags := in.flags
	o = flags.job
	o.AppID = cmp.Or(o.AppID, schedulerAppID(o.Failover()))
	o.Resume = in.resumeCommand
	o.SpoolParents = in.spoolParents()
	o.Log = in.log
	c := &o.Config
	c.Mode = mode
	c.RoomWait = c.JoinTimeout
	flags.stallTimeout.configure(c, flags.stallWarning)
	c.Shape.Chiefs = oneIf(flags.chief || c.Shape.PS > 0)
	c.Shape.Evaluators = oneIf(flags.evaluator)
	c.Shape.Boards = oneIf(c.TensorBoard == "task")
	c.NoWarmStart = flags.warmStart == "off"
	c.NoPythonHook = flags.pythonHook == "off"
	c.NoAutoResume = flags.autoResume == "off"
	c.DefaultLogdir = !given(in, &flags.job.Logdir)
	if o.Failover() && !given(in, &flags.job.Config.MaxRestarts) {
		c.FollowsProgress = true
		c.MaxRestarts = trialRestarts
	}
	o.Version, _, _ = strings.Cut(in.cli.App.Version, " ")
	if flags.recordCommand {
		o.Command = in.operands
	}
	if flags.mirrored {
		c.Mode = reservation.Mirrored
	}
	if err = in.addSearch(&o); err != nil {
		return o, err
	}
	o.RestoreOwn = flags.restore == "own"
	if mode != reservation.Open {
		o.KeepPoints = &flags.keepPoints
	}
	_, err = input.Parse(o.Inputs, o.Shards)
	return o, cmp.Or(err, checkPlaces(o), checkShape(o.Config, flags.mirrored), checkJob(o), checkPoints(o))
}

func checkJob(o driver.Options) error {
	switch c := o.Config; {
	case o.Again && o.Job == "":
		return errors.New("--again needs a job to continue.\nAdd --job NAME, or use --run-id")
	case o.Job != "" && o.FromPoint > 0:
		return fmt.Errorf("a job would go back to --from-point again whenever its line is run.\n"+
			"Leave that out, and go back once with: muster rollback %s --point %d", o.Job, o.FromPoint)
	case o.Job != "" && o.RunID != 0:
		return errors.New("--job finds its own run.\nLeave out --run-id, or --job")
	case c.MinWorkers == 0:
		return nil
	case c.Shape.PS > 0:
		return errors.New("a parameter-server job has a fixed cluster.\nLeave out --min-workers or --ps")
	case c.Mode == reservation.Search:
		return errors.New("a search goes on with however many executors it has.\nLeave out --min-workers")
	case c.MinWorkers > c.Shape.Workers:
		return fmt.Errorf("--min-workers %d is more than the job's %d workers.\nRaise --workers",
			c.MinWorkers, c.Shape.Workers)
	case o.RestoreOwn:
		return errors.New("when a job changes its size, an executor needs other ranks' files.\n" +
			"Leave out --min-workers or --restore own")
	}
	return nil
}

func checkPoints(o driver.Options) error {
	for _, glob := range o.SaveMarkers {
		if _, err := path.Match(glob, ""); err != nil || glob == "" || path.IsAbs(glob) {
			return fmt.Errorf("--save-marker %q is no pattern for a name in the output directory.\n"+
				"Write it as in: --save-marker 'step-*/DONE'", glob)
		}
	}
	switch {
	case o.Config.Output != "" && o.Search != nil:
		return wrapper.ErrOutputInSearch
	case o.FromPoint > 0 && o.RunID == 0:
		return errors.New("--from-point needs a run to continue.\nAdd --run-id")
	case o.FromPoint > 0 && o.Search != nil:
		return errors.New("each trial of a search has its own restore points.\nLeave out --from-point")
	case o.FromPoint > 0 && *o.KeepPoints == 0:
		return errors.New("--keep-points 0 drops the point that --from-point names.\nLeave out one of them")
	}
	return nil
}

func oneIf(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func checkShape(c reservation.Config, mirrored bool) error {
	s := c.Shape
	needsGang := s.Size() > 1 || c.Horovod
	switch {
	case s.Chiefs+s.Workers == 0:
		return errors.New("the job has nothing to train with.\nGive --workers 1 or more, or --chief")
	case c.Mode == reservation.Search && (s.Size() != s.Workers || c.Horovod || mirrored):
		return errors.New("the trials of a search have only workers.\n" +
			"Leave out --ps, --chief, --evaluator, --mirrored, --horovod and --tensorboard task")
	case mirrored && needsGang:
		return errors.New("--mirrored is one executor that trains on all its GPUs.\n" +
			"Leave out either it, or the flags that add executors and --horovod")
	case c.Mode != reservation.Gang && c.Mode != reservation.Search && needsGang:
		return errors.New("--workers, another role or --horovod needs several executors, and this is only one.\n" +
			"Add --job NAME and run the line on each host, or start them all here with `muster launch`")
	case c.Ranks != framework.One && mirrored:
		return errors.New("--mirrored is one process with no rank.\nLeave out either it or --nproc-per-node")
	case c.Ranks != framework.One && s.PS > 0:
		return errors.New("each executor of a parameter-server job runs one process.\n" +
			"Leave out --ps or --nproc-per-node")
	case c.Horovod && c.Ranks == framework.Self:
		return errors.New("muster has to start each of Horovod's ranks.\nGive --nproc-per-node a number, or gpu")
	case c.Horovod && s.PS > 0:
		return errors.New("a Horovod job has no parameter servers.\nLeave out --ps or --horovod")
	}
	return nil
}

func checkPlaces(o driver.Options) error {
	odd := func(r rune) bool { return r == '/' || r == ':' || unicode.IsControl(r) }
	reserved := slices.Contains([]string{".", "..", record.JobsDir, record.ShardsDir}, o.AppID)
	if reserved || len(o.AppID) > 200 || strings.ContainsFunc(o.AppID, odd) || !utf8.ValidString(o.AppID) {
		return fmt.Errorf("the application id %q cannot name a directory.\n"+
			"Give --app-id a short name with no slash or colon", o.AppID)
	}
	if o.Logdir == "" || !utf8.ValidString(o.Logdir) {
		return fmt.Errorf("--logdir %q is empty or not UTF-8.\nGive a path or a URI", o.Logdir)
	}
	if o.RecordURL != "" && !isHTTPURL(o.RecordURL) {
		return errors.New("--record-url is not an HTTP URL.\nWrite it as http://HOST:PORT/PATH")
	}
	if err := checkNotify(o.NotifyURL); err != nil {
		return err
	}
	if o.MLflow {
		_, err := mlflow.FromEnvironment()
		return err
	}
	return nil
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// schedulerAppID is the id that the scheduler gave this job.
func schedulerAppID(failover bool) string {
	// container_[e<epoch>_]<cluster>_<application>_<attempt>_<container>
	if parts := strings.Split(os.Getenv("CONTAINER_ID"), "_"); parts[0] == "container" && len(parts) >= 5 {
		return "application_" + strings.Join(parts[len(parts)-4:len(parts)-2], "_")
	}
	var pod string
	// A Job's pods are named after it, with an index or a random word.
	if failover && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		host, _ := os.Hostname()
		pod = host[:max(strings.LastIndexByte(host, '-'), 0)]
	}
	return cmp.Or(os.Getenv("SPARK_APPLICATION_ID"), os.Getenv("SLURM_JOB_ID"), pod, "local")
}

// printableFlags is this command line before its operands, without the credentials in muster's URLs.
func (in *invocation) printableFlags() []string {
	flags := slices.Clone(in.words)
	hideNotifyURL(flags)
	if u, err := url.Parse(in.flags.job.RecordURL); err == nil && u.User != nil {
		for i := range flags {
			flags[i] = strings.Replace(flags[i], in.flags.job.RecordURL, u.Redacted(), 1)
		}
	}
	return flags
}

// resumeCommand is this command line, made to continue the given run.
func (in *invocation) resumeCommand(appID string, runID int) string {
	flags := in.printableFlags()
	for _, pair := range [][]string{{"--app-id", appID}, {"--run-id", strconv.Itoa(runID)}} {
		if !slices.Contains(flags, pair[0]) {
			flags = append(flags, pair...)
		}
	}
	// A later resume must not go back again.
	if i := slices.IndexFunc(flags, func(f string) bool { return strings.HasPrefix(f, "--from-point") }); i >= 0 {
		flags = slices.Delete(flags, i, i+1+oneIf(flags[i] == "--from-point"))
	}
	if len(in.operands) > 0 {
		flags = append(append(flags, "--"), in.operands...)
	}
	return console.Quote(flags...)
}
