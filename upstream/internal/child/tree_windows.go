package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tree is a job object. Windows kills its processes when its handle closes,
// however we die.
type tree struct{ job windows.Handle }

func startTree(cmd *exec.Cmd, _ *os.File) (*tree, error) {
	if err := checkBatchArguments(cmd); err != nil {
		return nil, err
	}
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	var assignErr error
	err = cmd.Process.WithHandle(func(h uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(h)) })
	if err := errors.Join(err, assignErr); err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Process.Release(), windows.CloseHandle(job))
	}
	return &tree{job}, nil
}

// checkBatchArguments refuses what cmd.exe, which runs scripts such as npx.cmd,
// would take for commands of its own.
func checkBatchArguments(cmd *exec.Cmd) error {
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".cmd" && ext != ".bat" {
		return nil
	}
	for i, arg := range cmd.Args[1:] {
		if strings.ContainsAny(arg, "&|<>%\r\n") {
			return fmt.Errorf("argument %d holds one of & | < > %% or a line break, which a batch file cannot be given safely; pass it in env, or run the program behind the script", i+1)
		}
	}
	return nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

// end returns once the tree is gone. The child's input is already closed.
func (t *tree) end(exited <-chan struct{}) {
	await(exited, grace)
	_ = windows.CloseHandle(t.job)
	await(exited, grace)
}
