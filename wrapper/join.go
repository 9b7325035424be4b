package wrapper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"muster/devices"
	"muster/internal/console"
	"muster/internal/environ"
	"muster/internal/proctree"
	"muster/internal/record"
	"muster/reservation"
)

const (
	// faultPatience is how long an executor that cannot run its command looks
	// for a server to tell.
	faultPatience = 2 * time.Second
	// patientAfter is when an executor first says that it waits for the server.
	patientAfter = 2 * time.Second
)

func newExecutor(o Options) *executor {
	host, _ := os.Hostname() // Only a label.
	return &executor{
		Options: o, host: host, inbox: newInbox(o),
		stdout: &terminal{file: o.Stdout}, stderr: &terminal{file: o.Stderr},
	}
}

// CheckCommand makes sure that a command can be found, unless its name depends
// on an assignment. An error is a *proctree.ExecError.
func CheckCommand(command, env []string) error {
	if len(command) == 0 || strings.Contains(command[0], "{") {
		return nil
	}
	_, err := proctree.LookPath(command[0], env)
	return err
}

// join sets e.server, or says with what code to exit.
func (e *executor) join() (int, error) {
	hello := reservation.Hello{
		Index: e.Index, Host: e.host, Pid: os.Getpid(), Standby: e.Standby,
		Address: e.Advertise, Advertised: e.Advertise != "", Port: e.port.Number,
	}
	if fault, ok := errors.AsType[*proctree.ExecError](CheckCommand(e.Command, e.Env)); ok {
		e.reportFault(hello, fault)
		return fault.Code, fault
	}

	ctx, cancel := context.WithTimeout(e.inbox.leaving, e.JoinTimeout)
	defer cancel()
	if !e.Lone {
		hello.HasGPU, hello.GPUs = e.describeGPUs(ctx)
	}
	since, next := time.Now(), patientAfter
	e.Dialer.Waiting = func(err error) {
		if time.Since(since) > next {
			e.Log.Infof("waiting for the server at %s: %v", e.Dialer.Address, err)
			next += min(2*next, time.Minute)
		}
	}
	server, err := e.Dialer.Join(ctx, hello)
	if err == nil {
		e.server = server
		return 0, nil
	}
	if left, _, _ := e.inbox.ending(); left != nil {
		return left.Code, nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("%w.\nGave up after %s. Check --join and that the server runs, or raise --join-timeout", err, console.Duration(e.JoinTimeout))
	}
	return record.OwnError, err
}

// reportFault ends the job now, rather than at its join timeout.
func (e *executor) reportFault(hello reservation.Hello, fault *proctree.ExecError) {
	ctx, cancel := context.WithTimeout(e.inbox.leaving, faultPatience)
	defer cancel()
	hello.Fault = &reservation.Outcome{Task: record.Task{ExitCode: &fault.Code, Message: "could not start: " + fault.Error()}}
	if server, err := e.Dialer.Join(ctx, hello); err == nil {
		server.Close()
	}
}

// describeGPUs reports whether the command will see a GPU, and a key that is
// equal for executors on one host that see the same ones.
func (e *executor) describeGPUs(ctx context.Context) (found bool, key string) {
	gpus, _ := devices.List(ctx, proctree.StartHelper, e.Env) // The attempt's monitor warns of a bad driver.
	if len(gpus) == 0 {
		return false, environ.Get(e.Env, "CUDA_VISIBLE_DEVICES")
	}
	for _, gpu := range gpus {
		key += gpu.UUID + ","
	}
	return true, key
}
