package console

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/grpc/status"
)

const (
	// maxViewSize is the largest view that the frame shows.
	maxViewSize = 16 << 20
	// viewPolicy holds wherever the response is opened. Its sandbox gives the view
	// an origin of its own, and forbids scripts, forms, pop-ups and refreshes.
	viewPolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; " +
		"form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)

// No policy stops a browser from connecting ahead to the host of a hint, a frame
// or a link, which would tell that host who is looking. A tag's name cannot be
// escaped, so these find every such tag without parsing as a browser would.
var (
	connecting = regexp.MustCompile(`(?i)<(?:link|i?frame|fencedframe|object|embed)([\s/>])`)
	anchors    = regexp.MustCompile(`(?i)<(a|area)([\s/])`)
)

func disarm(html []byte) []byte {
	return anchors.ReplaceAll(connecting.ReplaceAll(html, []byte("<wbr${1}")), []byte("<${1} inert${2}"))
}

// view is the document in a fact's frame.
func (r *pageRequest) view() error {
	// Alone in a tab, a view could pass for a page of the console.
	if r.request.Header.Get("Sec-Fetch-Dest") == "document" {
		return r.goToSeq("entries/%d", r.seq, r.origin())
	}
	r.writer.Header().Set("Content-Security-Policy", viewPolicy)
	data, err := gather(r.content("view"), maxViewSize)
	if len(data) > maxViewSize {
		err = badInput("this view is over the " + size(maxViewSize) + " that can be shown here. Download it to see it")
	}
	if err != nil {
		http.Error(r.writer, sentence(status.Convert(err).Message()), httpCode(err))
		return nil
	}
	mediaType, data := presentable(data)
	r.writer.Header().Set("Content-Type", mediaType)
	_, _ = r.writer.Write(data) // it fails only if the browser has gone
	return nil
}

// presentable goes by the bytes, since a view has no media type of its own.
func presentable(data []byte) (mediaType string, _ []byte) {
	const plain = "text/plain; charset=utf-8"
	switch sniffed := http.DetectContentType(data); {
	case strings.HasPrefix(sniffed, "image/"):
		return sniffed, data
	case !strings.HasPrefix(sniffed, "text/"):
		return plain, []byte("This view is not a web page, a picture or text. Download it to see it.")
	case bytes.HasPrefix(bytes.TrimLeft(data, "\uFEFF \t\r\n"), []byte("<")):
		return "text/html; charset=utf-8", disarm(data)
	default:
		return plain, data
	}
}
