package reservation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/internal/environ"
)

// maxVariable is the most that Linux allows one environment string, with its NUL.
const maxVariable = 128 << 10

// Environment returns env with the cluster variables as this assignment needs
// them. The warning, if any, is about a variable that had to be left out.
func (a *Assignment) Environment(env []string) (_ []string, warning string) {
	if a.Mode == Alone {
		return env, ""
	}
	env = environ.Without(env, isClusterVariable)
	if a.Cluster == nil {
		return env, ""
	}

	endpoints := a.Cluster.Endpoints()
	if config := "TF_CONFIG=" + a.tfConfig(endpoints); len(config) < maxVariable {
		env = append(env, config)
	} else {
		warning = fmt.Sprintf("TF_CONFIG is not set: for %d tasks it takes %d KiB, and Linux allows a variable %d KiB.\n"+
			"RANK and the other variables are set. TensorFlow needs fewer tasks, or shorter --advertise addresses.",
			len(endpoints), len(config)>>10, maxVariable>>10)
	}
	if !a.Task.Role.Trains() {
		return env, warning
	}
	rank, size := strconv.Itoa(a.Index), strconv.Itoa(a.Cluster.Shape.trainers())
	host, port := endpoints[0].Host, strconv.Itoa(endpoints[0].Port)
	return append(env,
		"RANK="+rank, "WORLD_SIZE="+size, "MASTER_ADDR="+host, "MASTER_PORT="+port,
		"LOCAL_RANK="+strconv.Itoa(a.LocalRank), "LOCAL_WORLD_SIZE="+strconv.Itoa(a.LocalSize),
		// torchrun ignores all of the above, and would silently train alone.
		"PET_NODE_RANK="+rank, "PET_NNODES="+size, "PET_MASTER_ADDR="+host, "PET_MASTER_PORT="+port,
	), warning
}

func (a *Assignment) tfConfig(endpoints []Endpoint) string {
	cluster := map[Role][]string{}
	for place, e := range endpoints {
		role := a.Cluster.Shape.Task(place).Role
		cluster[role] = append(cluster[role], e.String())
	}
	config, _ := json.Marshal(map[string]any{ // Strings and integers always encode.
		"cluster": cluster,
		"task":    map[string]any{"type": a.Task.Role, "index": a.Task.Index},
	})
	return string(config)
}

// isClusterVariable matches what says who is in a cluster and where they meet.
// Settings such as PET_NPROC_PER_NODE are the user's, and stay.
func isClusterVariable(name string) bool {
	return strings.HasPrefix(name, "PET_RDZV_") || slices.Contains([]string{
		"TF_CONFIG", "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
		"GROUP_RANK", "NODE_RANK", "TORCHELASTIC_USE_AGENT_STORE",
		"PET_NODE_RANK", "PET_NNODES", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_STANDALONE",
	}, name)
}
