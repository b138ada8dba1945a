//go:build linux

package main

import (
	"fmt"
	"strings"
)

type bar struct {
	name            string
	speedup, target float64
}

// drawChart draws each speedup over the better peer, with a tick at its target.
func drawChart(bars []bar) []byte {
	const marginLeft, width, top, step = 330, 400, 52, 28
	maxSpeedup := 0.0
	for _, b := range bars {
		maxSpeedup = max(maxSpeedup, b.speedup, b.target)
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">Times better than the better peer (the tick is the goal)</text>
`, top+step*len(bars)+8)
	for i, b := range bars {
		y, length, tick := top+step*i, width*b.speedup/maxSpeedup, width*b.target/maxSpeedup
		name := strings.NewReplacer(" a second", "", ", ms", "", ", MB", "").Replace(b.name)
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>
<rect x="%d" y="%d" width="%.1f" height="16" fill="#2b6cb0"/>
<rect x="%.1f" y="%d" width="2" height="22" fill="#1a202c"/>
<text x="%.1f" y="%[2]d">%[10]sx</text>
`, marginLeft-10, y+13, name, marginLeft, y, length, marginLeft+tick, y-3, marginLeft+max(length, tick)+8, formatNumber(b.speedup))
	}
	return append(svg, "</svg>\n"...)
}
