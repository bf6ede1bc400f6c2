package child

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// inherited names the variables that programs need in order to run, and that
// hold no secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
	"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR",
	"DISPLAY", "WAYLAND_DISPLAY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	// Windows
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP",
	"USERNAME", "USERPROFILE", "WINDIR",
}

// proxies are inherited unless they hold a password.
var proxies = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}

type env map[string]string

func environment(own map[string]string) env {
	e := env{}
	for _, name := range slices.Concat(inherited, proxies) {
		value, ok := os.LookupEnv(name)
		if ok && (!slices.Contains(proxies, name) || !strings.Contains(value, "@")) {
			e.set(name, value)
		}
	}
	for name, value := range own {
		e.set(name, value)
	}
	depth, _ := strconv.Atoi(os.Getenv("OMNI_DEPTH"))
	e.set("OMNI_DEPTH", strconv.Itoa(depth+1)) // lets an Omni that starts itself notice
	return e
}

func (e env) set(name, value string) {
	if runtime.GOOS == "windows" {
		name = strings.ToUpper(name)
	}
	e[name] = value
}

// find resolves a command as the child's own shell would: a path from its
// working folder, a name in its PATH.
func (e env) find(name, dir string) (string, error) {
	if filepath.Base(name) != name {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		path, err := filepath.Abs(name)
		if err == nil {
			path, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("cannot run the command: %w; %s", err, advice(name, "check its path and permissions"))
		}
		return path, nil
	}
	for _, folder := range filepath.SplitList(e["PATH"]) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("command %q was not found in PATH (%s); %s", name, e["PATH"], advice(name,
		"install it, give its full path as the command, or set PATH in the server's env (desktop apps start with a short PATH)"))
}

func advice(command, otherwise string) string {
	if strings.Contains(command, " -") || strings.Contains(filepath.Base(command), " ") {
		return "command takes only the program, so move its arguments to args"
	}
	return otherwise
}

// list returns the environment for the program at path. Its folder joins PATH,
// so that npx, given by its full path, finds the node beside it.
func (e env) list(path string) []string {
	if folders, own := filepath.SplitList(e["PATH"]), filepath.Dir(path); !slices.Contains(folders, own) {
		e["PATH"] = strings.Join(append(folders, own), string(filepath.ListSeparator))
	}
	list := make([]string, 0, len(e))
	for name, value := range e {
		list = append(list, name+"="+value)
	}
	return list
}
