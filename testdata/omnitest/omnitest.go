// Package omnitest holds what the tests of several packages share.
package omnitest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Fixture returns the path of a file under testdata.
func Fixture(name string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "..", filepath.FromSlash(name))
}

// PublicData returns the path of a file in the folder that OMNI_TEST_DATA names.
// Without that folder the test is skipped.
func PublicData(t testing.TB, name string) string {
	if os.Getenv("OMNI_TEST_DATA") == "" {
		t.Skip("OMNI_TEST_DATA does not name the folder of public data")
	}
	return filepath.Join(os.Getenv("OMNI_TEST_DATA"), filepath.FromSlash(name))
}

// Alive returns the process ids that still run. A zombie does not.
func Alive(pids []string) (alive []string) {
	for _, pid := range pids {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		_, state, _ := strings.Cut(string(stat), ") ")
		if runtime.GOOS != "linux" {
			out, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
			state = strings.TrimSpace(string(out))
		}
		if state != "" && state[0] != 'Z' {
			alive = append(alive, pid)
		}
	}
	return alive
}
