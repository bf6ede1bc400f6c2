// Package omnitest holds what the tests of several packages share.
package omnitest

import (
	"net/http"
	"net/http/httptest"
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

// Outside returns the path of public data that a variable names, or skips the test.
func Outside(t testing.TB, variable string) string {
	if os.Getenv(variable) == "" {
		t.Skip(variable + " is not set")
	}
	return os.Getenv(variable)
}

// Tripwire returns a URL that fails the test if anything is sent to it.
func Tripwire(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a request was made: %s %s", r.Method, r.Host)
	}))
	t.Cleanup(server.Close)
	return server.URL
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
