package cli

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"
)

func TestMain(m *testing.M) {
	// Under -race a process otherwise sleeps for a second as it exits.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	_ = flag.Set("rapid.seed", "1")
	testscript.Main(m, map[string]func(){"lacuna": func() { os.Exit(Main()) }})
}

// scriptCommands are what scripts may use beside testscript's own.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"daemon":  daemonControl,
	"exits":   exitsCommand,
	"capture": captureCommand,
}

func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/script", Cmds: scriptCommands, Setup: setUpScript})
}

func setUpScript(env *testscript.Env) error {
	env.Setenv("GORACE", os.Getenv("GORACE"))
	env.Values[daemonsKey{}] = map[string]*daemonProcess{}
	return nil
}

// exits STATUS PROGRAM ARG… is exec for a program that must end with that status.
func exitsCommand(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// capture VARIABLE PATH sets a variable to a value in the last command's first line of JSON.
func captureCommand(ts *testscript.TestScript, _ bool, args []string) {
	value := gjson.Get(ts.ReadFile("stdout"), args[1])
	if !value.Exists() {
		ts.Fatalf("stdout has no %s", args[1])
	}
	ts.Setenv(args[0], value.String())
}

type daemonsKey struct{}

// daemon start|stop|kill [--data DIR] [FLAG…] runs `lacuna serve` on free ports.
// Its output goes to DIR.log, and start sets $ADDR and $HTTP_ADDR.
func daemonControl(ts *testscript.TestScript, _ bool, args []string) {
	running, _ := ts.Value(daemonsKey{}).(map[string]*daemonProcess)
	data := "lacuna-data"
	if i := slices.Index(args, "--data"); i >= 0 {
		data = args[i+1]
	}
	switch d := running[data]; args[0] {
	case "start":
		d, err := startDaemon(ts.MkAbs("."), data, args[1:]...)
		ts.Check(err)
		ts.Defer(func() { _ = d.end(syscall.SIGKILL) })
		running[data] = d
		ts.Setenv("ADDR", d.addr)
		ts.Setenv("HTTP_ADDR", d.httpAddr)
	case "stop":
		ts.Check(d.end(syscall.SIGTERM))
	case "kill":
		_ = d.end(syscall.SIGKILL)
	default:
		ts.Fatalf("usage: daemon start|stop|kill")
	}
}

type daemonProcess struct {
	cmd            *exec.Cmd
	addr, httpAddr string
	ended          chan struct{}
	err            error // once ended
}

// startDaemon runs the real program in dir, and waits until it serves.
func startDaemon(dir, data string, flags ...string) (*daemonProcess, error) {
	if !filepath.IsAbs(data) {
		data = filepath.Join(dir, data)
	}
	log, err := os.OpenFile(data+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	args := append([]string{"serve"}, flags...)
	for flag, value := range map[string]string{"--data": data, "--listen": "127.0.0.1:0", "--http": "127.0.0.1:0"} {
		if i := slices.Index(args, flag); i < 0 {
			args = append(args, flag, value)
		} else if flag == "--data" {
			args[i+1] = data
		}
	}
	d := &daemonProcess{cmd: exec.Command("lacuna", args...), ended: make(chan struct{})}
	d.cmd.Dir, d.cmd.Stdout, d.cmd.Stderr = dir, log, log
	addresses := filepath.Join(data, "daemon.json")
	stale, _ := os.ReadFile(addresses)
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		d.err = d.cmd.Wait()
		close(d.ended)
	}()
	for deadline := time.After(time.Minute); ; {
		if info, _ := os.ReadFile(addresses); gjson.ValidBytes(info) && !bytes.Equal(info, stale) {
			d.addr, d.httpAddr = gjson.GetBytes(info, "addr").String(), gjson.GetBytes(info, "http_addr").String()
			return d, nil
		}
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-d.ended:
		case <-deadline:
		}
		err := d.end(syscall.SIGKILL)
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("the daemon did not serve (%w): %s", err, strings.TrimSpace(string(output)))
	}
}

func (d *daemonProcess) end(signal os.Signal) error {
	_ = d.cmd.Process.Signal(signal) // it may have ended already
	<-d.ended
	return d.err
}
