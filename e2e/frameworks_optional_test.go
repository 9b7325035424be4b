//go:build real && frameworks

package e2e

import (
	"testing"

	"muster/internal/run/record"
)

// withTrueNames has hosts that know their own addresses by their names.
func withTrueNames(t *testing.T) network {
	n := twoHosts(t, "frameworks")
	for _, file := range []string{"hosts1", "hosts2"} {
		n.write(file, "127.0.0.1 localhost\n10.77.0.1 host1\n10.77.0.2 host2\n")
	}
	return n
}

func TestOptionalJAXOnTwoHosts(t *testing.T) {
	t.Run("inside a Slurm job, behind a proxy", func(t *testing.T) {
		n := withTrueNames(t)
		n.setenv(append(insideSlurm, "http_proxy=http://127.0.0.1:9", "no_proxy=localhost")...)
		executors := n.job("--jax --nproc-per-node 2", "python", exampleProgram("jax_data_parallel.py"))
		expectOneModel(t, executors, 2)
		expectContains(t, executors[1].stdout(), "256 rows, weights 2.00 -3.00")
	})
	t.Run("a host name on loopback is warned of", func(t *testing.T) {
		executors := twoHosts(t, "frameworks").job("--jax", "python", "-c", "import jax; jax.distributed.initialize()")
		expectContains(t, executors[0].stderr(), "worker:1 on host2: this host's name host2 means 127.0.1.1", "the address 10.77.0.2 in /etc/hosts")
	})
	t.Run("Keras", func(t *testing.T) {
		executors := withTrueNames(t).job("--jax --env KERAS_BACKEND=jax", "python", exampleProgram("keras_jax.py"))
		expectOneModel(t, executors, 1)
		expectContains(t, executors[1].stdout(), "weights 2.00 -3.00")
	})
}

func TestOptionalKerasTrainsTheSameWithTheHook(t *testing.T) {
	const program = `import importlib, sys, numpy as np
keras = importlib.import_module(sys.argv[1])
keras.utils.set_random_seed(0)
x = np.random.rand(64, 2)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, x.sum(1), batch_size=16, epochs=3, validation_split=0.25, verbose=0)
print(model.get_weights()[0].tobytes().hex())`
	for _, c := range []struct{ component, module, backend string }{
		{"tensorflow", "keras", "tensorflow"}, {"tensorflow", "tf_keras", "tensorflow"}, {"frameworks", "keras", "jax"},
	} {
		t.Run(c.module+" on "+c.backend, func(t *testing.T) {
			line := []string{"--env", "KERAS_BACKEND=" + c.backend, "--", "python", "-c", program, c.module}
			expectTheSameWithTheHook(t, c.component, line...).expectStep(9)
		})
	}
}

// The first attempt trains and then fails, so that the second needs a port on which no connection lingers.
func TestOptionalBoostedTreesOnTwoHosts(t *testing.T) {
	for program, args := range map[string][]string{"xgboost_collective.py": nil, "lightgbm_parallel.py": {"{muster.members}", "{muster.rank}"}} {
		t.Run(program, func(t *testing.T) {
			const twice = `[ $MUSTER_ATTEMPT = 2 ] && exec python "$@"; python "$@" >/dev/null && touch trained.$RANK
				until [ -e trained.0 -a -e trained.1 ]; do sleep 0.05; done; exit 1`
			n := twoHosts(t, "frameworks")
			executors := n.job("--free-port --max-restarts 1", append([]string{"sh", "-ec", twice, "sh", exampleProgram(program)}, args...)...)
			expectContains(t, executors[0].stderr(), "restart 1 of 1")
			expectOneModel(t, executors, 1)
		})
	}
}

func TestOptionalHydraInASearchOnTwoHosts(t *testing.T) {
	n := twoHosts(t, "frameworks")
	// Otherwise one host could end the search before the other has joined.
	const together = `touch began.$(hostname); until [ -e began.host1 -a -e began.host2 ]; do sleep 0.05; done
		exec python "$@"`
	n.job("--search grid --param lr=0.01,0.1,1 --param tag=a:b --direction min",
		"sh", "-ec", together, "sh", exampleProgram("hydra_objective.py"),
		"+lr={lr}", "+tag={tag}", "hydra.run.dir={output_dir}")
	if best := n.expectRun(record.Succeeded, 0, "").Best; best == nil || best.Trial != "lr=0.1&tag=a%3Ab" {
		t.Fatalf("the best trial is %+v", best)
	}
	expectContains(t, n.read(n.inRun("lr=0.1&tag=a%3Ab/files/.hydra/config.yaml")), "lr: 0.1")
	if left := n.glob("tmp/*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestOptionalJAXInSlurm(t *testing.T) {
	s := newSlurm(t, 2, "frameworks")
	for _, place := range s.placesInAJob("--jax --nproc-per-node 2") {
		expectContains(t, s.batch(place+" -- python "+exampleProgram("jax_data_parallel.py")), "rank 0 of 4: 256 rows", "rank 3 of 4: 256 rows")
	}
}
