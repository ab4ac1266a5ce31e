package browse

import (
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/view"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
)

// A frame is what the page around a view says of it.
type frame struct {
	Seq  uint64
	Kind view.Kind
	// AsSource is set if a page is shown as the text that it is written in.
	AsSource bool
	Encoding string
	// LeftOut lists what is not shown, and Scripts says that a script is among it.
	LeftOut string
	Scripts bool
}

// shownView returns the view of the fact in the path, as the address asks for it.
func shownView(r *web.Request) (view.Shown, error) {
	data, err := web.Gather(contentOf(r, "view"), view.MaxSize)
	if len(data) > view.MaxSize {
		err = web.BadInput("this view is over the " + words.Size(view.MaxSize) + " that can be shown here. Download it to see it")
	}
	shown := view.Show(data)
	if shown.Kind == view.Page && r.Query("as") == "source" {
		shown = view.Source(data)
	}
	return shown, err
}

func frameOf(r *web.Request) (*frame, error) {
	shown, err := shownView(r)
	left := shown.LeftOut
	return &frame{
		Seq: r.Seq, Kind: shown.Kind, AsSource: r.Query("as") == "source", Encoding: shown.Encoding, Scripts: left.Scripts > 0,
		LeftOut: words.Series(
			words.Some(left.Scripts, "script", "scripts"),
			words.Some(left.Frames, "embedded page or document", "embedded pages or documents"),
			words.Some(left.Pictures, "picture or font from elsewhere", "pictures or fonts from elsewhere"),
			words.Some(left.Styles, "style sheet from elsewhere", "style sheets from elsewhere")),
	}, err
}

// View is the document in a fact's frame.
func View(r *web.Request) error {
	// Alone in a tab, a view could pass for a page of the console.
	if r.HTTP.Header.Get("Sec-Fetch-Dest") == "document" {
		return r.GoTo(web.AtOrigin("entries/%d", r.Seq, r.Origin()))
	}
	r.Writer.Header().Set("Content-Security-Policy", view.Policy)
	shown, err := shownView(r)
	if err != nil {
		http.Error(r.Writer, words.Problem(err), web.HTTPCode(err))
		return nil
	}
	r.Writer.Header().Set("Content-Type", shown.MediaType)
	_, _ = r.Writer.Write(shown.Data) // it fails only if the browser has gone
	return nil
}

// FullView shows a view at its own size, across the window.
func FullView(r *web.Request) error {
	f, err := frameOf(r)
	if err != nil {
		return err
	}
	if f.Kind == view.Unknown {
		return status.Error(codes.NotFound, "this view is not a web page, a picture or text")
	}
	return web.Render(r, templates, "full", f)
}
