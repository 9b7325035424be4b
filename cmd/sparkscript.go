package cmd

import (
	"fmt"
	"os"

	"muster/scripts"
)

func sparkScriptCommand(*options) command {
	return command{
		name: "spark-script", usage: "print the script that runs a job through spark-submit",
		example: "muster spark-script > muster_spark.py",
		run: func(*invocation) (int, error) {
			if _, err := os.Stdout.WriteString(scripts.Spark); err != nil {
				return 0, fmt.Errorf("print the script: %w", err)
			}
			return 0, nil
		},
	}
}
