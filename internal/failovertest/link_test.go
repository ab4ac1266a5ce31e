//go:build linux && !race

package failovertest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A link carries one member's connections to another. While it is cut it holds all that is sent and closes nothing, as a network does.
type link struct {
	addr string
	// open is locked for as long as the link is cut.
	open sync.RWMutex
}

func newLink(t *testing.T, to string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{addr: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.connect(near, to)
		}
	}()
	return l
}

func (l *link) cut()  { l.open.Lock() }
func (l *link) heal() { l.open.Unlock() }

func (l *link) awaitOpen() {
	l.open.RLock()
	defer l.open.RUnlock()
}

func (l *link) connect(near net.Conn, to string) {
	l.awaitOpen()
	far, err := net.Dial("tcp", to)
	if err != nil {
		_ = near.Close()
		return
	}
	go l.carry(near, far)
	l.carry(far, near)
}

func (l *link) carry(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		l.awaitOpen()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
