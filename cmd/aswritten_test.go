package cmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"muster/internal/framework/torchrun"
)

func TestAConfigFileAsPeopleWriteIt(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for content, want := range map[string]string{
		`logdir = "~/runs"`:                     "MUSTER_LOGDIR:/home/ada/runs",
		`output = "~/out"`:                      "MUSTER_OUTPUT:/home/ada/out",
		"[input]\ntrain = '~/data'":             "MUSTER_INPUT:train=/home/ada/data",
		"gpus = [0, 1]":                         "MUSTER_GPUS:0,1",
		"[env]\nA = [0, 1]":                     "env: A: give one number",
		"command = ['python', 't.py']":          "cannot hold the command",
		"gpus = []":                             "MUSTER_GPUS:none",
		"[param]\nlr = [0.1, 1.0]\nn = '1..4'":  "MUSTER_PARAM:lr=0.1,1.0\nn=1..4",
		"workers = 2\nparam.size = ['1,2', 3]":  `line 2: param: "1,2" has a comma`,
		"# A note.\n[tool.muster]\nworkers = 2": `line 2: there is no flag "tool"`,
	} {
		name := filepath.Join(t.TempDir(), "job.toml")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		variables, err := readConfig(name)
		if got := fmt.Sprint(variables, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, and not %q", content, got, want)
		}
	}
}

func TestAMistypedFlagOfTorchrunsSuggestsThatFlag(t *testing.T) {
	for typed, want := range map[string]string{
		"--master_adr": "--master-addr", "--wrokers": "--workers",
		"--NPROC_PER_NODE": "--nproc-per-node", "--restarts": "--max-restarts",
	} {
		if err := newCommand(runCommand).unknownFlag(typed); !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s gives %q", typed, err)
		}
	}
}

func TestATorchrunLineRunsOrGivesTheLineThatDoes(t *testing.T) {
	for line, want := range map[string]string{
		"--standalone --nnodes=1 --nproc_per_node=4 -- t.py":   "muster run --nproc-per-node=4 -- t.py",
		"--nnodes 1:1 --master_port 1234 t.py --config a.yaml": "muster run --nproc-per-node 1 -- t.py --config a.yaml",
		"--nproc_per_node auto -m pkg.train -t x":              "muster run --nproc-per-node auto -- -m pkg.train -t x",

		"--nnodes 2:4 --rdzv_id j t.py": "Use: muster run --min-workers 2 --workers 4 " +
			"--nproc-per-node 1 --job j -- t.py",
		"--nnodes 2 --rdzv_id exp/b t.py": "Use: muster run --workers 2 --nproc-per-node 1 --job exp-b -- t.py",
		"--nnodes 2 --rdzv_id exp+b t.py": "Use: muster run --workers 2 --nproc-per-node 1 --job exp+b -- t.py",
		"--log_dir x --tee 3 t.py":        "Use: muster run --nproc-per-node 1 -- t.py",
	} {
		in := invocation{argv: strings.Fields("muster run " + line)}
		words, err := in.readArguments()
		got := strings.Join(slices.Concat(words, []string{"--"}, in.operands), " ")
		if err != nil {
			_, got, _ = strings.Cut(err.Error(), "\n")
		}
		if got != want {
			t.Errorf("%s gives %q, and not %q", line, got, want)
		}
	}
}

func TestALineForOneHostWinsOverAVariable(t *testing.T) {
	t.Setenv("MUSTER_WORKERS", "4")
	for flag, wins := range map[string]bool{"--nnodes=1": true, "--standalone": true, "--master_port=1": false} {
		in := invocation{argv: []string{"muster", "run", flag, "t.py"}}
		words, err := in.readArguments()
		if err != nil || strings.Contains(strings.Join(words, " "), "--workers 1") != wins {
			t.Errorf("%s gives %q and the error %v", flag, words, err)
		}
	}
}

func TestAVariableWinsOverTheConfigFile(t *testing.T) {
	t.Setenv("MUSTER_NAME", "variable")
	t.Setenv("MUSTER_WORKERS", "")
	name := filepath.Join(t.TempDir(), "job.toml")
	if err := os.WriteFile(name, []byte("name = 'file'\nworkers = 3"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("MUSTER_CONFIG", name)
	_, err := applyConfigs(torchrun.Line{})
	if got := os.Getenv("MUSTER_NAME") + " " + os.Getenv("MUSTER_WORKERS"); err != nil || got != "variable 3" {
		t.Errorf("the variables are %q, and the error %v", got, err)
	}
}
