//go:build real

package main

import (
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"muster/internal/testenv/storetest"
)

var release = flag.String("release", "", "add a snapshot of the exported names in this checkout, a `DIR` named after its commit")

// loadPublic gives the packages that another module can import.
func loadPublic(t *testing.T, dir string) []*types.Package {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedDeps | packages.NeedImports, Dir: dir}
	loaded, err := packages.Load(config, "./...")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("cannot load the packages: ", err)
	}
	var public []*types.Package
	for _, p := range loaded {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") && p.Types.Scope().Len() > 0 {
			public = append(public, p.Types)
		}
	}
	return public
}

func TestReleasedGoNamesStillWork(t *testing.T) {
	if *release != "" {
		var snapshot bytes.Buffer
		noPaths := token.NewFileSet()
		storetest.Must(t, gcexportdata.WriteBundle(&snapshot, noPaths, loadPublic(t, *release)))
		storetest.Write(t, "testdata/api", filepath.Base(*release)+".export", snapshot.String())
	}
	current := loadPublic(t, ".")
	snapshots, _ := filepath.Glob("testdata/api/*.export")
	if len(snapshots) == 0 {
		t.Fatal("there is no snapshot")
	}
	for _, name := range snapshots {
		data, err := os.ReadFile(name)
		storetest.Must(t, err)
		released, err := gcexportdata.ReadBundle(bytes.NewReader(data), token.NewFileSet(), map[string]*types.Package{})
		storetest.Must(t, err)
		for _, change := range apidiff.ModuleChanges(&apidiff.Module{Path: "muster", Packages: released}, &apidiff.Module{Path: "muster", Packages: current}).Changes {
			if !change.Compatible {
				t.Errorf("since %s: %s", name, change.Message)
			}
		}
		now := reachable(current)
		for member, was := range reachable(released) {
			if now[member] != was {
				t.Errorf("since %s: %s is no longer %s", name, member, was)
			}
		}
	}
}

// reachable gives the type of every field and method that a program can get at,
// by the name of the type that has it. apidiff takes a type in another package
// on trust, and so misses changes to the internal types that exported names lead to.
func reachable(public []*types.Package) map[string]string {
	members, seen := map[string]string{}, map[*types.Named]bool{}
	var describe func(types.Type) string
	describe = func(typ types.Type) string {
		switch typ := types.Unalias(typ).(type) {
		case *types.Named:
			name, ours := typ.Obj().Name(), typ.Obj().Pkg() != nil && strings.HasPrefix(typ.Obj().Pkg().Path(), "muster/")
			if ours && !seen[typ] {
				seen[typ] = true
				all := slices.Concat(slices.Collect(types.NewMethodSet(typ).Methods()), slices.Collect(types.NewMethodSet(types.NewPointer(typ)).Methods()))
				for _, method := range all {
					if method.Obj().Exported() {
						members[name+"."+method.Obj().Name()+" "+describe(method.Type())] = "a method"
					}
				}
				if fields, ok := typ.Underlying().(*types.Struct); ok {
					for field := range fields.Fields() {
						if field.Exported() {
							members[name+"."+field.Name()+" "+describe(field.Type())] = "a field"
						}
					}
				}
			}
			return name
		case *types.Signature:
			return "func" + describe(typ.Params()) + describe(typ.Results())
		case *types.Tuple:
			var parts []string
			for v := range typ.Variables() {
				parts = append(parts, describe(v.Type()))
			}
			return "(" + strings.Join(parts, ", ") + ")"
		case *types.Pointer:
			return "*" + describe(typ.Elem())
		case interface{ Elem() types.Type }:
			return "[]" + describe(typ.Elem())
		default:
			return typ.String()
		}
	}
	for _, p := range public {
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				describe(p.Scope().Lookup(name).Type())
			}
		}
	}
	return members
}
