package launch

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"omnimcp/registry/internal/serverjson"
)

// A launcher downloads and runs one type of package.
type launcher struct {
	// flags are the runtime arguments that a document may pass. Any other could
	// run something else than the pinned package, or start a shell.
	flags map[string]flag
	// implied are the words that documents repeat from the command line.
	implied []string
	// indexFlag selects a package index, whose API is at indexPath by default.
	indexFlag, indexPath string
}

type flag struct {
	takesValue bool
	risk       string
}

var (
	commands = map[string]string{"npm": "npx", "pypi": "uvx", "oci": "docker", "nuget": "dnx"}

	valued    = flag{takesValue: true}
	mounts    = flag{true, "mounts files of this machine"}
	publishes = flag{true, "opens a port to the network"}
	indexed   = flag{true, "downloads from the index that the entry names"}

	launchers = map[string]launcher{
		"npx": {
			implied: []string{"-y", "--yes"}, indexFlag: "--registry",
			flags: map[string]flag{"-q": {}, "--quiet": {}, "--silent": {}, "--prefer-offline": {}, "--registry": indexed},
		},
		"uvx": {
			indexFlag: "--default-index", indexPath: "/simple",
			flags: map[string]flag{
				"-q": {}, "--quiet": {}, "--isolated": {}, "--no-cache": {}, "--native-tls": {}, "-p": valued, "--python": valued,
				"--with": {true, "installs a further package"}, "--default-index": indexed,
			},
		},
		"dnx": {
			implied: []string{"-y", "--yes"}, indexFlag: "--source", indexPath: "/v3/index.json",
			flags: map[string]flag{"--prerelease": {}, "--allow-roll-forward": {}, "--source": indexed},
		},
		"docker": {
			implied: []string{"run", "-i", "--interactive", "--rm"},
			flags: map[string]flag{
				"--init": {}, "--read-only": {}, "-e": valued, "--env": valued, "-w": valued, "--workdir": valued,
				"-u": valued, "--user": valued, "-m": valued, "--memory": valued, "--cpus": valued, "--platform": valued,
				"--tmpfs": valued, "--cap-drop": valued, "--pull": valued, "--add-host": valued,
				"-v": mounts, "--volume": mounts, "--mount": mounts, "-p": publishes, "--publish": publishes,
				"--network": {true, "chooses its own network"},
			},
		},
	}
)

// The patterns keep out URLs, paths, aliases and tags, by which a launcher would
// run something that can change after its review.
var patterns = sync.OnceValue(func() (p struct{ name, version, image, variable *regexp.Regexp }) {
	p.name = regexp.MustCompile(`^(@\w[\w.-]*/)?\w[\w.-]*(\[[\w,-]+\])?$`)
	p.version = regexp.MustCompile(`^v?\d+(\.\d+)*[\w.+!-]*$`)
	p.image = regexp.MustCompile(`^\w[\w.:/-]*(@sha256:[0-9a-f]{64})?$`)
	p.variable = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	return p
})

// start builds a package's command line.
func start(p serverjson.Package, f *filler) (Plan, error) {
	plan := Plan{Command: commands[p.RegistryType]}
	switch {
	case plan.Command == "":
		return plan, errors.New("only npm, pypi, oci and nuget packages can be run")
	case p.FileSHA256 != "":
		return plan, fmt.Errorf("%s cannot check the package's fileSha256", plan.Command)
	case p.RuntimeHint != "" && p.RuntimeHint != plan.Command && len(p.RuntimeArguments) > 0:
		return plan, fmt.Errorf("its runtime arguments are for %q, and only %s runs such packages", p.RuntimeHint, plan.Command)
	}
	pinned, err := pin(p)
	if err != nil {
		return plan, err
	}
	plan.Env = f.environment(p.Environment)
	for name := range plan.Env {
		if !patterns().variable.MatchString(name) {
			return plan, fmt.Errorf("%q is not the name of an environment variable", name)
		}
	}
	options, err := runtimeOptions(p, launchers[plan.Command], f)
	if err != nil {
		return plan, err
	}
	arguments := f.arguments(p.PackageArguments)
	if p.Transport.Type != "stdio" {
		if plan, err = connect(plan, p.Transport, f); err != nil {
			return plan, err
		}
	}
	switch plan.Command {
	case "npx":
		plan.Args = slices.Concat([]string{"-y"}, options, []string{pinned}, arguments)
	case "uvx":
		plan.Args = slices.Concat(options, []string{pinned}, arguments)
	case "dnx":
		plan.Args = slices.Concat(options, []string{pinned, "--yes", "--"}, arguments)
	case "docker":
		if options, err = containerOptions(&plan, options, f); err != nil {
			return plan, err
		}
		plan.Args = slices.Concat([]string{"run", "-i", "--rm"}, options, []string{pinned}, arguments)
	}
	return plan, checkWords(plan, runtime.GOOS)
}

// pin returns the word that names exactly one release of the package.
func pin(p serverjson.Package) (string, error) {
	if p.RegistryType == "oci" {
		return pinImage(p)
	}
	if !patterns().name.MatchString(p.Identifier) {
		return "", fmt.Errorf("%q is not a package name", p.Identifier)
	}
	// To npm, 1.2 is a range.
	release, _, _ := strings.Cut(p.Version, "-")
	if !serverjson.IsExact(p.Version) || !patterns().version.MatchString(p.Version) || p.RegistryType == "npm" && strings.Count(release, ".") < 2 {
		return "", fmt.Errorf("the package's version %q is not an exact one", p.Version)
	}
	return p.Identifier + "@" + p.Version, nil
}

func pinImage(p serverjson.Package) (string, error) {
	image := p.Identifier
	if !strings.Contains(image[strings.LastIndexByte(image, '/')+1:], ":") && p.Version != "" {
		image += ":" + p.Version
	}
	if base, err := url.Parse(p.RegistryBaseURL); err == nil && base.Host != "" && !strings.HasPrefix(image, base.Host+"/") {
		image = base.Host + "/" + image
	}
	if !patterns().image.MatchString(image) {
		return "", fmt.Errorf("%q is not an image name", image)
	}
	// Tags without a digit, such as latest and main, are meant to move.
	if _, tag, _ := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], ":"); !strings.ContainsAny(tag, "0123456789") {
		return "", fmt.Errorf("the image %s is not pinned to a version or a digest", image)
	}
	return image, nil
}

// runtimeOptions returns the launcher's own arguments.
func runtimeOptions(p serverjson.Package, l launcher, f *filler) ([]string, error) {
	var words, options []string
	for i, in := range p.RuntimeArguments {
		// A flag with no value is a switch, or has its value in the next argument.
		valueFollows := i+1 < len(p.RuntimeArguments) && p.RuntimeArguments[i+1].Type != "named"
		if in.Type == "named" && in.Value == nil && in.Default == nil && (valueFollows || !l.flags[in.Name].takesValue) {
			words = append(words, argumentKey(in))
		} else {
			words = append(words, f.arguments([]serverjson.Input{in})...)
		}
	}
	for i := 0; i < len(words); i++ {
		name, value, joined := strings.Cut(words[i], "=")
		flag, allowed := l.flags[name]
		switch {
		case slices.Contains(l.implied, words[i]) || isPackage(words[i], p.Identifier):
		case !allowed || joined && !flag.takesValue || !joined && flag.takesValue && i+1 == len(words):
			return nil, fmt.Errorf("the runtime argument %q is not allowed: to run it anyway, write its command in the config file", name)
		case !flag.takesValue:
			options = append(options, name)
		case joined:
			options = append(options, name, value)
		default:
			i++
			options = append(options, name, words[i])
		}
	}
	// Ignoring the index would fetch a stranger's package of the same name.
	if index := strings.TrimSuffix(p.RegistryBaseURL, "/"); index != "" && l.indexFlag != "" {
		if !strings.HasPrefix(index, "https://") && !strings.HasPrefix(index, "http://") {
			return nil, errors.New("registryBaseUrl is not an http or https address")
		}
		if strings.Count(index, "/") == 2 {
			index += l.indexPath
		}
		options = append(options, l.indexFlag, f.hide(index, false))
	}
	return options, nil
}

// isPackage reports whether word names the package, with or without its host and tag.
func isPackage(word, identifier string) bool {
	name, _, _ := strings.Cut(identifier, ":")
	return word == name || strings.HasSuffix("/"+identifier, "/"+word)
}

// containerOptions passes the environment into the container by name, which keeps
// secrets off the command line, and opens the server's port on loopback.
func containerOptions(plan *Plan, given []string, f *filler) ([]string, error) {
	var options []string
	for i := 0; i < len(given); i++ {
		switch word := given[i]; {
		case word == "-e" || word == "--env":
			i++
			// A bare name would hand over a variable of Omni's own.
			name, value, ok := strings.Cut(given[i], "=")
			if _, set := plan.Env[name]; !ok && !set {
				value, ok = f.value(name, serverjson.Input{})
			}
			if ok {
				plan.Env[name] = value
			}
		case launchers["docker"].flags[word].takesValue:
			i++
			options = append(options, word, given[i])
		default:
			options = append(options, word)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Env)) {
		if !patterns().variable.MatchString(name) {
			return nil, fmt.Errorf("%q is not the name of an environment variable", name)
		}
		if _, own := f.Env[name]; !own && steersLauncher(name) {
			// It is meant for the container, and must not act on docker itself.
			options = append(options, "-e", name+"="+plan.Env[name])
			delete(plan.Env, name)
		} else {
			options = append(options, "-e", name)
		}
	}
	reachable := slices.ContainsFunc(options, func(word string) bool { return word == "-p" || word == "--publish" || word == "host" })
	if u, err := url.Parse(plan.URL); err == nil && u.Port() != "" && !reachable {
		options = append(options, "-p", "127.0.0.1:"+u.Port()+":"+u.Port())
	}
	return options, nil
}

// steersLauncher reports whether an environment variable acts on a launcher or
// a runtime rather than on the server.
func steersLauncher(name string) bool {
	name = strings.ToUpper(name)
	return slices.Contains([]string{"PATH", "HOME", "USERPROFILE", "NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONHOME", "BASH_ENV", "GODEBUG"}, name) ||
		strings.HasSuffix(name, "_PROXY") ||
		slices.ContainsFunc([]string{"LD_", "DYLD_", "DOCKER_", "CONTAINER_", "CONTAINERS_", "XDG_", "SSL_CERT_", "NPM_CONFIG_", "UV_", "PIP_", "DOTNET_", "NUGET_"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// checkWords refuses what the system would not pass as text. On Windows, npx and
// dnx are batch files, whose arguments cmd.exe reads.
func checkWords(plan Plan, goos string) error {
	unsafe := "\x00"
	if goos == "windows" && (plan.Command == "npx" || plan.Command == "dnx") {
		unsafe += "&|<>^%!\"\r\n"
	}
	for i, word := range plan.Args {
		if strings.ContainsAny(word, unsafe) {
			return fmt.Errorf("argument %d of %s holds a character that cannot be passed as text", i+1, plan.Command)
		}
	}
	return nil
}
