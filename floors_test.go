package main

import (
	"path"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// floors lists the packages on each floor, as docs/architecture.md does. A package's subdirectories are a part of it.
var floors = floorsOf(map[int]string{
	6: ". cmd",
	5: "driver wrapper",
	4: "store internal/report/ui",
	3: "hdfsutil reservation tensorboard devices",
	2: `internal/checkpoint internal/lease internal/logs internal/data internal/search internal/framework
		internal/run/event internal/run/history internal/report/mlflow internal/host/preempt
		internal/report/notify internal/retry/retryworker internal/pyhook internal/health
		internal/warm internal/compilecache internal/doctor`,
	1: `internal/blob internal/console internal/host internal/metric internal/retry internal/wire scripts
		internal/run/record internal/report/exposition internal/report/webhook internal/text internal/moment`,
})

func floorsOf(lists map[int]string) map[string]int {
	floors := map[string]int{}
	for floor, names := range lists {
		for name := range strings.FieldsSeq(names) {
			floors[name] = floor
		}
	}
	return floors
}

// component gives the nearest directory that has a floor, or else the package itself.
func component(importPath string) (name string, ours bool) {
	if importPath == "muster" {
		return ".", true
	}
	name, ours = strings.CutPrefix(importPath, "muster/")
	for dir := name; dir != "."; dir = path.Dir(dir) {
		if floors[dir] > 0 {
			return dir, ours
		}
	}
	return name, ours
}

// breach says what is wrong with an import, or gives "".
func breach(from, to string) string {
	switch above, below := floors[from], floors[to]; {
	case from == to:
	case below == 0:
		return "which has no floor"
	case below > above:
		return "which is on a higher floor"
	case below == above && (above == 3 || above == 5):
		return "though packages on that floor may not import each other"
	case to == "hdfsutil" && from != "store":
		return "rather than store"
	}
	return ""
}

func TestImportsKeepToTheFloors(t *testing.T) {
	program, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps}, ".")
	if err != nil || packages.PrintErrors(program) > 0 {
		t.Fatal("cannot load the program: ", err)
	}
	unseen := len(floors)
	seen := map[string]bool{}
	for p := range packages.Postorder(program) {
		from, ours := component(p.PkgPath)
		if !ours {
			continue
		}
		if !seen[from] {
			seen[from], unseen = true, unseen-1
		}
		for imported := range p.Imports {
			if to, ours := component(imported); ours && breach(from, to) != "" {
				t.Errorf("%s imports %s, %s", p.PkgPath, imported, breach(from, to))
			}
		}
	}
	if unseen != 0 {
		t.Errorf("the floors list other packages than the program has: %v", seen)
	}
}

func TestEachKindOfBreachIsSeen(t *testing.T) {
	for from, to := range map[string]string{
		"internal/blob": "internal/logs", "driver": "wrapper", "hdfsutil": "reservation", "cmd": "hdfsutil",
		"wrapper": "internal/testenv",
	} {
		if breach(from, to) == "" {
			t.Errorf("%s may import %s", from, to)
		}
	}
}
