//go:build unix

package child

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// reaperScript ends the tree of process $1 when its own input ends, which the
// kernel sees to however we die. It is a shell because one costs a hundredth of
// the memory of a second Omni.
//
// Descriptor 3 is the child's input. Holding it open keeps the tree in place
// until descendants that left the process group have been found through /proc.
const reaperScript = `
walk() {
	for list in /proc/"$1"/task/*/children; do
		children=
		read -r children <"$list"
		for pid in $children; do tree="$tree $pid"; walk "$pid"; done
	done
}
alive() {
	for pid in $tree; do kill -s 0 -- "$pid" && return; done
	return 1
}
await() {
	for pause in 0.01 0.02 0.07 0.1 0.2 0.3 0.3; do alive || exit 0; sleep "$pause"; done
}
trap '' HUP INT TERM
read -r _
tree=-$1
walk "$1"
exec 3>&-
await
kill -s TERM -- $tree
await
kill -s KILL -- $tree
exit 0
`

// A tree is a process group and the reaper that watches over it.
type tree struct {
	pid    int
	reaper *exec.Cmd // nil on a system without a shell
	leash  io.Closer
}

func startTree(cmd *exec.Cmd, stdin *os.File) (*tree, error) {
	// A session of its own makes the child a group leader, and keeps it off our
	// terminal and its signals.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t := &tree{pid: cmd.Process.Pid}

	reaper := exec.Command("/bin/sh", "-c", reaperScript, "omni-reaper", strconv.Itoa(t.pid))
	reaper.Dir, reaper.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	reaper.ExtraFiles = []*os.File{stdin}
	reaper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if leash, err := reaper.StdinPipe(); err == nil && reaper.Start() == nil {
		t.reaper, t.leash = reaper, leash
	}
	return t, nil
}

// end returns once the tree is gone. The child's input is already closed.
func (t *tree) end(exited <-chan struct{}) {
	if t.reaper != nil {
		_ = t.leash.Close()
		if t.reaper.Wait() == nil {
			await(exited, grace)
			return
		}
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		await(exited, grace)
		_ = syscall.Kill(-t.pid, signal) // the group may be gone already
	}
	await(exited, grace)
}
