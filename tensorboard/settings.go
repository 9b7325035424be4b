package tensorboard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"muster/internal/environ"
)

// Linger returns how long a TensorBoard task stays up after training: TB_TERMINATION_TIMEOUT_SECONDS, or 30 s.
func Linger(env []string) (time.Duration, error) {
	const name = "TB_TERMINATION_TIMEOUT_SECONDS"
	text := cmp.Or(strings.TrimSpace(environ.Get(env, name)), "30")
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(seconds) || seconds < 0 || seconds > 1e9 {
		return 0, fmt.Errorf("%s is %q: give a number of seconds from 0 to 1e9, such as 30", name, text)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// arguments returns TensorBoard's arguments, and the URL at which it will answer with them.
func arguments(o Options, scratch string) (args []string, address string, err error) {
	extra, err := extraArguments(o.Env)
	if err != nil {
		return nil, "", err
	}
	// Every member of a gang may write its own event file to one directory.
	args = []string{"--reload_multifile=true", "--port=" + strconv.Itoa(o.Port)}
	if !hasFlag(extra, "logdir") && !hasFlag(extra, "logdir_spec") {
		logdir, err := logdirArgument(o, scratch)
		if err != nil {
			return nil, "", err
		}
		args = append(args, logdir)
	}
	if !hasFlag(extra, "bind_all") {
		args = append(args, "--host="+o.Host)
	}

	host := o.Host
	if own := flagValue(extra, "host"); own != "" && !net.ParseIP(own).IsUnspecified() {
		host = own
	}
	hostPort := net.JoinHostPort(host, strconv.Itoa(o.Port))
	if port := flagValue(extra, "port"); port != "" {
		hostPort = net.JoinHostPort(host, port)
		if err := checkFree(hostPort, port); err != nil {
			return nil, "", fmt.Errorf("--port %s in TB_EXTRA_ARGS: %w. Leave it out to get a free port", port, err)
		}
	}
	u := url.URL{Scheme: "http", Host: hostPort, Path: strings.TrimRight(flagValue(extra, "path_prefix"), "/") + "/"}
	return append(args, extra...), u.String(), nil
}

// checkFree keeps another TensorBoard on a port that the user chose from being taken for ours.
func checkFree(hostPort, port string) error {
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("not a number from 1 to 65535")
	}
	listener, err := net.Listen("tcp", hostPort)
	if err != nil {
		return err
	}
	return listener.Close()
}

func extraArguments(env []string) ([]string, error) {
	text := environ.Get(env, "TB_EXTRA_ARGS")
	parser := &shellwords.Parser{} // With neither variables nor commands expanded.
	parser.SetExcludeSeparators(';', '&', '|', '<', '>', '(', ')', '`')
	args, err := parser.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("TB_EXTRA_ARGS is %q: close its quote, or remove its last backslash", text)
	}
	return args, nil
}

func logdirArgument(o Options, scratch string) (string, error) {
	if dir := environ.Get(o.Env, "TB_MODEL_DIR"); dir != "" {
		return "--logdir=" + dir, nil
	}
	if len(o.Dirs) == 1 {
		return "--logdir=" + o.Dirs[0], nil
	}
	// Nothing escapes a comma in --logdir_spec, so each path goes by a link that has none.
	var specs []string
	for i, spec := range o.Dirs {
		name, dir, _ := strings.Cut(spec, ":")
		dir, err := filepath.Abs(dir)
		link := filepath.Join(scratch, strconv.Itoa(i))
		if err == nil {
			err = os.Symlink(dir, link)
		}
		if err != nil {
			return "", fmt.Errorf("show %s in TensorBoard: %w", name, err)
		}
		specs = append(specs, strings.ReplaceAll(strings.TrimLeft(name, "/"), ",", "_")+":"+link)
	}
	return "--logdir_spec=" + strings.Join(specs, ","), nil
}

func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == "--"+name || strings.HasPrefix(arg, "--"+name+"=") })
}

// flagValue returns the last value of a flag, which is the one that TensorBoard uses.
func flagValue(args []string, name string) (value string) {
	for i, arg := range args {
		if v, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = v
		} else if arg == "--"+name && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

// environment keeps TensorBoard, which imports TensorFlow, off the GPUs and out of the cluster.
func environment(env []string, scratch string) []string {
	env = environ.Without(env, func(name string) bool {
		family, _, _ := strings.Cut(name, "_")
		return slices.Contains([]string{"MASTER", "PET", "HOROVOD", "MUSTER"}, family) ||
			slices.Contains([]string{"TF_CONFIG", "RANK", "LOCAL_RANK", "WORLD_SIZE"}, name)
	})
	// gRPC would reach for the data server through http_proxy.
	return environ.Set(env, "CUDA_VISIBLE_DEVICES=", "TMPDIR="+scratch, "no_grpc_proxy=localhost")
}
