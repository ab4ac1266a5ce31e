package view

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	// maxFrameDepth is how deep pages that a view holds in itself may stand inside each other.
	maxFrameDepth = 2
	// gapStyle marks the place of something that is left out.
	gapStyle = "display:inline-block;padding:1em;border:1px dashed #888;color:#555;font:13px sans-serif"
)

var (
	cssImports   = regexp.MustCompile(`(?i)@import\b[^;]*`)
	cssAddresses = regexp.MustCompile(`(?i)url\(\s*['"]?\s*(data:|#)?`)
	// A style is the one text that no entity can stand in. CSS has an escape of its own.
	cssMarkup = strings.NewReplacer("<![CDATA[", "", "]]>", "", "<!--", "", "<", `\3c `)
)

// A rewriter writes a page anew, token by token. No policy stops a browser from connecting ahead to the
// host of a hint, a frame or a link, which would tell that host who is looking, so those must go.
// Every "<" that it writes begins a tag that it has seen. So no browser finds one in text, however it parses that.
type rewriter struct {
	tokens  *html.Tokenizer
	out     bytes.Buffer
	leftOut *LeftOut
	depth   int
	// inside is the element whose raw text comes next, if any.
	inside string
	// drawings counts the open svg elements.
	drawings int
}

func disarm(page []byte, leftOut *LeftOut, depth int) []byte {
	w := &rewriter{tokens: html.NewTokenizer(bytes.NewReader(page)), leftOut: leftOut, depth: depth}
	for w.tokens.Next() != html.ErrorToken {
		token := w.tokens.Token()
		switch token.Type {
		case html.TextToken:
			w.text(token.Data)
		case html.StartTagToken, html.SelfClosingTagToken:
			w.start(token)
		case html.EndTagToken:
			w.end(token.Data)
		case html.DoctypeToken:
			w.out.WriteString("<!doctype " + strings.ReplaceAll(token.Data, "<", "") + ">")
		}
		w.tokens.AllowCDATA(w.drawings > 0)
	}
	return w.out.Bytes()
}

func (w *rewriter) text(text string) {
	switch w.inside {
	case "script", "iframe", "noembed", "noframes":
	case "style":
		w.countAddresses(text)
		w.out.WriteString(cssMarkup.Replace(text))
	default:
		w.out.WriteString(html.EscapeString(text))
	}
}

func (w *rewriter) start(tag html.Token) {
	w.inside = tag.Data
	if tag.Data == "noscript" || tag.Type == html.SelfClosingTagToken && w.drawings > 0 {
		w.tokens.NextIsNotRawText()
		w.inside = ""
	}
	switch tag.Data {
	case "script":
		// Any other type is data, which a browser would not run either.
		if kind := strings.ToLower(attribute(tag, "type")); kind == "" || kind == "module" || strings.HasSuffix(kind, "script") {
			w.leftOut.Scripts++
		}
	case "link":
		if strings.Contains(strings.ToLower(attribute(tag, "rel")), "stylesheet") {
			w.leftOut.Styles++
		}
	case "iframe", "frame", "fencedframe", "object", "embed", "video", "audio":
		w.frame(tag)
	case "meta", "base", "noembed", "noframes", "frameset", "source", "track", "set", "animate":
	default:
		w.element(tag)
	}
}

// frame keeps a page that stands in the view itself, and marks the place of any other.
func (w *rewriter) frame(tag html.Token) {
	inner := attribute(tag, "srcdoc")
	if tag.Data != "iframe" || inner == "" || w.depth == maxFrameDepth {
		w.leftOut.Frames++
		w.out.WriteString(`<span style="` + gapStyle + `">Embedded content is left out here.</span>`)
		return
	}
	kept := slices.DeleteFunc(tag.Attr, func(a html.Attribute) bool {
		return !slices.Contains([]string{"width", "height", "style", "class", "id"}, a.Key)
	})
	kept = append(kept, html.Attribute{Key: "srcdoc", Val: string(disarm([]byte(inner), w.leftOut, w.depth+1))})
	w.out.WriteString(html.Token{Type: html.StartTagToken, Data: "iframe", Attr: kept}.String() + "</iframe>")
}

func (w *rewriter) element(tag html.Token) {
	if tag.Data == "svg" && tag.Type == html.StartTagToken {
		w.drawings++
	}
	if tag.Data == "img" || tag.Data == "image" {
		source := attribute(tag, "src") + attribute(tag, "href") + attribute(tag, "xlink:href")
		if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(source)), "data:") {
			w.leftOut.Pictures++
		}
	}
	w.countAddresses(attribute(tag, "style"))
	isLink := tag.Data == "a" || tag.Data == "area"
	var kept []html.Attribute
	for _, a := range tag.Attr {
		switch {
		case a.Key == "onload":
			w.leftOut.Scripts++
		case strings.HasPrefix(a.Key, "on") || strings.Contains(a.Key, "<"):
		case isLink && (a.Key == "href" || a.Key == "xlink:href"):
			// It still looks like a link, and leads to a fragment that no page has.
			kept = append(kept, html.Attribute{Key: a.Key, Val: "#link-left-out"})
		case !slices.Contains([]string{"action", "formaction", "ping", "target", "srcset"}, a.Key):
			kept = append(kept, a)
		}
	}
	tag.Attr = kept
	tag.Data = renamed(tag.Data)
	w.out.WriteString(tag.String())
}

func (w *rewriter) end(name string) {
	w.inside = ""
	if name == "svg" && w.drawings > 0 {
		w.drawings--
	}
	if name != "script" && name != "iframe" {
		w.out.WriteString("</" + renamed(name) + ">")
	}
}

// renamed replaces the elements in whose text an entity would show as it is written.
func renamed(name string) string {
	if name == "xmp" || name == "plaintext" {
		return "pre"
	}
	return strings.ReplaceAll(name, "<", "-")
}

func (w *rewriter) countAddresses(css string) {
	w.leftOut.Styles += uint64(len(cssImports.FindAllStringIndex(css, -1)))
	for _, address := range cssAddresses.FindAllStringSubmatch(cssImports.ReplaceAllString(css, ""), -1) {
		if address[1] == "" {
			w.leftOut.Pictures++
		}
	}
}

func attribute(tag html.Token, key string) string {
	for _, a := range tag.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}
