package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"muster/driver"
	"muster/internal/console"
	"muster/internal/search"
	"muster/reservation"
)

const (
	runGroup    group = "Run:"
	tasksGroup  group = "Tasks:"
	faultsGroup group = "Failures:"
	searchGroup group = "Search:"

	maxTasks = 100_000
)

func logdirFlag() cli.Flag {
	return runGroup.text("logdir", "./muster-runs", "where runs are kept: a `PATH`, or a file, hdfs, viewfs, webhdfs or swebhdfs URI")
}

// runFlags describe the run directory, and so also serve `muster begin`.
func runFlags() []cli.Flag {
	g := runGroup
	return []cli.Flag{
		logdirFlag(),
		g.text("app-id", "", "the application's `ID`; by default that of YARN, Spark or Slurm, else local"),
		g.count("run-id", "", 1, math.MaxInt32, "continue run `N`, with its files"),
		g.text("name", "", "a `LABEL` for the run"),
		g.text("record-url", "", "PUT run.json to this `URL` at each change of status"),
		g.choice("tensorboard", "auto", "where TensorBoard runs", "auto", "lead", "task", "off"),
		g.duration("sync-interval", "5s", 10*time.Millisecond, "`TIME` between uploads"),
		g.duration("upload-timeout", "1m", 100*time.Millisecond, "give up on the store after this `TIME` without progress"),
	}
}

// jobFlags go to whatever hosts the server.
func jobFlags() []cli.Flag {
	t, f, s := tasksGroup, faultsGroup, searchGroup
	return append(runFlags(),
		t.count("workers", "1", 0, maxTasks, "`N` workers, or executors of a search"),
		t.count("ps", "0", 0, maxTasks, "`N` parameter servers; adds a chief"),
		t.toggle("chief", "add a chief"),
		t.toggle("evaluator", "add an evaluator"),
		t.duration("evaluator-wait", "1m", 0, "`TIME` that the evaluator gets after the last checkpoint"),
		t.toggle("mirrored", "one executor trains on all its GPUs; clears cluster variables"),
		t.toggle("horovod", "serve Horovod's gloo rendezvous"),

		f.count("max-restarts", "0", 0, math.MaxInt32, "restart a failed or preempted attempt up to `N` times"),
		f.duration("join-timeout", "10m", 10*time.Millisecond, "`TIME` to wait for executors, or for the server"),
		f.duration("heartbeat-timeout", "10s", 100*time.Millisecond, "`TIME` of silence after which a member is lost"),
		f.duration("stall-timeout", "off", 0, "stop an attempt with no output and no file changed for this `TIME`"),
		f.duration("stall-warning", "30m", 0, "without --stall-timeout, warn once after this `TIME`"),
		f.duration("grace", "25s", 0, "`TIME` from SIGTERM to SIGKILL; 7s as PID 1 outside Kubernetes"),

		s.choice("search", "", "run a search", "list", "grid", "random", "evolution"),
		s.list("param", "a parameter, as `NAME=a,b,c` or NAME=lo..hi or NAME=lo..hi:log"),
		s.choice("direction", "max", "which metric is best", "max", "min"),
		s.count("samples", strconv.Itoa(search.DefaultSamples), 0, math.MaxInt32, "`N` points for a random search"),
		s.count("generations", strconv.Itoa(search.DefaultGenerations), 0, math.MaxInt32, "`N` generations after the first population"),
		s.count("population", strconv.Itoa(search.DefaultPopulation), 0, math.MaxInt32, "`N` members of each generation"),
		s.fraction("mutation", search.DefaultMutation, "evolution's differential weight `F`"),
		s.fraction("crossover", search.DefaultCrossover, "evolution's crossover probability `CR`"),
		s.count("seed", "", math.MinInt, math.MaxInt, "repeat the search with seed `N`; by default a random one"),
		s.toggle("drop-beaten", "delete the files of trials that evolution has beaten"),
	)
}

// jobOptions reads the job flags. mode is the job's if they ask for no other.
func (in *invocation) jobOptions(mode reservation.Mode) (o driver.Options, err error) {
	o = driver.Options{
		Logdir: in.String("logdir"), AppID: cmp.Or(in.String("app-id"), schedulerAppID()), RunID: get[int](in, "run-id"),
		Name: in.String("name"), RecordURL: in.String("record-url"), DropBeaten: in.Bool("drop-beaten"),
		Resume: in.resumeCommand, SpoolParents: in.spoolParents(), Log: in.log,
	}
	duration := func(name string) time.Duration { return get[time.Duration](in, name) }
	o.Config = reservation.Config{
		Shape: in.shape(), MaxRestarts: get[int](in, "max-restarts"), JoinTimeout: in.joinTimeout(),
		Settings: reservation.Settings{
			Mode: mode, Horovod: in.Bool("horovod"), TensorBoard: get[string](in, "tensorboard"), ShowOutput: in.Bool("show-output"),
			Quiet: cmp.Or(duration("stall-timeout"), duration("stall-warning")), StopStalled: duration("stall-timeout") > 0,
			Grace: duration("grace"), SyncInterval: duration("sync-interval"), UploadTimeout: duration("upload-timeout"),
			EvaluatorWait: duration("evaluator-wait"), HeartbeatTimeout: duration("heartbeat-timeout"),
		},
	}
	if in.Bool("mirrored") {
		o.Config.Mode = reservation.Mirrored
	}
	if o.Search, err = in.searchConfig(); err != nil {
		return o, err
	}
	if o.Search != nil {
		o.Config.Mode, o.KeepSeed = reservation.Search, !in.IsSet("seed")
	}
	return o, cmp.Or(checkPlaces(o), checkShape(o.Config, in.Bool("mirrored")))
}

func (in *invocation) shape() reservation.Shape {
	one := func(yes bool) int {
		if yes {
			return 1
		}
		return 0
	}
	s := reservation.Shape{Workers: 1, PS: get[int](in, "ps")}
	if in.IsSet("workers") {
		s.Workers = get[int](in, "workers")
	}
	s.Chiefs, s.Evaluators, s.Boards = one(in.Bool("chief") || s.PS > 0), one(in.Bool("evaluator")), one(get[string](in, "tensorboard") == "task")
	return s
}

func checkShape(c reservation.Config, mirrored bool) error {
	switch s := c.Shape; {
	case s.Chiefs+s.Workers == 0:
		return errors.New("the job has nothing to train with.\nGive --workers 1 or more, or --chief")
	case c.Mode == reservation.Search && (s.Size() != s.Workers || c.Horovod || mirrored):
		return errors.New("each trial of a search runs on one worker.\nLeave out --ps, --chief, --evaluator, --mirrored, --horovod and --tensorboard task")
	case mirrored && (s.Size() > 1 || c.Horovod):
		return errors.New("--mirrored is one executor that trains on all its GPUs.\nLeave out either it, or the flags that add tasks and --horovod")
	case c.Mode != reservation.Gang && c.Mode != reservation.Search && (s.Size() > 1 || c.Horovod):
		return errors.New("these flags need a gang, and this is one executor on its own.\nUse `muster launch`, or `muster serve` with `muster run --join`")
	case c.Horovod && s.PS > 0:
		return errors.New("a Horovod job has no parameter servers.\nLeave out --ps or --horovod")
	}
	return nil
}

func checkPlaces(o driver.Options) error {
	odd := func(r rune) bool { return r == '/' || r == ':' || unicode.IsControl(r) }
	if o.AppID == "." || o.AppID == ".." || len(o.AppID) > 200 || strings.ContainsFunc(o.AppID, odd) || !utf8.ValidString(o.AppID) {
		return fmt.Errorf("the application id %q cannot name a directory.\nGive --app-id a short name with no slash or colon", o.AppID)
	}
	if o.Logdir == "" || !utf8.ValidString(o.Logdir) {
		return fmt.Errorf("--logdir %q is empty or not UTF-8.\nGive a path or a URI", o.Logdir)
	}
	if u, err := url.Parse(o.RecordURL); o.RecordURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("--record-url is not an HTTP URL.\nWrite it as http://HOST:PORT/PATH")
	}
	return nil
}

func (in *invocation) searchConfig() (*search.Config, error) {
	c := &search.Config{
		Method: get[string](in, "search"), Params: in.values("param"), Direction: get[string](in, "direction"),
		Samples: get[int](in, "samples"), Generations: get[int](in, "generations"), Population: get[int](in, "population"),
		Mutation: get[float64](in, "mutation"), Crossover: get[float64](in, "crossover"), Seed: int64(get[int](in, "seed")),
	}
	if in.Bool("drop-beaten") && c.Method != "evolution" {
		return nil, errors.New("only evolution has beaten trials.\nLeave out --drop-beaten, or add --search evolution")
	}
	if c.Method == "" {
		if len(c.Params) > 0 {
			return nil, errors.New("--param belongs to a search.\nAdd --search list, grid, random or evolution")
		}
		return nil, nil
	}
	if !in.IsSet("seed") {
		c.Seed = int64(rand.Int32()) // Small enough to type, and for any reader of JSON.
	}
	_, err := search.New(*c)
	return c, err
}

// warnUnused names parameters that the command would not get as arguments.
func (in *invocation) warnUnused(c *search.Config) {
	if c == nil {
		return
	}
	s, _ := search.New(*c) // searchConfig has checked it.
	for _, name := range s.Unused(in.operands) {
		in.log.Warnf("no argument uses {%s}; the command can only read it from MUSTER_PARAMS", name)
	}
}

// schedulerAppID is the id that the scheduler gave this job.
func schedulerAppID() string {
	// container_[e<epoch>_]<cluster>_<application>_<attempt>_<container>
	if parts := strings.Split(os.Getenv("CONTAINER_ID"), "_"); parts[0] == "container" && len(parts) >= 5 {
		return "application_" + strings.Join(parts[len(parts)-4:len(parts)-2], "_")
	}
	return cmp.Or(os.Getenv("SPARK_APPLICATION_ID"), os.Getenv("SLURM_JOB_ID"), "local")
}

// resumeCommand is this command line, made to continue the given run.
func (in *invocation) resumeCommand(appID string, runID int) string {
	flags, _ := splitArguments(in.argv)
	if u, err := url.Parse(in.String("record-url")); err == nil && u.User != nil {
		for i := range flags {
			flags[i] = strings.Replace(flags[i], in.String("record-url"), u.Redacted(), 1)
		}
	}
	for _, pair := range [][]string{{"--app-id", appID}, {"--run-id", strconv.Itoa(runID)}} {
		if !slices.Contains(flags, pair[0]) {
			flags = append(flags, pair...)
		}
	}
	if len(in.operands) > 0 {
		flags = append(append(flags, "--"), in.operands...)
	}
	return console.Quote(flags...)
}

// joinTimeout has a value for `muster begin` too, which has no such flag.
func (in *invocation) joinTimeout() time.Duration {
	return cmp.Or(get[time.Duration](in, "join-timeout"), time.Minute)
}
