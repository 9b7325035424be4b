//go:build real

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"muster/internal/run/record"
	"muster/internal/testenv"
)

func TestFrameworksAndTools(t *testing.T) {
	twoAtATime(t,
		testTheReadmeAndTheTutorialWork,
		testInstallingFromSource,
		testReleaseArchive,
		testAccelerateOnTwoHosts,
		testLightningOnTwoHosts,
		testTrainerSavesOnRequest,
		testLightningSavesOnRequest,
		testMLflow,
		testMLflowOverTLS,
		testTensorFlowParameterServerWithEvaluator,
		testSearchAndItsHistoryOnHDFS,
		testTensorFlowGangResumesFromHDFSOnWipedDisks,
		testInstallFromAFreshClone,
		testTensorFlowGangWithTensorBoardAndHDFS,
		testPyTorchDDP,
		testPublishedScriptsResumeOnAnotherDisk,
		testTrainerLoadsItsBestModelOnTwoExecutorsOfOneHost,
		testAStepProvesNothingWhileAThreadSaves,
		testAWrapperCannotHideThatASaveFailed,
		testPyTorchTrainsTheSameWithTheHook,
		testTrialsAreDDPGangsOnHDFS,
		testHuggingFaceTrainerOnTwoHosts,
		testParameterServerCheckpointsOnSeparateDisks,
		testScalarsOfRealWritersAreReadAsTheyGrow,
		testStraySaves,
		testDoctorNamesTheFlagThatAPublishedScriptLacks,
		testDoctorKeepsPythonFromOldCheckpoints,
		testInstallingWithoutGoSaysWhatIsMissing,
		testTensorFlowMirrored,
		testCleanupWithTheRealTensorBoard,
		testRanksSeeWhatTheyWouldUnderTorchrun,
	)
}

// newFrameworkBox runs bin/muster with a framework's Python. A gang fills a small machine, so a test of one
// belongs in TestFrameworksAndTools or, if it depends on timing, runs alone.
func newFrameworkBox(t *testing.T, component string) *box {
	t.Helper()
	b := newBox(t)
	b.binary = released()
	b.setenv(testenv.PythonEnv(t, component)...)
	b.setenv("GLOO_SOCKET_IFNAME=lo") // By default gloo listens on the host name's address.
	return b
}

func exampleProgram(name string) string { return filepath.Join(testenv.Root(), "examples", name) }

func expectFitted(t *testing.T, loss *float64) {
	t.Helper()
	if loss == nil {
		t.Error("there is no metric")
	} else if *loss > 1e-3 {
		t.Errorf("the loss is %v", *loss)
	}
}

func testTensorFlowParameterServerWithEvaluator(t *testing.T) {
	b := newFrameworkBox(t, "tensorflow")
	job := b.start("launch", "--workers", "2", "--ps", "1", "--evaluator", "--",
		"python", exampleProgram("tensorflow_parameter_server.py"), "--epochs", "2", "--wait-for", "go")
	job.awaitOutput("evaluated step 50:") // While training goes on.
	b.write("go", "")
	job.expect(0)

	expectContains(t, b.attemptFile("chief:0", 1, record.OutputFile),
		"the weights live on /job:ps/", "after 100 steps the weights are 2.00 -3.00")
	expectContains(t, b.attemptFile("evaluator:0", 1, record.OutputFile), "evaluated step 100: loss 0.0000")
	run := b.expectRun(record.Succeeded, 0, "")
	expectFitted(t, run.Metric)
	if run.Kind != "parameter_server" || len(run.Tasks) != 5 || run.TrainingSeconds <= 0 || run.EvaluationSeconds <= 0 {
		t.Errorf("the record is\n%s", record.Encode(run))
	}
	for _, task := range run.Tasks { // Including the workers and the ps, which never exit.
		if task.Status != record.Succeeded {
			t.Errorf("%s is %s", task.Task, task.Status)
		}
	}
}

func testTensorFlowMirrored(t *testing.T) {
	b := newFrameworkBox(t, "tensorflow")
	// MirroredStrategy would take a cluster that it inherited for its own.
	b.setenv(`TF_CONFIG={"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 1}}`)
	job := b.run(0, "run", "--mirrored", "--", "sh", "-c", `test -z "$TF_CONFIG" && exec python "$0"`, exampleProgram("tensorflow_mirrored.py"))
	expectContains(t, job.stdout(), "on 2 replicas the weights are 2.00 -3.00")
	run := b.expectRun(record.Succeeded, 0, "")
	expectFitted(t, run.Metric)
	if run.Kind != "mirrored" {
		t.Errorf("the kind is %s", run.Kind)
	}
}

func testPyTorchDDP(t *testing.T) {
	for name, c := range map[string]struct {
		command []string
		perTask int
	}{
		"plain":    {[]string{"python"}, 1},
		"torchrun": {[]string{"torchrun", "--nproc-per-node", "2"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFrameworkBox(t, "torch")
			b.run(0, append(append([]string{"launch", "--workers", "2", "--"}, c.command...), exampleProgram("pytorch_ddp.py"))...)
			size := 2 * c.perTask
			for rank := range size {
				expectContains(t, b.attemptFile(fmt.Sprintf("worker:%d", rank/c.perTask), 1, record.OutputFile),
					fmt.Sprintf("rank %d: all-reduce of 1..%d: %d, weights 2.00 -3.00", rank, size, size*(size+1)/2))
			}
			expectFitted(t, b.expectRun(record.Succeeded, 0, "").Metric)
			b.expectStep(100)
		})
	}
}
