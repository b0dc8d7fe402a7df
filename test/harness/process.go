package harness

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// Dummy credentials, which MinIO takes as its root user.
const (
	AccessKey = "firn-test"
	SecretKey = "firn-test-secret"
)

const shownLogLines = 60

// Command is a program to run. It never inherits AWS_, MINIO_ or FIRN_ variables.
type Command struct {
	Args  []string
	Env   []string
	Stdin string
}

func (c Command) build(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "MINIO_") || strings.HasPrefix(v, "FIRN_")
	})
	cmd.Env = slices.Concat(inherited, []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_REGION=us-east-1",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}, c.Env)
	cmd.Stdin = strings.NewReader(c.Stdin)
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// WithStdin returns the command with text as its input.
func (c Command) WithStdin(text string) Command {
	c.Stdin = text
	return c
}

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Try runs the command to its end, whatever its exit code.
func (c Command) Try(t T) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := c.build(ctx)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	require.NoError(t, ctx.Err(), "%v\n%s%s", c.Args, &stdout, &stderr)
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs the command, requires success and returns its standard output.
func (c Command) Output(t T) string {
	t.Helper()
	result := c.Try(t)
	require.Zero(t, result.ExitCode, "%v\n%s%s", c.Args, result.Stdout, result.Stderr)
	return result.Stdout
}

// Process is a program that can be started again and again, with one log. If
// the test fails, the log's end is shown, and the whole is kept in
// $FIRN_TEST_LOGS if that is set. A process that crashes fails the test.
type Process struct {
	Name    string
	Command Command // may be changed between starts

	t       T
	logPath string
	current atomic.Pointer[life]
	pastCPU time.Duration
}

// life is one run of a Process.
type life struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// NewProcess prepares a process without starting it.
func NewProcess(t T, name string, command Command) *Process {
	p := &Process{Name: name, Command: command, t: t, logPath: filepath.Join(t.TempDir(), name+".log")}
	t.Cleanup(p.finish)
	return p
}

func (p *Process) finish() {
	if p.current.Load() == nil {
		return
	}
	p.Kill()
	log := p.Log()
	for _, crash := range []string{"\npanic: ", "\nfatal error: ", " panic=", "WARNING: DATA RACE"} {
		if at := strings.Index("\n"+log, crash); at >= 0 {
			p.t.Errorf("%s crashed:\n%.4000s", p.Name, log[at:])
		}
	}
	if !p.t.Failed() {
		return
	}
	lines := strings.Split(log, "\n")
	p.t.Logf("--- end of the log of %s\n%s", p.Name, strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
	if dir := os.Getenv("FIRN_TEST_LOGS"); dir != "" {
		require.NoError(p.t, os.MkdirAll(dir, 0o755))
		require.NoError(p.t, os.WriteFile(filepath.Join(dir, p.Name+".log"), []byte(log), 0o644))
	}
}

// Launch starts the process and returns at once.
func (p *Process) Launch() {
	p.t.Helper()
	require.False(p.t, p.Running(), "%s is already running", p.Name)
	p.pastCPU = p.CPU()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	require.NoError(p.t, err)
	defer log.Close()
	l := &life{cmd: p.Command.build(context.Background()), exited: make(chan struct{})}
	l.cmd.Stdout, l.cmd.Stderr = log, log
	require.NoError(p.t, l.cmd.Start())
	p.current.Store(l)
	go func() {
		_ = l.cmd.Wait() // the outcome is read from ProcessState
		close(l.exited)
	}()
}

// Running reports whether the process exists, paused or not.
func (p *Process) Running() bool {
	l := p.current.Load()
	if l == nil {
		return false
	}
	select {
	case <-l.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) {
	if err := p.current.Load().cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.t, err)
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	l := p.current.Load()
	select {
	case <-l.exited:
	case <-time.After(Patience):
		require.FailNow(p.t, p.Name+" did not exit")
	}
	return l.cmd.ProcessState.ExitCode()
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Pause is SIGSTOP.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume is SIGCONT.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Log is all that the process has printed, over all its starts.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(log)
}

func (p *Process) proc() (procfs.Proc, error) {
	if !p.Running() {
		return procfs.Proc{}, os.ErrProcessDone
	}
	return procfs.NewProc(p.current.Load().cmd.Process.Pid)
}

// CPU is the user and system time used over all starts.
func (p *Process) CPU() time.Duration {
	l := p.current.Load()
	if l == nil {
		return 0
	}
	if proc, err := p.proc(); err == nil {
		stat, err := proc.Stat()
		require.NoError(p.t, err)
		return p.pastCPU + time.Duration(stat.CPUTime()*float64(time.Second))
	}
	p.Wait()
	return p.pastCPU + l.cmd.ProcessState.UserTime() + l.cmd.ProcessState.SystemTime()
}

// ThreadCPU is the part of CPU that was used by the running threads whose names contain text.
func (p *Process) ThreadCPU(text string) (total time.Duration) {
	if !p.Running() {
		return 0
	}
	threads, err := procfs.AllThreads(p.current.Load().cmd.Process.Pid)
	require.NoError(p.t, err)
	for _, thread := range threads {
		// An error means that the thread has just ended.
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, text) {
			total += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return total
}

// ResidentBytes is the memory in use now.
func (p *Process) ResidentBytes() int64 { return int64(p.status().VmRSS) }

// PeakResidentBytes is the most memory that this start has used.
func (p *Process) PeakResidentBytes() int64 { return int64(p.status().VmHWM) }

func (p *Process) status() procfs.ProcStatus {
	proc, err := p.proc()
	require.NoError(p.t, err)
	status, err := proc.NewStatus()
	require.NoError(p.t, err)
	return status
}
