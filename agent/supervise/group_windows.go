package supervise

import (
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A group is a job object. Windows ends its processes if the agent dies.
type group struct {
	leader *exec.Cmd

	mu  sync.Mutex
	job windows.Handle // Zero once it is empty.
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating a job object: %w", err)
	}
	// The command starts suspended, so that it can start nothing outside the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED}
	if err := cmd.Start(); err != nil {
		windows.CloseHandle(job)
		return nil, err
	}
	if err := resumeInJob(job, cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		windows.CloseHandle(job)
		return nil, fmt.Errorf("putting it in a job object: %w", err)
	}
	return &group{leader: cmd, job: job}, nil
}

func resumeInJob(job windows.Handle, pid int) error {
	limits := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	// Only Call keeps an address that is passed as a number valid.
	kernel := windows.NewLazySystemDLL("kernel32.dll")
	if ok, _, err := kernel.NewProc("SetInformationJobObject").Call(uintptr(job),
		windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(limits)), unsafe.Sizeof(*limits)); ok == 0 {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	// os/exec does not keep the thread's handle, which ResumeThread would need.
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// terminate sends Ctrl-Break, which arrives only if the agent has a console.
func (g *group) terminate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.job != 0 {
		_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(g.leader.Process.Pid))
	}
}

func (g *group) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.job != 0 {
		_ = windows.TerminateJobObject(g.job, 1) // Stop tries again.
	}
}

// wait returns when the job is empty.
func (g *group) wait() {
	// The open handle keeps the leader's ID from being reused.
	_ = g.leader.Process.WithHandle(func(leader uintptr) {
		_, _ = windows.WaitForSingleObject(windows.Handle(leader), windows.INFINITE)
	})
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("QueryInformationJobObject")
	for {
		var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
			_               [4]int64
			_, _, active, _ uint32
		}
		ok, _, _ := query.Call(uintptr(g.job), windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(&accounting)), unsafe.Sizeof(accounting), 0)
		if ok == 0 || accounting.active == 0 {
			break
		}
		time.Sleep(pollInterval)
	}
	g.mu.Lock()
	windows.CloseHandle(g.job)
	g.job = 0
	g.mu.Unlock()
	_ = g.leader.Wait() // The outcome is in leader.
}
