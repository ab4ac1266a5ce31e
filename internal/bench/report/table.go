package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// WriteTables writes the rows that have peers, then those that have none, then the notes.
func WriteTables(to io.Writer, results []Result) error {
	var peers, own, notes strings.Builder
	for _, r := range results {
		table := &peers
		if r.Own {
			table = &own
		}
		table.WriteString(r.line(""))
		for _, part := range r.Parts {
			table.WriteString(part.line("  "))
		}
		if r.Note != "" {
			fmt.Fprintf(&notes, "%s: %s\n", r.Row, r.Note)
		}
	}
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	if peers.Len() > 0 {
		fmt.Fprintf(w, "Row\tUnit\tLacuna\t%s\tRatio\tMust\tGoal\tCPU µs\tMiB\n%s\n", strings.Join(Peers, "\t"), &peers)
	}
	if own.Len() > 0 {
		fmt.Fprintf(w, "Row\tUnit\tLacuna\tAgainst\tRatio\tMust\tCPU µs\tMiB\n%s\n", &own)
	}
	fmt.Fprint(w, &notes, "Medians ± half the range. CPU is Lacuna's + the load generator's, a fact, call or MiB. MiB is Lacuna's peak anonymous memory.\n")
	return w.Flush()
}

func (r *Result) line(indent string) string {
	ratio := "-"
	cpu := "-"
	memory := "-"
	if r.Ratio != nil {
		ratio = fmt.Sprintf("%.2f×", *r.Ratio)
	}
	if r.Cost.CPU > 0 {
		cpu = Figure(r.Cost.CPU) + " + " + Figure(r.Cost.GeneratorCPU)
	}
	if r.Cost.Memory > 0 {
		memory = fmt.Sprintf("%.0f", r.Cost.Memory)
	}
	cells := []string{indent + r.Row, r.Unit, r.Runs[Lacuna].String()}
	if r.Job != "" {
		cells[2] += fmt.Sprintf(" at %s, %s", Figure(float64(r.Facts)), r.Job)
	}
	if r.Own {
		cells = append(cells, r.Runs[r.PeerName].String()+" "+r.PeerName, ratio, r.verdict(r.Must))
	} else {
		for _, peer := range Peers {
			cells = append(cells, r.Runs[peer].String())
		}
		cells = append(cells, ratio, r.verdict(r.Must), r.verdict(r.Goal))
	}
	return strings.Join(append(cells, cpu, memory), "\t") + "\n"
}

func (r *Result) verdict(t *Target) string {
	if t == nil {
		return "-"
	}
	text := fmt.Sprintf("%s%s×", map[bool]string{false: "≥", true: "≤"}[r.LowerIsBetter], Figure(t.Factor))
	if !r.Own {
		text += " " + t.Of
	}
	if !r.Own && !slices.Contains(Peers, t.Of) {
		text += " (" + r.Runs[t.Of].String() + ")"
	}
	switch {
	case t.Met == nil:
		return text
	case *t.Met:
		return text + ": met"
	default:
		return text + ": MISSED"
	}
}

func (r Runs) String() string {
	switch {
	case len(r) == 0:
		return "-"
	case len(r) == 1 || r.Median() == 0:
		return Figure(r.Median())
	default:
		return fmt.Sprintf("%s ±%.0f%%", Figure(r.Median()), 100*r.Spread())
	}
}

// Figure writes a number with three or four significant digits.
func Figure(x float64) string {
	switch {
	case x >= 999_500:
		return Figure(x/1e6) + "M"
	case x >= 10_000:
		return Figure(x/1e3) + "k"
	case x >= 100:
		return strconv.FormatFloat(x, 'f', 0, 64)
	default:
		return strconv.FormatFloat(x, 'g', 3, 64)
	}
}
