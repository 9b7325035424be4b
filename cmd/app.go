// Package cmd is muster's command line: a file for each command, and the flags
// that they share.
package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"muster/internal/console"
	"muster/internal/host/proctree"
	"muster/internal/run/record"
	"muster/store"
)

// version is set by the Makefile.
var version string

// lastWords is how long muster waits at exit for a stderr that is stuck.
const lastWords = 500 * time.Millisecond

// invocation is one run of one command.
type invocation struct {
	cli      *cli.Context
	flags    *options
	argv     []string // The whole command line.
	words    []string // The program, the command and its flags, as muster spells them.
	operands []string // What follows the flags, untouched.
	stderr   *console.Stream
	log      *logrus.Logger
	link     *proctree.Link  // Set in a supervisor.
	checked  func()          // A supervisor calls it once its command line has been checked.
	crash    *proctree.Crash // Set in a front whose supervisor has crashed.
	code     int
}

// command is one of muster's commands.
type command struct {
	name, usage, operands, example string
	flags                          []cli.Flag
	options                        *options // What the flags set.
	// basics names the flags that most users need. If there are any, --help shows only those.
	basics []string
	// wraps says that the first operand begins a command line of the user's.
	// Other commands take flags after operands too.
	wraps bool
	run   func(*invocation) (code int, err error)
}

func declarations() []func(*options) command {
	return []func(*options) command{
		runCommand, serveCommand, launchCommand, sparkScriptCommand,
		lsCommand, showCommand, logsCommand, stacksCommand, uiCommand, boardCommand, getCommand, stopCommand, rmCommand,
		saveCommand, pinCommand, rollbackCommand,
		beginCommand, endCommand, syncCommand, doctorCommand, configCommand, completionCommand,
	}
}

func newCommand(declare func(*options) command) command {
	o := newOptions()
	c := declare(o)
	c.options = o
	if len(c.flags) > 0 {
		c.flags = append(c.flags, configFlag())
	}
	return c
}

func commands() (all []command) {
	for _, declare := range declarations() {
		all = append(all, newCommand(declare))
	}
	return all
}

// Main runs the command line argv and returns the exit code.
func Main(argv []string) int {
	in := &invocation{argv: argv, stderr: console.NewStream(os.Stderr)}
	in.log = console.NewLogger(in.stderr, false)
	if err := in.dispatch(); err != nil {
		in.log.Error(err)
		if in.code == 0 {
			in.code = record.OwnError
		}
	}
	in.stderr.Flush(lastWords)
	if in.link != nil {
		in.checked()
		in.link.Close(in.code) // Not deferred: after a panic, the front must clean up.
	}
	return in.code
}

func (in *invocation) dispatch() error {
	if store.IsHelper(in.argv) {
		return store.Help(in.argv)
	}
	if err := in.takePart(); err != nil {
		return err
	}
	if in.link != nil {
		var preparing sync.WaitGroup
		defer preparing.Wait()
		preparing.Go(func() { // One after the other, since a small host has only one core to spare.
			prepareEncoders()
			proctree.Prepare()
		})
	}
	forgetEmptyVariables()
	var err error
	if in.words, err = in.readArguments(); err != nil {
		return err
	}
	app := newApp(in)
	if in.crash == nil {
		return app.Run(forHelp(in.words))
	}
	app.Writer = io.Discard // The flags are read only for what afterCrash needs.
	if err := app.Run(forHelp(in.words)); errors.Is(err, in.crash) {
		return err
	}
	return in.crash
}

const usageText = `muster COMMAND [flags]

muster run -- python train.py
muster launch --workers 2 -- python train.py`

func newApp(in *invocation) *cli.App {
	app := &cli.App{
		Name:                      "muster",
		Usage:                     "wrap the training command on each executor of a job",
		UsageText:                 usageText,
		Version:                   cmp.Or(version, buildVersion(debug.ReadBuildInfo())),
		DisableSliceFlagSeparator: true, // Commas belong to the value.
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError: func(_ *cli.Context, err error, _ bool) error {
			return fmt.Errorf("%w.\nFlags go after a command, as in `muster run --job NAME`. See `muster --help`", err)
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return unknownCommand(c.App.Commands, c.Args().Slice())
			}
			return errors.New("no command given.\nTry `muster run -- python train.py`, or `muster --help`")
		},
	}
	asksHelp := slices.ContainsFunc(in.words, func(word string) bool {
		return slices.Contains(helpNames, flagName(word))
	})
	named, isNamed := namedBy(in.words)
	for i, get := range declared {
		// Commands, flags and help that cannot be wanted are left out, since they take as long as a short command.
		c := get()
		var help string
		c.flags = nil
		if slices.Contains(in.words, c.name) {
			c = newCommand(declarations()[i])
			if asksHelp {
				help = c.help(slices.Contains(in.words, allHelpFlag))
			}
			c.flags = withKnownNames(c.flags)
		}
		app.Commands = append(app.Commands, &cli.Command{
			Name:               c.name,
			Usage:              c.usage,
			ArgsUsage:          c.operands,
			Description:        "Example:\n  " + c.example,
			Flags:              c.flags,
			CustomHelpTemplate: help,
			HideHelpCommand:    true,
			OnUsageError:       func(_ *cli.Context, err error, _ bool) error { return c.usageError(err) },
			Action:             func(ctx *cli.Context) error { return in.runCommand(c, ctx) },
		})
		if isNamed && c.name == named.name {
			break
		}
	}
	return app
}

// runCommand runs a command whose flags have been parsed.
func (in *invocation) runCommand(c command, ctx *cli.Context) (err error) {
	in.cli = ctx
	in.flags = c.options
	in.log = console.NewLogger(in.stderr, in.flags.logFormat == "json")
	if c.operands == "" && len(in.operands) > 0 {
		return fmt.Errorf("`muster %s` takes only flags, not %q.\nSee `muster %[1]s --help`", c.name, in.operands[0])
	}
	if in.crash != nil {
		c.run = afterCrash
	}
	in.code, err = c.run(in)
	return err
}

// buildVersion names the commit that the Go command stamped on a plain build.
func buildVersion(info *debug.BuildInfo, ok bool) string {
	settings := map[string]string{}
	if ok {
		for _, s := range info.Settings {
			settings[s.Key] = s.Value
		}
	}
	switch commit := settings["vcs.revision"]; {
	case ok && info.Main.Version != "(devel)" && info.Main.Version != "":
		return info.Main.Version // A tag, or a version that ends in the commit.
	case commit == "":
		return "unknown (built outside a clone, or with -buildvcs=false; `make install` names the commit)"
	case settings["vcs.modified"] == "true":
		return fmt.Sprintf("%.12s+dirty", commit)
	default:
		return fmt.Sprintf("%.12s", commit)
	}
}
