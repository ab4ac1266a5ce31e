package report

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"math"
)

//go:embed chart.svg.tmpl
var chartText string

var chartTemplate = template.Must(template.New("chart").Parse(chartText))

// The geometry that the template does not fix itself.
const (
	plotLeft, plotWidth = 150.0, 440.0
	plotTop, rowHeight  = 72, 26
)

var titles = map[string]string{PostgreSQL: "PostgreSQL", Grouped: "grouped", Tessera: "Tessera", Etcd: "etcd"}

type chart struct {
	Height, Bottom int
	Ticks          []tick
	Bars           []bar
}

type tick struct {
	X     float64
	Label string
	Level bool
}

type bar struct {
	Row, Label  string
	Y           int
	Width, Must float64
	Missed      bool
}

// WriteChart draws, as SVG, how many times better than its peer Lacuna is in
// each row that has one. The rows that are held against Lacuna itself are left
// out, since their ratios say nothing about who is ahead.
func WriteChart(to io.Writer, results []Result) error {
	var rows []Result
	most := 1.0
	for _, r := range results {
		if !r.Own && r.Ratio != nil && r.Must != nil {
			rows = append(rows, r)
			most = max(most, r.Advantage(*r.Ratio), r.Advantage(r.Must.Factor))
		}
	}
	if len(rows) == 0 {
		return errors.New("no row has a peer's figure, so there is nothing to chart")
	}
	step := math.Ceil(most / 10)
	most = math.Ceil(most/step) * step
	scale := func(ratio float64) float64 { return math.Round(ratio / most * plotWidth) }
	c := chart{Bottom: plotTop + len(rows)*rowHeight}
	c.Height = c.Bottom + 32
	for at := 0.0; at <= most; at += step {
		c.Ticks = append(c.Ticks, tick{X: plotLeft + scale(at), Label: fmt.Sprintf("%.0f×", at), Level: at == 1})
	}
	for i, r := range rows {
		advantage := r.Advantage(*r.Ratio)
		c.Bars = append(c.Bars, bar{
			Row: r.Row, Label: fmt.Sprintf("%.2f× %s", advantage, titles[r.PeerName]), Y: plotTop + i*rowHeight,
			Width: scale(advantage), Must: plotLeft + scale(r.Advantage(r.Must.Factor)), Missed: r.Must.missed(),
		})
	}
	return chartTemplate.Execute(to, c)
}
