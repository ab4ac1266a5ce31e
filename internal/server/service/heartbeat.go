package service

import (
	"sync"
	"time"
)

// heartbeatPause is well within the time after which proxies end a silent stream: a minute in nginx. They do not count pings.
const heartbeatPause = 15 * time.Second

// A heartbeat sends a stream's responses, and repeats the position of the last whenever the stream has been silent.
type heartbeat[Response any] struct {
	sendNow func(*Response) error
	// positionOf returns a response that only says where another left the stream.
	positionOf func(*Response) *Response

	mu       sync.Mutex // held while sending
	position *Response
	timer    *time.Timer // nil until there is a position, and after stop
}

func newHeartbeat[Response any](send func(*Response) error, positionOf func(*Response) *Response) *heartbeat[Response] {
	return &heartbeat[Response]{sendNow: send, positionOf: positionOf}
}

// startAt gives the position of a stream that has sent nothing yet.
func (h *heartbeat[Response]) startAt(position *Response) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.restart(position)
}

func (h *heartbeat[Response]) send(response *Response) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.restart(h.positionOf(response))
	return h.sendNow(response)
}

// restart is called with mu held.
func (h *heartbeat[Response]) restart(position *Response) {
	h.position = position
	if h.timer == nil {
		h.timer = time.AfterFunc(heartbeatPause, h.beat)
	}
	h.timer.Reset(heartbeatPause)
}

func (h *heartbeat[Response]) beat() {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A failure ends the stream's context too, and so its handler.
	if h.timer != nil && h.sendNow(h.position) == nil {
		h.timer.Reset(heartbeatPause)
	}
}

// stop must come before the handler returns.
func (h *heartbeat[Response]) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
}
