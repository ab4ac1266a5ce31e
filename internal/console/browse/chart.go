package browse

// A chart has a bar for each period. Its measures are percentages.
type chart struct {
	Title, Class, First, Middle, Last string
	Total, Peak                       uint64
	Bars                              []bar
}

type bar struct {
	Label               string
	Count               uint64
	X, Y, Width, Height float64
}

// draw places the bars, which have their labels and counts.
func (c *chart) draw() {
	for _, b := range c.Bars {
		c.Total += b.Count
		c.Peak = max(c.Peak, b.Count)
	}
	slot := 100 / float64(len(c.Bars))
	for i := range c.Bars {
		b := &c.Bars[i]
		b.X = slot * (float64(i) + 0.15)
		b.Width = slot * 0.7
		if b.Count > 0 {
			b.Height = max(100*float64(b.Count)/float64(c.Peak), 2) // one fact stays visible beside a million
		}
		b.Y = 100 - b.Height
	}
	c.First = c.Bars[0].Label
	c.Middle = c.Bars[len(c.Bars)/2].Label
	c.Last = c.Bars[len(c.Bars)-1].Label
}
