// Package process runs the benchmark's child processes, none of which outlives it.
package process

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Command prepares a child. It has a process group of its own, so that Ctrl-C
// reaches only the benchmark, which then ends its children in order.
func Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	// These variables could aim a command at somebody's real ledger or database.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "LACUNA_") || strings.HasPrefix(v, "PG") || strings.HasPrefix(v, "ETCD_")
	})
	return cmd
}

// Process is a child that was started.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	// err and the buffers may be read once ended is closed.
	err   error
	ended chan struct{}
}

// Start starts cmd, and keeps what it prints, unless cmd has a Stdout of its own.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, ended: make(chan struct{})}
	cmd.Stderr = &p.stderr
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		if err := cmd.Wait(); err != nil {
			p.err = fmt.Errorf("%s: %w\n%s%s", p, err, tail(&p.stdout), tail(&p.stderr))
		}
	}()
	return p, nil
}

func tail(output *bytes.Buffer) []byte { return output.Bytes()[max(0, output.Len()-4096):] }

// Run runs cmd to its end.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	p, err := Start(cmd)
	if err != nil {
		return err
	}
	_, err = p.Wait(ctx)
	return err
}

func (p *Process) String() string {
	return filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended is closed once the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Wait returns the standard output. It kills the process if ctx ends first.
func (p *Process) Wait(ctx context.Context) ([]byte, error) {
	select {
	case <-p.ended:
		return p.stdout.Bytes(), p.err
	case <-ctx.Done():
		p.Kill()
		return nil, context.Cause(ctx)
	}
}

// Stop asks the process to end, and waits until it has.
func (p *Process) Stop(ctx context.Context, signal syscall.Signal) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("%s did not stop within a minute", p))
	defer cancel()
	// Signal fails only if the process has ended already, and Wait tells how.
	_ = p.cmd.Process.Signal(signal)
	_, err := p.Wait(ctx)
	return err
}

// Kill ends the process and its own children at once.
func (p *Process) Kill() {
	select {
	case <-p.ended:
	default:
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		<-p.ended
	}
}

// Await tries ready until it succeeds, or the process ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	patience := time.After(5 * time.Minute)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-p.ended:
			return fmt.Errorf("%s ended before it served:\n%s", p, tail(&p.stderr))
		case <-patience:
			return fmt.Errorf("%s does not serve: %w", p, err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// FreeAddrs returns addresses on 127.0.0.1 that nothing listens on, for children that cannot choose their own.
func FreeAddrs(count int) (addrs []string, _ error) {
	for range count {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

// CPU is the processor time of syscall.RUSAGE_SELF or syscall.RUSAGE_CHILDREN.
func CPU(who int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(who, &usage) // It fails only for another who.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
